#!/bin/bash
# Frozen parameters are stored once for a run, and everything still gets the whole model.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/runs/live.sh
. tests/runs/live.sh

make_frozen_job() {
    echo '{generator: quadratic, samples: 330, shape: [12]}' >data.yaml
    cat >model.yaml <<'YAML'
layers: [{type: linear, name: body, units: 9}, {type: batchnorm, name: norm}, relu, {type: linear, name: head, units: auto}]
train: {dataset: data.yaml, batch_size: 25, accumulate: 3, freeze: "body,norm", mode: deterministic, threads: 1}
YAML
}

names_in() {
    head -c "$((8 + $(od -An -N8 -tu8 "$1")))" "$1" | tail -c +9 | jq -r 'del(.__metadata__) | keys | join(" ")'
}

last_checkpoint() {
    printf '%s\n' "$1"/checkpoints/*-step-* | tail -n 1
}

has_checkpoint_after() {
    local last
    last=$(last_checkpoint "$1")
    [[ -d $last ]] && ((${last##*-} > $2))
}

# expect_same_after_a_kill RUN: resumed, killed and resumed, it ends as if it had gone straight on.
expect_same_after_a_kill() {
    cp -R "$1" straight
    "$NNTUI" resume "$1" --epochs 1000000 --checkpoint-every 7 >/dev/null 2>&1 &
    eventually has_checkpoint_after "$1" 50
    kill -9 $!
    wait $! 2>/dev/null || true
    local newest
    newest=$(printf '%s\n' "$1"/checkpoints/0* | sed 's/.*-//' | sort -n | tail -n 1)
    local epochs=$((newest / 9 + 2))
    expect_status 0 resume "$1" --epochs "$epochs" --save-weights killed.safetensors
    expect_status 0 resume straight --epochs "$epochs" --save-weights straight.safetensors
    cmp killed.safetensors straight.safetensors
}

test_a_checkpoint_holds_only_what_moves() {
    make_frozen_job
    expect_status 0 train model.yaml --epochs 2 --run-dir run --json
    expect_json out '.[0].format == 2'
    expect_json run/run.json '.[0].format == 2'
    expect_equal "$(names_in run/frozen.safetensors)" "body.bias body.weight norm.bias norm.weight"
    expect_equal "$(names_in "$(last_checkpoint run)/weights.safetensors")" \
        "head.bias head.weight norm.num_batches_tracked norm.running_mean norm.running_var"

    local written
    written=$(stat -c '%i %y' run/frozen.safetensors)
    expect_status 0 resume run --epochs 4
    expect_equal "$(stat -c '%i %y' run/frozen.safetensors)" "$written"
}

test_a_shared_parameter_is_stored_once() {
    make_frozen_job
    sed -i 's/relu,/relu, {type: linear, name: a, units: 9}, {type: linear, name: b, units: 9, share: a},/' model.yaml
    expect_status 0 train model.yaml --epochs 4 --save-weights straight.safetensors
    expect_status 0 train model.yaml --epochs 2 --run-dir run
    names_in "$(last_checkpoint run)/weights.safetensors" >names
    expect_equal "$(grep -ow '[ab]\.weight' names)" a.weight
    expect_status 0 resume run --epochs 4 --save-weights resumed.safetensors
    cmp straight.safetensors resumed.safetensors
    names_in resumed.safetensors >names
    expect_text names a.weight b.weight
}

test_a_run_that_freezes_nothing_is_format_1() {
    make_job
    expect_status 0 train model.yaml --epochs 1 --run-dir run --save-weights saved.safetensors --json
    expect_json out '.[0].format == 1'
    expect_json run/run.json '.[0].format == 1'
    [[ ! -e run/frozen.safetensors ]]
    cmp saved.safetensors "$(last_checkpoint run)/weights.safetensors"
}

test_a_checkpoint_given_as_weights_is_the_whole_model() {
    make_frozen_job
    expect_status 0 train model.yaml --epochs 2 --run-dir run --save-weights whole.safetensors
    mkdir copies
    cp "$(last_checkpoint run)/weights.safetensors" copies/
    expect_refusal "copies/frozen.safetensors, which is missing" train model.yaml --weights copies/weights.safetensors
    cp run/frozen.safetensors copies/

    local next=(train model.yaml --epochs 1 --seed 5 --freeze head) weights
    expect_status 0 "${next[@]}" --weights whole.safetensors --save-weights expected.safetensors
    for weights in "$(last_checkpoint run)" copies; do
        expect_status 0 "${next[@]}" --weights "$weights/weights.safetensors" --save-weights found.safetensors
        cmp expected.safetensors found.safetensors
    done
}

test_frozen_starting_weights_outlast_their_file() {
    make_frozen_job
    expect_status 0 train model.yaml --epochs 1 --seed 5 --freeze head --save-weights start.safetensors
    local start=(train model.yaml --weights start.safetensors --patience 50)
    expect_status 0 "${start[@]}" --epochs 4 --save-weights straight.safetensors
    expect_status 0 "${start[@]}" --epochs 2 --run-dir run
    rm start.safetensors
    expect_status 0 resume run --epochs 4 --save-weights resumed.safetensors --json
    cmp straight.safetensors resumed.safetensors
    local loss
    loss=$(jq -s 'map(select(.event == "epoch").val_loss) | min' run/events.jsonl)
    expect_status 0 eval run --json
    expect_json out ".[0].loss / $loss - 1 | fabs < 1e-4"
}

test_a_killed_run_goes_on_with_the_same_numbers() {
    make_frozen_job
    expect_status 0 train model.yaml --epochs 2 --run-dir run
    expect_same_after_a_kill run
}

test_a_missing_or_damaged_frozen_file_loses_nothing_else() {
    make_frozen_job
    expect_status 0 train model.yaml --epochs 2 --run-dir run
    cksum run/checkpoints/*/* run/run.json run/status.json >before

    printf x | dd of=run/frozen.safetensors bs=1 seek=500 conv=notrunc status=none
    expect_refusal "do not match their checksum" eval run
    expect_refusal "do not match their checksum" resume run --epochs 3
    rm run/frozen.safetensors
    expect_refusal "run/frozen.safetensors, which is missing" eval run
    expect_refusal "run/frozen.safetensors, which is missing" resume run --epochs 3
    cksum run/checkpoints/*/* run/run.json run/status.json | cmp - before

    expect_status 0 replay run --run-dir again
    cp again/frozen.safetensors run/
    expect_status 0 resume run --epochs 3
}

test_a_live_run_writes_a_lost_frozen_file_again() {
    make_frozen_job
    "$NNTUI" train model.yaml --epochs 1000000 --checkpoint-every 500 --run-dir run >/dev/null 2>&1 &
    eventually has_checkpoint_after run 0
    mv run/frozen.safetensors first.safetensors
    expect_status 0 stop run
    wait
    cmp run/frozen.safetensors first.safetensors
}

test_no_checkpoint_is_written_without_its_frozen_file() {
    make_frozen_job
    sed -i 's/units: 9}/units: 9000}, {type: linear, name: neck, units: 9}/; s/"body,/"body,neck,/' model.yaml
    (ulimit -f 200 && expect_status 1 train model.yaml --steps 2 --run-dir run)
    expect_text err "frozen.safetensors"
    [[ ! -e $(last_checkpoint run) ]]
}

test_a_frozen_run_of_format_1_opens_and_stays_format_1() {
    cp -R "$REPOSITORY/tests/runs/format-1-frozen" run
    expect_status 0 eval run --json
    expect_json out ".[0].loss / $(jq -s 'map(select(.event == "epoch"))[-1].val_loss' run/events.jsonl) - 1 | fabs < 1e-4"

    local loss_in_release=1.24739646911621
    expect_status 0 resume run --epochs 4 --json
    expect_json out "map(select(.event == \"epoch\"))[-1].val_loss / $loss_in_release - 1 | fabs < 1e-5"
    expect_same_after_a_kill run
    expect_json run/run.json '.[0].format == 1'
    cmp killed.safetensors "$(last_checkpoint run)/weights.safetensors"

    expect_status 0 replay run --run-dir upgraded
    expect_json upgraded/run.json '.[0].format == 2'
}

test_a_newer_format_is_refused() {
    cp -R "$REPOSITORY/tests/runs/format-1-frozen" run
    sed -i 's/"format": 1/"format": 99/' run/run.json
    expect_refusal "has run format 99, and this nntui reads up to " resume run
}

test_a_gpu_resumes_with_its_frozen_parameters() {
    # shellcheck source=tests/cuda/standin.sh
    . "$REPOSITORY/tests/cuda/standin.sh"
    make_frozen_job
    expect_status 0 train model.yaml --device cuda --steps 6 --save-weights straight.safetensors
    expect_status 0 train model.yaml --device cuda --steps 3 --run-dir run
    expect_status 0 resume run --steps 6 --save-weights resumed.safetensors
    cmp straight.safetensors resumed.safetensors
}

run_tests
