#!/bin/bash
# The running average of the weights, and keeping the best validation's.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/runs/live.sh
source tests/runs/live.sh

PLAIN=(--mode deterministic --precision fp32 --threads 1 --schedule constant --warmup 0 --lr 0.05)

make_line() {
    echo '{generator: quadratic, samples: 40, held_out: 10, shape: [4]}' >data.yaml
    echo '{layers: [{type: linear, units: auto}], train: {dataset: data.yaml, batch_size: 8}}' >line.yaml
}

floats_of() {
    od -An -v -w4 -t f4 -j $((8 + $(od -An -t u8 -N 8 "$1"))) "$1"
}

# expect_weighted_mean DEVICE: with a decay of a half, three updates weigh 1, 2 and 4.
expect_weighted_mean() {
    make_line
    local steps
    for steps in 1 2 3; do
        expect_status 0 train line.yaml "${PLAIN[@]}" --device "$1" --steps $steps --save-weights "$steps"
        floats_of $steps >"floats$steps"
    done
    expect_status 0 train line.yaml "${PLAIN[@]}" --device "$1" --steps 3 --ema 0.5 --save-weights mean \
        --run-dir run --json
    floats_of mean | paste floats1 floats2 floats3 - | awk '
        { if ((($1 + 2 * $2 + 4 * $3) / 7 - $4) ^ 2 > 1e-12 || $3 == $4) exit 1 } END { if (NR < 15) exit 1 }'

    # Validation used those weights, and so does eval.
    local validated
    validated=$(jq -s 'map(.val_loss | numbers)[-1]' out)
    expect_status 0 eval run --device "$1" --precision fp32 --json
    expect_json out ".[0].loss - $validated | fabs < 1e-6"
}

test_it_is_the_weighted_mean_of_the_updates() {
    expect_weighted_mean cpu
}

test_it_is_so_on_a_gpu() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    expect_weighted_mean cuda
}

test_it_changes_no_step_and_resumes_exactly() {
    make_job
    expect_status 0 train model.yaml "${EXACT[@]}" --schedule constant --steps 30 --json --save-weights plain
    jq -c 'select(.event == "step").loss' out >expected
    expect_status 0 train model.yaml "${EXACT[@]}" --schedule constant --steps 30 --ema 0.9 --json --save-weights whole
    jq -c 'select(.event == "step").loss' out | diff expected -

    expect_status 0 train model.yaml "${EXACT[@]}" --schedule constant --steps 17 --ema 0.9 --run-dir parts
    cp -r parts ended
    expect_status 0 resume parts --steps 30 --save-weights resumed
    cmp whole resumed
    expect_status 0 resume ended --steps 30 --ema 0 --save-weights latest
    cmp plain latest
}

test_the_best_is_kept_without_stopping_early() {
    make_line
    expect_status 0 train line.yaml "${PLAIN[@]}" --lr 1 --epochs 9 --keep-best --run-dir run --json
    expect_json out 'map(select(.event == "epoch")) | length == 9 and (.[-1].best | not)'
    local best
    best=$(jq -s 'map(.val_loss | numbers) | min' out)
    expect_status 0 eval run --json
    expect_json out ".[0].loss - $best | fabs < 1e-6"
}

run_tests
