#!/bin/bash
# The doctor on the stand-in device, whose clock is simulated, so that timings repeat exactly.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

export STANDIN_SKIP_WORK=2

# One batch is the whole dataset, so that a larger one is no remedy.
consult() {
    echo 'layers: [{type: linear, units: 4}, tanh, {type: linear, units: auto}]' >model.yaml
    echo '{generator: quadratic, shape: [4], samples: 8, held_out: 0}' >data.yaml
    expect_status 0 doctor model.yaml data.yaml --device cuda --verify off --loss mse --budget 600 --json "$@"
}

test_graph_off_is_ranked_first() {
    consult --graph off
    expect_json out '.[1] | .event == "advice" and .key == "graph" and .value == "on"'
}

test_sync_on_is_ranked_first() {
    consult --sync on
    expect_json out '.[1] | .event == "advice" and .key == "sync" and .value == "off"'
}

test_a_sound_run_gets_no_advice_and_its_phases_add_up() {
    STANDIN_OTHER_PROCESSES=2 consult
    expect_json out 'all(.event != "advice") and (.[0] | (.phases | add) / .step_ms | . > 0.9 and . < 1.1)'
    expect_json out '.[0] | .bound == "a shared device" and (.evidence | endswith(": 2"))'
}

test_a_profile_names_the_engines_of_a_fused_convolution() {
    echo 'layers: [{type: conv, channels: 4, kernel: 3}, relu, flatten, {type: linear, units: auto}]' >model.yaml
    echo '{generator: shapes, shape: [1, 8, 8], samples: 8, held_out: 0}' >data.yaml
    expect_status 0 doctor model.yaml data.yaml --device cuda --verify off --budget 0.01 --json
    expect_json out '.[0].layers | map(select(.type == "conv+relu"))[0]
        | (.engines.forward | startswith("conv-forward-")) and (.algorithms.forward | contains("cuDNN"))'
}

test_a_perceptron_on_chip_is_one_row() {
    consult --budget 0.01
    expect_json out '.[0].layers | map(select(.engines.forward == "perceptron-on-chip") | .type) == ["linear+...+loss"]'
}

test_a_throttled_device_is_named() {
    STANDIN_THROTTLE_REASONS=4 consult --budget 0.01
    expect_json out '.[0].evidence == "power cap holds the clock at 990 of 1980 MHz"'
}

# write_deep_model SAMPLES. Its activations take about 4.5 MB for each sample, and under half of that if they are recomputed.
write_deep_model() {
    echo 'blocks: {pair: {layers: [{type: linear, units: 256, bias: false}, tanh]}}
layers: [{type: pair, repeat: 18}, {type: linear, units: auto, bias: false}]' >model.yaml
    echo "{generator: sequences, shape: [242, 70], samples: $1, held_out: 0}" >data.yaml
}

test_recomputing_is_offered_when_memory_is_the_limit() {
    write_deep_model 8
    STANDIN_MEMORY_BYTES=390554432 expect_status 0 doctor model.yaml data.yaml --device cuda \
        --verify off --batch-size 4 --precision fp32 --budget 600
    expect_text out "memory is the limit: batch_size = 8 fits with recompute = on"
}

test_a_model_that_is_too_large_is_told_what_fits() {
    write_deep_model 64
    export STANDIN_MEMORY_BYTES=313554432
    local job=(train model.yaml data.yaml --device cuda --verify off --steps 1)
    expect_status 2 "${job[@]}" --batch-size 64
    expect_text err "what would fit: --recompute on, or --batch-size 32"
    expect_status 0 "${job[@]}" --batch-size 64 --recompute on
    expect_status 0 "${job[@]}" --batch-size 32
}

test_several_gpus_are_surveyed_through_nvml() {
    STANDIN_DEVICES=2 STANDIN_MEMORY_BYTES=8000000000 expect_status 0 env --json
    expect_json out '.[0]["cuda:1"] | endswith("6 GB of 8 GB free")'
}

run_tests
