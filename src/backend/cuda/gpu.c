#include "backend/cuda/gpu.h"

#include <string.h>

enum {
    TIMED_RUNS = 3,
    SMALL_NUMBER_BYTE = 0x3c,
};

static int name_length(const char *call)
{
    return (int)strcspn(call, "(");
}

bool gpu_check_runtime(cudaError_t status, const char *call, Error *error)
{
    if (status == cudaSuccess) {
        return true;
    }
    cudaGetLastError(); /* or a library would take it for its own */
    bool lacks_memory = status == cudaErrorMemoryAllocation;
    bool lacks_driver = status == cudaErrorInsufficientDriver;
    error_set(error, lacks_memory ? ERROR_MEMORY : ERROR_FAILED, "%.*s failed: %s (%s)%s",
              name_length(call), call, cudaGetErrorString(status), cudaGetErrorName(status),
              lacks_driver ? "; update the NVIDIA driver" : "");
    return false;
}

bool gpu_check_cublas(cublasStatus_t status, const char *call, Error *error)
{
    if (status == CUBLAS_STATUS_SUCCESS) {
        return true;
    }
    error_set(error, status == CUBLAS_STATUS_ALLOC_FAILED ? ERROR_MEMORY : ERROR_FAILED,
              "%.*s failed: %s", name_length(call), call, cublasGetStatusString(status));
    return false;
}

bool gpu_check_cudnn(cudnnStatus_t status, const char *call, Error *error)
{
    if (status == CUDNN_STATUS_SUCCESS) {
        return true;
    }
    char explanation[512] = "";
    cudnnGetLastErrorString(explanation, sizeof explanation);
    for (char *end = strchr(explanation, '\n'); end; end = strchr(end, '\n')) {
        *end = ' ';
    }
    bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    error_set(error, lacks_memory ? ERROR_MEMORY : ERROR_FAILED, "%.*s failed: %s%s%s",
              name_length(call), call, cudnnGetErrorString(status),
              *explanation ? "; cuDNN says: " : "", explanation);
    return false;
}

static bool start_streams(Gpu *gpu, Error *error)
{
    return CUDA_CALL(error, cudaStreamCreateWithFlags(&gpu->copy_stream, cudaStreamNonBlocking)) &&
           CUDA_CALL(error, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking)) &&
           CUDA_CALL(error, cudaStreamCreateWithFlags(&gpu->side_stream, cudaStreamNonBlocking)) &&
           CUDA_CALL(error, cudaEventCreateWithFlags(&gpu->handover, cudaEventDisableTiming)) &&
           CUDA_CALL(error, cudaEventCreate(&gpu->stopwatch[0])) &&
           CUDA_CALL(error, cudaEventCreate(&gpu->stopwatch[1]));
}

/* Setting cuBLAS's stream resets its workspace, so that comes afterwards. */
bool gpu_point_libraries(const Gpu *gpu, Error *error)
{
    return CUBLAS_CALL(error, cublasSetStream(gpu->cublas, gpu->stream)) &&
           CUBLAS_CALL(error, cublasSetWorkspace(gpu->cublas, gpu->cublas_workspace,
                                                 CUBLAS_WORKSPACE_BYTES)) &&
           CUDNN_CALL(error, cudnnSetStream(gpu->cudnn, gpu->stream));
}

static bool start_libraries(Gpu *gpu, Error *error)
{
    cublasMath_t fp32_sums = CUBLAS_DEFAULT_MATH | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    gpu->cublas_workspace = gpu_allocate(2 * CUBLAS_WORKSPACE_BYTES, "cuBLAS", error);
    return gpu->cublas_workspace && CUBLAS_CALL(error, cublasCreate(&gpu->cublas)) &&
           CUBLAS_CALL(error, cublasSetMathMode(gpu->cublas, fp32_sums)) &&
           CUDNN_CALL(error, cudnnCreate(&gpu->cudnn)) && gpu_point_libraries(gpu, error);
}

Gpu gpu_aside(const Gpu *gpu)
{
    Gpu aside = *gpu;
    aside.stream = gpu->side_stream;
    aside.cublas_workspace = (char *)gpu->cublas_workspace + CUBLAS_WORKSPACE_BYTES;
    return aside;
}

bool gpu_open(Gpu *gpu, Error *error)
{
    return start_streams(gpu, error) && start_libraries(gpu, error);
}

void gpu_drain(const Gpu *gpu)
{
    cudaSetDevice(gpu->index);
    cudaStream_t streams[] = {gpu->copy_stream, gpu->stream};
    for (int i = 0; i < COUNT_OF(streams) && streams[i]; i++) {
        cudaStreamSynchronize(streams[i]);
    }
}

void gpu_close(Gpu *gpu)
{
    if (gpu->cudnn) {
        cudnnDestroy(gpu->cudnn);
    }
    if (gpu->cublas) {
        cublasDestroy(gpu->cublas);
    }
    cudaFree(gpu->cublas_workspace);
    for (int i = 0; i < COUNT_OF(gpu->stopwatch) && gpu->stopwatch[i]; i++) {
        cudaEventDestroy(gpu->stopwatch[i]);
    }
    if (gpu->handover) {
        cudaEventDestroy(gpu->handover);
    }
    cudaStream_t streams[] = {gpu->copy_stream, gpu->stream, gpu->side_stream};
    for (int i = 0; i < COUNT_OF(streams) && streams[i]; i++) {
        cudaStreamDestroy(streams[i]);
    }
}

size_t gpu_free_bytes(int index)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (cudaSetDevice(index) != cudaSuccess ||
        cudaMemGetInfo(&free_bytes, &total_bytes) != cudaSuccess) {
        cudaGetLastError();
        return 0;
    }
    return free_bytes;
}

bool gpu_select(const Gpu *gpu, Error *error)
{
    return CUDA_CALL(error, cudaSetDevice(gpu->index));
}

bool gpu_finish(const Gpu *gpu, Error *error)
{
    return CUDA_CALL(error, cudaStreamSynchronize(gpu->stream));
}

void *gpu_allocate(size_t bytes, const char *purpose, Error *error)
{
    void *memory = NULL;
    if (CUDA_CALL(error, cudaMalloc(&memory, bytes > 0 ? bytes : PACKET_BYTES))) {
        return memory;
    }
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (error->kind == ERROR_MEMORY && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess) {
        error_set(error, ERROR_MEMORY, "%s needs %s of GPU memory, and %s is free", purpose,
                  text_bytes((double)bytes).text, text_bytes((double)free_bytes).text);
    }
    return NULL;
}

void *gpu_allocate_pinned(size_t bytes, const char *purpose, Error *error)
{
    void *memory = NULL;
    if (CUDA_CALL(error, cudaHostAlloc(&memory, bytes, cudaHostAllocMapped))) {
        return memory;
    }
    if (error->kind == ERROR_MEMORY) {
        error_set(error, ERROR_MEMORY, "%s needs %s of pinned host memory, and at most %s is free",
                  purpose, text_bytes((double)bytes).text,
                  text_bytes((double)memory_available()).text);
    }
    return NULL;
}

static void *allocate_filled(const Gpu *gpu, size_t bytes, int byte, const char *purpose,
                             Error *error)
{
    void *memory = gpu_allocate(bytes, purpose, error);
    if (memory && !CUDA_CALL(error, cudaMemsetAsync(memory, byte, bytes, gpu->stream))) {
        cudaFree(memory);
        return NULL;
    }
    return memory;
}

void *gpu_allocate_zeroed(const Gpu *gpu, size_t bytes, const char *purpose, Error *error)
{
    return allocate_filled(gpu, bytes, 0, purpose, error);
}

void *gpu_allocate_scratch(const Gpu *gpu, size_t bytes, const char *purpose, Error *error)
{
    return allocate_filled(gpu, bytes, SMALL_NUMBER_BYTE, purpose, error);
}

bool gpu_copy(const Gpu *gpu, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
              Error *error)
{
    return bytes == 0 || (CUDA_CALL(error, cudaMemcpyAsync(to, from, bytes, kind, gpu->stream)) &&
                          gpu_finish(gpu, error));
}

bool gpu_capture(const Gpu *gpu, Trial work, cudaGraphExec_t *executable, Error *error)
{
    if (!CUDA_CALL(error, cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeThreadLocal))) {
        return false;
    }
    bool queued = work.run(work.subject, error);

    Error later;
    cudaGraph_t graph = NULL;
    bool ended = CUDA_CALL(queued ? error : &later, cudaStreamEndCapture(gpu->stream, &graph));
    bool captured = queued && ended &&
                    CUDA_CALL(error, cudaGraphInstantiate(executable, graph, 0)) &&
                    CUDA_CALL(error, cudaGraphUpload(*executable, gpu->stream));
    if (graph) {
        cudaGraphDestroy(graph);
    }
    return captured;
}

/* A trial between the stopwatch's two events. */
typedef struct {
    const Gpu *gpu;
    Trial trial;
    unsigned flags; /* of the records */
} Lap;

static bool run_lap(const void *subject, Error *error)
{
    const Lap *lap = subject;
    const Gpu *gpu = lap->gpu;
    return CUDA_CALL(error, cudaEventRecordWithFlags(gpu->stopwatch[0], gpu->stream, lap->flags)) &&
           lap->trial.run(lap->trial.subject, error) &&
           CUDA_CALL(error, cudaEventRecordWithFlags(gpu->stopwatch[1], gpu->stream, lap->flags));
}

/* Launch by launch, a short kernel's time would be hidden by the host's time to launch it. */
bool gpu_time(const Gpu *gpu, Trial trial, float *milliseconds, Error *error)
{
    *milliseconds = INFINITY;
    if (!trial.run(trial.subject, error) || !gpu_finish(gpu, error)) {
        return false;
    }
    cudaGraphExec_t graph = NULL;
    bool captured = gpu_capture(gpu, (Trial){run_lap, &(Lap){gpu, trial, cudaEventRecordExternal}},
                                &graph, error);

    bool going = true;
    for (int run = 0; going && run < TIMED_RUNS; run++) {
        float taken = INFINITY;
        going =
            (captured ? CUDA_CALL(error, cudaGraphLaunch(graph, gpu->stream))
                      : run_lap(&(Lap){gpu, trial, cudaEventRecordDefault}, error)) &&
            gpu_finish(gpu, error) &&
            CUDA_CALL(error, cudaEventElapsedTime(&taken, gpu->stopwatch[0], gpu->stopwatch[1]));
        *milliseconds = fminf(*milliseconds, taken);
    }
    if (graph) {
        cudaGraphExecDestroy(graph);
    }
    return going;
}

void gpu_note_failure(const Gpu *gpu, Phrase problem, const char *engine)
{
    Error ignored;
    *gpu->is_lost = !gpu_finish(gpu, &ignored);
    *gpu->blame = (Ruling){problem, text_label("%s", engine)};
}

size_t gpu_element_bytes(Precision precision)
{
    return precision_is_narrow(precision) ? sizeof(uint16_t) : sizeof(float);
}

cudaDataType_t gpu_cuda_type(Precision precision)
{
    if (!precision_is_narrow(precision)) {
        return CUDA_R_32F;
    }
    return precision == PRECISION_FP16 ? CUDA_R_16F : CUDA_R_16BF;
}

cudnnDataType_t gpu_cudnn_type(Precision precision)
{
    if (!precision_is_narrow(precision)) {
        return CUDNN_DATA_FLOAT;
    }
    return precision == PRECISION_FP16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

cublasOperation_t gpu_operation_on(Matrix matrix)
{
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

cublasComputeType_t gpu_compute_type(const Gemm *gemm)
{
    return gemm->precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/* cuBLAS reads a row-major matrix as its transpose, so the operands change places. */
bool gpu_multiply(const Gpu *gpu, const Gemm *gemm, Error *error)
{
    const float one = 1;
    const float kept = gemm->accumulates ? 1 : 0;
    cudaDataType type = gpu_cuda_type(gemm->precision);
    return CUBLAS_CALL(error,
                       cublasGemmEx(gpu->cublas, gpu_operation_on(gemm->right),
                                    gpu_operation_on(gemm->left), gemm->columns, gemm->rows,
                                    gemm->depth, &one, gemm->right.data, type, gemm->right.stride,
                                    gemm->left.data, type, gemm->left.stride, &kept, gemm->result,
                                    gemm->result_is_fp32 ? CUDA_R_32F : type, gemm->result_stride,
                                    gpu_compute_type(gemm), CUBLAS_GEMM_DEFAULT));
}

bool gpu_multiply_batch(const Gpu *gpu, const Gemm *gemm, GemmBatch batch, Error *error)
{
    if (batch.count == 1) {
        return gpu_multiply(gpu, gemm, error);
    }
    const float one = 1;
    const float kept = gemm->accumulates ? 1 : 0;
    cudaDataType type = gpu_cuda_type(gemm->precision);
    return CUBLAS_CALL(
        error,
        cublasGemmStridedBatchedEx(
            gpu->cublas, gpu_operation_on(gemm->right), gpu_operation_on(gemm->left), gemm->columns,
            gemm->rows, gemm->depth, &one, gemm->right.data, type, gemm->right.stride,
            batch.right_step, gemm->left.data, type, gemm->left.stride, batch.left_step, &kept,
            gemm->result, gemm->result_is_fp32 ? CUDA_R_32F : type, gemm->result_stride,
            batch.result_step, batch.count, gpu_compute_type(gemm), CUBLAS_GEMM_DEFAULT));
}
