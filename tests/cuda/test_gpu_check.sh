#!/bin/bash
# tests/gpu-check.sh must pass on a sound device, and fail on a faulty or missing one.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

export CHECK_PARTS=training CHECK_MODELS=lstm CHECK_STEPS=2

test_passes_from_an_unpacked_archive() {
    mkdir bin
    ln -s "$NNTUI" bin/nntui
    cp "$REPOSITORY/tests/gpu-check.sh" .
    ./gpu-check.sh >out
    expect_text out lstm "deterministic runs repeat" "All checks passed"
}

test_fails_when_the_device_faults() {
    if STANDIN_FAIL_EXECUTE=9 "$REPOSITORY/tests/gpu-check.sh" "$NNTUI" >out; then
        fail "it passed"
    fi
    expect_text out FAILED cudaError
}

test_says_why_there_is_no_gpu() {
    if CUDA_VISIBLE_DEVICES='' "$REPOSITORY/tests/gpu-check.sh" "$NNTUI" >out 2>&1; then
        fail "it passed"
    fi
    expect_text out CUDA_VISIBLE_DEVICES
}

run_tests
