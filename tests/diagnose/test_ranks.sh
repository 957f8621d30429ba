#!/bin/bash
# What bench, the doctor and a run say of several ranks. Nothing depends on how long anything takes.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/ranks/support.sh
source tests/ranks/support.sh

ROOT=$PWD
MODEL=(lstm --device cpu --threads 1)

test_bench_gives_the_efficiency_and_compare_flags_ranks() {
    on_ranks 2 bench "${MODEL[@]}" --batch-size 3 --budget 0.2 --json >two.json
    expect_json two.json 'length == 1 and (.[0] | .ranks == 2 and .batch_size == 3 and .alone_batch_size == 2)'
    expect_json two.json '.[0] | (.scaling_efficiency / (.samples_per_s / (2 * 2000 / .alone_step_ms)) - 1 | fabs) < 1e-6'
    expect_json two.json '.[0].profile | .batch_size == 3 and .rank_batch_size == 2 and .phases.communication > 0'

    expect_status 0 bench "${MODEL[@]}" --batch-size 3 --budget 0.05 --json
    cp out one.json
    expect_json one.json '.[0] | .ranks == 1 and (has("scaling_efficiency") | not)'
    cat one.json two.json >both.json
    expect_json both.json 'map(.flops_per_s * .step_ms) | .[1] / .[0] | . > 0.95 and . < 1.1'
    expect_status 0 compare one.json two.json
    expect_text out "These are not alike" "ranks: 1 -> 2" "communication"
}

test_doctor_says_that_a_batch_is_too_small() {
    on_ranks 3 doctor "${MODEL[@]}" --batch-size 2 --budget 0.5 --trace trace.json --json >out
    expect_json out 'any(.text // "" | startswith("a batch of 2 is too small for 3 ranks: it leaves 1"))'
    expect_json out 'any(.key == "accumulate" and .value == 4) or any(.text // "" | startswith("accumulate = 4"))'
    expect_json out '.[0].layers | map(select(.communication)) | length == 1 and .[0].bytes > 0'
    expect_json trace.json '.[0].traceEvents | any(.cat == "communication")'
}

test_a_run_keeps_a_row_for_each_rank() {
    on_ranks 2 train "${MODEL[@]}" --batch-size 3 --steps 2 --name shared 2>err >out
    expect_text err "to validate; 2 ranks on cpu, default mode"
    expect_json "$XDG_STATE_HOME/nntui/runs/shared/views.json" \
        '.[0].ranks.ranks | map(.batch_size) == [2, 1] and all(.host != "" and .work_ms > 0 and .memory_bytes > 0)'
    expect_status 0 runs
    expect_text out "2 ranks"

    expect_status 0 resume shared --steps 3 --json
    expect_json out 'map(select(.event == "start" or .event == "resume") | .ranks) == [1, 1]'
    expect_status 0 runs --json
    expect_json out '.[0].ranks == 1'
}

# The stand-in's clock is simulated, so the slower card is slower by the same amount every time.
test_doctor_names_a_slow_card_and_what_its_gauges_show() {
    # shellcheck source=tests/cuda/standin.sh
    source "$ROOT/tests/cuda/standin.sh"
    export STANDIN_DEVICES=2 STANDIN_SKIP_WORK=2
    echo 'layers: [{type: linear, units: 4}, {type: linear, units: auto}]' >model.yaml
    echo '{generator: quadratic, shape: [4], samples: 8, held_out: 0}' >data.yaml
    local doctor=("$NNTUI" doctor model.yaml data.yaml --device cuda --verify off
        --loss mse --budget 600)
    launch 1 "${doctor[@]}" : -np 1 env STANDIN_SLOWDOWN=2 STANDIN_OTHER_PROCESSES=2 "${doctor[@]}" >out
    expect_text out "rank 1 ($HOSTNAME, cuda:1) is a straggler: its work takes 100% longer" \
        "2 other processes on its GPU"
}

run_tests
