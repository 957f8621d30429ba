#!/bin/bash
# What the compiled kernels and the plug-in must look like. Needs a build that ran nvcc.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/libraries/fakes.sh
. tests/libraries/fakes.sh

plugin=$(dirname "$NNTUI")/libnntui-cuda.so
reports=$(dirname "$NNTUI")/objects/kernels/cuda

[[ -f $plugin ]] || skip "this build has no CUDA plug-in"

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

# A launch in fp16 takes 16 bytes of the 48 KiB that a block may have without asking.
test_shared_memory_has_room_for_the_mark_of_fp16() {
    local most
    most=$(grep -ohE '[0-9]+ bytes smem' "$reports"/*.ptxas | sort -n | tail -n 1)
    ((${most%% *} <= 48 * 1024 - 16)) || fail "a kernel has $most"
}

# Sums of floats would depend on their order.
test_the_only_atomics_are_a_ticket_and_a_tally_of_integers() {
    grep -hE 'atomic[A-Z]' "$REPOSITORY"/kernels/cuda/* | grep -v 'atomicAdd(.*, TallyCount{1})' >others
    expect_equal "$(grep -oE 'atomic[A-Z][A-Za-z]*' others | sort -u)" atomicInc
}

test_the_plugin_exports_one_symbol() {
    expect_equal "$(nm -D --defined-only "$plugin" | awk '{ print $3 }')" nntui_cuda_plugin
}

test_the_plugin_needs_nothing_of_the_program_but_its_ops() {
    nm -D --defined-only "$NNTUI" | awk '{ print $3 }' >offered
    ldd -r "$plugin" | sed -n 's/^undefined symbol: \([^[:space:]]*\).*/\1/p' >wanted
    expect_text wanted op_conv
    expect_equal "$(grep -v '^op_' wanted)$(grep -vxFf offered wanted)" ""
}

test_a_plugin_that_wants_an_unknown_op_is_of_another_version() {
    echo 'extern int op_unknown; int *wanted = &op_unknown;' | cc -shared -fPIC -x c - -o newer.so
    NNTUI_CUDA_PLUGIN=$PWD/newer.so LD_LIBRARY_PATH=$NNTUI_STANDIN/driver:${LD_LIBRARY_PATH:-} \
        expect_status 0 env --json
    expect_json out '.[0].why_no_gpu | test("belongs to another version")'
}

test_the_plugin_uses_shared_libraries() {
    readelf -d "$plugin" >needs
    expect_text needs libcudart.so libcublas.so libcublasLt.so libcudnn.so.9
}

test_racecheck_takes_all_our_kernels_and_none_of_the_libraries() {
    # shellcheck source=tests/gpu-check/tools.sh
    . "$REPOSITORY/tests/gpu-check/tools.sh"
    own_kernel_substrings >filter
    awk '/Compiling entry function/ { print $7 }' "$reports"/*.ptxas >ours
    [[ -s ours ]] || fail "ptxas named no kernel"
    expect_equal "$(grep -vFf filter ours)" ""

    printf '%s\n' >theirs \
        sm90_xmma_fprop_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc_nhwc_execute_kernel__5x_cudnn \
        ampere_sgemm_128x64_tn \
        _ZN5cudnn3ops20pooling_fw_4d_kernelIffEEv17cudnnTensorStruct \
        _Z20LSTM_elementWise_fpIfffL18cudnnRNNBiasMode_t2EEviiii \
        _ZN7cutlass6KernelI46cutlass_80_tensorop_s1688gemm_64x64_16x6_tn_align4EEvNT_6ParamsE \
        _ZN56_GLOBAL__N__0a1b2c3d_29_batch_gemv_array_get_start_cu_4e5f6a7b6kernelEv \
        _ZN45_GLOBAL__N__0a1b2c3d_15_persist_lstm_cu_4e5f6a7b6kernelEv
    expect_equal "$(grep -Ff filter theirs)" ""
}

# The fake driver gets the real plug-in as far as its first call of the CUDA runtime.
test_the_plugin_loads_past_a_cudnn_for_another_cuda() {
    local real
    real=$(ldd "$NNTUI_STANDIN/libnntui-cuda.so" | awk '$1 == "libcudnn.so.9" { print $3 }')
    fake_cudnn older 11
    CUDNN_HOME=$(dirname "$real")/.. LD_LIBRARY_PATH=$PWD/older:$NNTUI_STANDIN/driver \
        expect_status 0 env --json
    expect_json out '.[0].why_no_gpu | test("cudaError")'
}

run_tests
