# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# The checks that steer a live run. Between edits it is paused, which keeps its log short.

ENDLESS=(--epochs 100000000)

# One for every live setting but `paused`, which is changed around each. Up to `graph` they leave
# the run deterministic and in a graph.
LIVE_EDITS=(
    lr=0.003 momentum=0.5 weight_decay=0.001 clip_norm=1 optimizer=rmsprop dropout_scale=0.5
    accumulate=2 batch_size=6 schedule=cosine warmup=1e-9 epochs=200000000 val_every=2
    patience=100000000 threads=1 checkpoint_every=1000 sync=on data_path=stream
    optimizer=adamw beta2=0.9 epsilon=1e-6 optimizer=muon recompute=on val_steps=50 sample_prompt=a
    label_smoothing=0.1 ema=0.9 keep_best=true
    precision=tf32 precision=bf16 precision=fp16 graph=off graph=on mode=default mode=benchmark
)

# start_live ARGUMENT...: a paused run, whose output is called "live".
start_live() {
    start live "$nntui" train "$@" --device cuda --paused --run-dir "$scene/run" --json || return
    live=$started
    await live "$live" has_started
}

has_started() {
    [[ -n $(values_of live start name 2>/dev/null) ]]
}

# steer KEY=VALUE...: if the run has ended, its own last words are the cause.
steer() {
    run set "$nntui" set "$scene/run" "$@" && return
    [[ $(<"$scene/set.err") != *@(not running|run ended)* ]] || finish live "$live"
    return 1
}

# has_stepped OFFSET KEY: whether, past that byte of its output, the run took a few steps after an
# edit of KEY, if there is one. A GPU prints steps too fast to read the whole output each time.
has_stepped() {
    awk -v key="$2" '
        index($0, "\"key\":\"" key "\"") { edited = 1 }
        (edited || !key) && /"event":"step"/ && ++steps == 3 { exit }
        END { exit steps < 3 }' < <(tail -c "+$1" "$scene/live.out" 2>/dev/null)
}

# go_on [KEY=VALUE]: lets the run go, makes the edit while steps are in flight, and pauses it again.
go_on() {
    local edit=${1:-} offset
    offset=$(wc -c <"$scene/live.out")
    steer paused=false "$@" && await live "$live" has_stepped "$offset" "${edit%%=*}" &&
        steer paused=true
}

stop_live() {
    run stop "$nntui" stop "$scene/run" && finish live "$live" && expect_losses live
}

# The card's memory in bytes, from "cuda:0  NAME, 84 GB of 85 GB free".
card_bytes() {
    awk '$1 == "cuda:0" { printf "%.0f", $(NF - 2) * 1000 ^ index("kMGT", substr($(NF - 1), 1, 1)) }' \
        "$work/env.out"
}

prepare_glutton() {
    local bytes
    bytes=$(card_bytes)
    [[ -n $bytes ]] || failed "nntui env does not give the card's memory" || return
    write_glutton "$bytes"
}

# expect_no_room NAME COMMAND...
expect_no_room() {
    if "${@:2}"; then
        failed "it was accepted"
    elif refused_with "$1" 'memory, and .* is free'; then
        detail=$(complaint_of "$1")
    else
        return 1
    fi
}

refused_at_the_start() {
    prepare_glutton &&
        expect_no_room huge train huge cuda 1 "$work/glutton.yaml" --precision fp32 \
            --batch-size "$GLUTTON_SAMPLES"
}

refused_live() {
    prepare_glutton && start_live "$work/glutton.yaml" --precision fp32 --val-split 0 && go_on &&
        expect_no_room set steer paused=false batch_size="$GLUTTON_SAMPLES" && go_on && stop_live ||
        return
    [[ $(values_of live step batch_size | sort -u) == 2 ]] || failed "the batch size changed"
}

part_memory() {
    check "too large a batch, at the start" 60 refused_at_the_start
    check "too large a batch, live" 60 refused_live
}

expect_every_live_setting() {
    local key keys
    run settings "$nntui" complete set || return
    keys=$(sed -n 's/=$//p' "$scene/settings.out")
    [[ -n $keys ]] || failed "nntui lists no live settings" || return
    for key in $keys; do
        [[ " paused= ${LIVE_EDITS[*]}" == *" $key="* ]] ||
            failed "the live setting $key has no edit in this check" || return
    done
    detail="$(wc -w <<<"$keys") settings"
}

edit_works() {
    go_on "$1" || { refused_with set "$LACKS_PRECISION" && steer paused=true; }
}

# A value that a graph froze when it was captured would go unnoticed in the live run. Its replay
# launches kernel by kernel, and so would differ. A replay takes its settings from run.json alone.
replay_agrees() {
    local first_without_graph
    first_without_graph=$(paste <(texts_of live edit key) <(values_of live edit step) |
        awk '$1 == "graph" && !found++ { print $2 }')
    sed -i 's/"graph": *"on"/"graph": "off"/' "$scene/run/run.json"
    run replay "$nntui" replay "$scene/run" --json || return
    [[ $(texts_of replay start graph) == off ]] || failed "it had one after all" || return
    expect_same_losses live replay $((first_without_graph - 1))
}

edits_work() {
    local edit live summary
    expect_every_live_setting || return
    summary=$detail
    start_live "$work/cnn.yaml" "${ENDLESS[@]}" --mode deterministic --precision fp32 --threads 2 &&
        go_on || return
    for edit in "${LIVE_EDITS[@]}"; do
        edit_works "$edit" || failed "$edit: $detail" || return
    done
    stop_live && expect_verified live || return
    replay_agrees || failed "replayed without a graph: $detail" || return
    detail=$summary
}

part_edits() {
    check "each live edit" 120 edits_work
}

resumes_exactly() {
    local live stopped total flags=("$work/cnn.yaml" --mode deterministic --accumulate 3)
    start_live "${flags[@]}" --steps 100000000 && go_on && stop_live || return
    stopped=$(values_of live step step | tail -n 1)
    total=$((stopped + steps))
    run resumed "$nntui" resume "$scene/run" --steps "$total" --json --save-weights "$scene/resumed" &&
        expect_losses resumed "$steps" &&
        run whole "$nntui" train "${flags[@]}" --device cuda --steps "$total" --json \
            --save-weights "$scene/whole" &&
        expect_same_losses whole live && expect_same_losses whole resumed || return
    detail="stopped after step $stopped"
    [[ -s $scene/whole && $(cksum <"$scene/whole") == "$(cksum <"$scene/resumed")" ]] ||
        failed "the final weights differ"
}

part_resume() {
    check "stop and resume give the same bits" 60 resumes_exactly
}
