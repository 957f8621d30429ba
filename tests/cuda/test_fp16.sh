#!/bin/bash
# Runs in fp16 on a stand-in T4: what they tell of their loss scale, and what becomes of it.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

export STANDIN_CARD=t4

# The norm after it magnifies gradients, so that the first few scales overflow.
SHRINKING="{type: affine, scale: 0.05}"

# write_model LAYER...
write_model() {
    echo '{generator: quadratic, shape: [3], samples: 40, held_out: 4}' >data.yaml
    {
        echo "layers:"
        printf '  - %s\n' "{type: linear, units: 5, name: first}" "$@" layernorm "{type: linear, units: auto}"
        echo "train: {dataset: data.yaml, batch_size: 2, steps: 12, schedule: constant, ema: 0.5,"
        echo "        mode: deterministic, verify: off}"
    } >model.yaml
}

# train NAME ARGUMENT...
train() {
    expect_status 0 train model.yaml "${@:2}" --json --run-dir "$1"
    expect_equal "$(cat err)" ""
    mv out "$1.json"
}

last_checkpoint() {
    local all=("$1"/checkpoints/*-step-*)
    echo "${all[-1]}"
}

expect_same_checkpoints() {
    local file
    for file in "$(last_checkpoint "$1")"/*.safetensors; do
        cmp "$file" "$(last_checkpoint "$2")/${file##*/}"
    done
}

test_steps_tell_of_the_scale_and_a_resumed_run_keeps_it() {
    write_model "$SHRINKING"
    train whole --device cuda --precision fp16 --accumulate 2
    expect_json whole.json 'map(select(.event == "step")) |
        all(.loss_scale == 65536 / pow(2; .skipped_updates)) and .[-1].skipped_updates > 0'
    expect_json whole.json '.[-1].reason == "finished"'

    # Its first batch has overflowed, and is pending in the checkpoint.
    train parts --device cuda --precision fp16 --accumulate 2 --steps 1
    expect_status 0 resume parts --steps 5
    expect_status 0 resume parts --steps 12
    expect_same_checkpoints whole parts
}

test_a_run_that_changes_to_fp16_is_replayed() {
    write_model "$SHRINKING"
    train run --device cuda --steps 3
    expect_json run.json 'any(has("loss_scale")) | not'
    expect_json "$(last_checkpoint run)/state.json" '.[0].position | has("loss_scale") | not'

    "$NNTUI" resume run --steps 12 --paused on --json >resumed.json &
    eventually grep -q '"key":"paused"' resumed.json
    expect_status 0 set run precision=fp16 paused=off
    wait $!
    expect_json "$(last_checkpoint run)/state.json" '.[0].position |
        .skipped_updates > 0 and .updates > 3 and .updates + .skipped_updates == 12'
    expect_status 0 replay run --run-dir again
    expect_same_checkpoints run again
}

test_a_precision_given_on_resuming_is_replayed() {
    write_model "$SHRINKING"
    train run --device cuda --steps 3
    expect_status 0 resume run --steps 6 --precision fp16 --json
    expect_json out 'map(select(.key == "precision") | [.step, .previous, .value]) == [[4, "fp32", "fp16"]]'
    expect_status 0 replay run --run-dir again
    expect_same_checkpoints run again
}

test_the_cpu_refuses_fp16_but_takes_over_its_runs() {
    write_model "$SHRINKING"
    expect_refusal "precision fp16 needs a GPU" train model.yaml --device cpu --precision fp16
    expect_refusal "lacks; use fp16 or fp32" train model.yaml --device cuda --precision bf16
    train run --device cuda --precision fp16
    expect_status 0 eval run --device cpu
    expect_status 0 export run --output model.onnx
    expect_refusal "nntui resume $PWD/run --device cpu" replay run --device cpu
    CUDA_VISIBLE_DEVICES="" expect_refusal "give --device cpu" resume run
    expect_status 0 resume run --device cpu --steps 14 --json
    expect_json out 'any(.text // "" | contains("lacks fp16, so the run goes on in fp32")) and
        .[-1].reason == "finished" and (any(has("loss_scale")) | not)'
}

test_a_run_that_came_to_fp16_later_gets_advice_where_there_is_no_gpu() {
    write_model "$SHRINKING"
    train run --precision fp32 --steps 2
    expect_status 0 resume run --precision fp16 --steps 4
    expect_refusal "a replay keeps the run's precision" replay run --device cpu
    NNTUI_CUDA_PLUGIN="" LD_LIBRARY_PATH="" CUDA_VISIBLE_DEVICES="" \
        expect_refusal "give --device cpu" resume run
}

# expect_divergence TEXT: the model trains in fp32, and in fp16 ends with that cause.
expect_divergence() {
    train wide --device cuda --steps 2
    expect_status 1 train model.yaml --device cuda --precision fp16 --steps 60 --json
    expect_json out '.[-1].reason == "diverged"'
    expect_equal "$(wc -l <err)" 1
    expect_text err "$1" "use precision fp32"
}

test_an_overflow_going_forward_is_explained() {
    write_model "{type: affine, scale: 60000}" "{type: affine, scale: 60000}"
    expect_divergence "passes 65,504"
}

test_an_underflow_going_forward_is_explained() {
    write_model "{type: affine, scale: 0.0001}" "{type: affine, scale: 0.0001}" abs log
    expect_divergence "rounds to 0"
}

test_a_scale_that_collapses_is_explained() {
    local steep=("{type: affine, scale: 60000}" tanh)
    write_model "{type: affine, scale: 0}" "${steep[@]}" "${steep[@]}" "${steep[@]}"
    expect_divergence "the loss scale has collapsed"
}

test_ranks_skip_the_same_updates() {
    [[ -L $NNTUI_STANDIN/driver/libnccl.so.2 ]] || skip "this build has no stand-in NCCL"
    write_model "$SHRINKING"
    local filter='map(select(.event == "step").loss_scale)' name
    train one --device cuda --precision fp16 --clip-norm 1
    STANDIN_DEVICES=2 train two --devices 0,1 --precision fp16 --clip-norm 1
    for name in one two; do
        jq -cs "$filter" "$name.json"
    done >scales
    expect_json scales '.[0] == .[1] and .[0][-1] < 65536'
}

run_tests
