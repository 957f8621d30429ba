#!/bin/bash
# What the compiled kernels and the plug-in must look like. Needs a build that ran nvcc.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh

plugin=$(dirname "$NNTUI")/libnntui-cuda.so
reports=$(dirname "$NNTUI")/objects/kernels/cuda

if [[ ! -f $plugin ]]; then
    echo "0 passed: this build has no CUDA plug-in"
    exit 0
fi

# The build keeps what `ptxas -v` says of each file.
test_no_kernel_spills_for_sm_90() {
    awk '/Compiling entry function/ { kernel = $7; wanted = /sm_90/ }
         wanted && /spill stores/ { print kernel, $0 }' "$reports"/*.ptxas >found
    (($(wc -l <found) >= $(cat "$REPOSITORY"/kernels/cuda/*.cu* | grep -c __global__))) ||
        fail "ptxas reported on only $(wc -l <found) kernels"
    if grep -v ' 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads' found >spilling; then
        fail "these use local memory: $(c++filt <spilling)"
    fi
}

test_the_only_atomic_is_an_integer_ticket() {
    expect_equal "$(grep -ohE 'atomic[A-Z][A-Za-z]*' "$REPOSITORY"/kernels/cuda/* | sort -u)" atomicInc
}

test_the_plugin_exports_one_symbol() {
    expect_equal "$(nm -D --defined-only "$plugin" | awk '{ print $3 }')" nntui_cuda_plugin
}

test_the_plugin_uses_shared_libraries() {
    readelf -d "$plugin" >needs
    expect_text needs libcudart.so libcublas.so libcudnn.so.9
}

run_tests
