#!/bin/bash
# nntui selftest: every case in every precision, on the CPU and on the stand-in GPU.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh

test_long_cpu_passes_in_every_mode() {
    expect_status 0 selftest --device cpu --json
    expect_json out 'all(.passed) and (map(.mode) | unique | length) == 3'
}

test_flags_narrow_the_table() {
    expect_status 0 selftest --device cpu --mode default --precision fp32
    expect_text out "residual blocks" "checks passed"
    expect_equal "$(grep -c bf16 out)" 0
}

test_missing_precision_is_refused() {
    expect_refusal "tf32 needs a GPU" selftest --device cpu --precision tf32
    expect_refusal "fp16 needs a GPU" selftest --device cpu --precision fp16
}

test_emulated_bf16_passes_in_every_mode() {
    for form in emulated emulated-amx; do
        NNTUI_CPU_BF16=$form expect_status 0 selftest "to round" --device cpu --precision bf16 --json
        expect_json out 'length == 9 and all(.passed)'
    done
    NNTUI_CPU_BF16=yes expect_refusal "NNTUI_CPU_BF16 cannot be 'yes'" selftest --device cpu
}

# Benchmark mode is left out: it has the real cuDNN compile kernels, which takes minutes.
expect_standin_passes() {
    # shellcheck source=tests/cuda/standin.sh
    . "$REPOSITORY/tests/cuda/standin.sh"
    expect_status 0 selftest --device cuda --mode "$1" --json
    expect_json out 'all(.passed) and (map(.precision) | unique | length) == 4'
    # A real card sums in other orders, and needs room for that.
    expect_json out 'all(.error <= .tolerance / 2)'
}

test_standin_passes() {
    expect_standin_passes default
}

test_long_standin_passes_in_deterministic_mode() {
    expect_standin_passes deterministic
}

test_long_faults_on_the_standin_are_named_in_bf16() {
    # shellcheck source=tests/cuda/standin.sh
    . "$REPOSITORY/tests/cuda/standin.sh"
    STANDIN_WRONG_KERNEL=take_maxima STANDIN_WRONG_ENGINE=all \
        expect_status 1 selftest --device cuda --mode default --precision bf16 --json
    expect_json out 'map(select(.passed | not) | .case | split(":")[0]) | unique == ["attention", "conv", "conv_transpose", "maxpool"]'
}

run_tests
