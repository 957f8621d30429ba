/* Creating a cuDNN handle, giving it a stream and queuing work there. See cudnn_handle.h. */
#include "cudnn_handle.h"

#include "../runtime/capture.h"

#include <stdlib.h>

struct branch {
    cudaStream_t stream;
    cudaEvent_t forked;
    cudaEvent_t finished;
};

struct cudnnContext {
    cudaStream_t stream;
    bool has_branches;
    struct branch branches[BRANCH_COUNT];
};

static void close_branches(cudnnHandle_t handle)
{
    for (int index = 0; handle->has_branches && index < BRANCH_COUNT; index++) {
        cudaEventDestroy(handle->branches[index].finished);
        cudaEventDestroy(handle->branches[index].forked);
        cudaStreamDestroy(handle->branches[index].stream);
    }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    LOCK();
    REQUIRE(handle, CUDNN_STATUS_BAD_PARAM, "cudnnCreate: handle is null");
    if (runtime_status() || capture_forbid_unsafe("cudnnCreate")) {
        return CUDNN_STATUS_NOT_INITIALIZED;
    }
    *handle = host_allocate(sizeof **handle);
    handle_add(*handle, HANDLE_CUDNN, *handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    if (capture_forbid_unsafe("cudnnDestroy")) {
        return CUDNN_STATUS_INTERNAL_ERROR;
    }
    stream_finish_all();
    close_branches(handle);
    free(handle_take(handle, HANDLE_CUDNN));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    struct stream *stream;
    if (stream_find(streamId, &stream)) {
        return CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
    }
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t load_with_handle(cudnnHandle_t handle, struct code code)
{
    const bool failed = runtime_status() || loading_for_stream(handle->stream, code);
    return failed ? CUDNN_STATUS_EXECUTION_FAILED_CUDART : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t submit_with_handle(cudnnHandle_t handle, const struct task *task)
{
    const bool failed = runtime_status() || stream_submit(handle->stream, task);
    return failed ? CUDNN_STATUS_EXECUTION_FAILED_CUDART : CUDNN_STATUS_SUCCESS;
}

static cudaError_t open_branches(cudnnHandle_t handle)
{
    TRY(runtime_status());
    if (handle->has_branches) {
        return cudaSuccess;
    }
    TRY(capture_forbid_setup(handle->stream,
                             "a cuDNN handle's first RNN pass, which makes streams,"));
    for (struct branch *branch = handle->branches; branch < handle->branches + BRANCH_COUNT;
         branch++) {
        TRY(cudaStreamCreateWithFlags(&branch->stream, cudaStreamNonBlocking));
        TRY(cudaEventCreateWithFlags(&branch->forked, cudaEventDisableTiming));
        TRY(cudaEventCreateWithFlags(&branch->finished, cudaEventDisableTiming));
    }
    handle->has_branches = true;
    return cudaSuccess;
}

cudnnStatus_t handle_open_branches(cudnnHandle_t handle)
{
    return open_branches(handle) ? CUDNN_STATUS_EXECUTION_FAILED_CUDART : CUDNN_STATUS_SUCCESS;
}

static cudaError_t order(cudaStream_t earlier, cudaEvent_t event, cudaStream_t later)
{
    TRY(cudaEventRecord(event, earlier));
    return cudaStreamWaitEvent(later, event, 0);
}

static cudaError_t start_branch(const struct branch *branch, cudaStream_t trunk,
                                const struct task *task)
{
    const cudaError_t error = order(trunk, branch->forked, branch->stream);
    if (!error) {
        return stream_submit(branch->stream, task);
    }
    work_destroy(work_create(task));
    return error;
}

cudnnStatus_t submit_on_branches(cudnnHandle_t handle, const struct task tasks[BRANCH_COUNT])
{
    bool failed = false;
    for (int index = 0; index < BRANCH_COUNT; index++) {
        failed |=
            start_branch(&handle->branches[index], handle->stream, &tasks[index]) != cudaSuccess;
    }
    for (int index = 0; !failed && index < BRANCH_COUNT; index++) {
        const struct branch *branch = &handle->branches[index];
        failed = order(branch->stream, branch->finished, handle->stream) != cudaSuccess;
    }
    return failed ? CUDNN_STATUS_EXECUTION_FAILED_CUDART : CUDNN_STATUS_SUCCESS;
}

enum number_type number_type_for(cudnnDataType_t type)
{
    if (type == CUDNN_DATA_HALF) {
        return NUMBER_FP16;
    }
    return type == CUDNN_DATA_BFLOAT16 ? NUMBER_BF16 : NUMBER_FP32;
}

cudnnStatus_t number_type_of(cudnnDataType_t type, enum number_type *result)
{
    REQUIRE(type == CUDNN_DATA_FLOAT || number_is_narrow(number_type_for(type)),
            CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "cuDNN: only fp32, bf16 and fp16 are modelled");
    REQUIRE(type != CUDNN_DATA_BFLOAT16 || state.card.has_bf16,
            CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, "cuDNN: %s has no bf16", state.card.name);
    *result = number_type_for(type);
    return CUDNN_STATUS_SUCCESS;
}
