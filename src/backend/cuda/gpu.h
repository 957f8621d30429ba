/* One open GPU: its streams and handles, and checked calls to NVIDIA's libraries. */
#ifndef BACKEND_CUDA_GPU_H
#define BACKEND_CUDA_GPU_H

#include "backend/backend.h"
#include "base/memory.h"
#include "base/text.h"
#include "cuda/kernels.h"

#include <cublas_v2.h>
#include <cudnn.h>

/* What NVIDIA recommends for Hopper. Without one of its own, cuBLAS would allocate in a graph. Each
 * stream's is of this size, so that a product takes the same algorithm on either. */
#define CUBLAS_WORKSPACE_BYTES (32 * MEBIBYTE)

typedef struct {
    int index;
    cudaStream_t stream; /* everything runs here, but for these two and sums over ranks */
    cudaStream_t copy_stream;
    cudaStream_t side_stream; /* only ever captured, as a fork of the first */
    cudaEvent_t handover;     /* between those two */
    cublasHandle_t cublas;
    cudnnHandle_t cudnn;
    void *cublas_workspace; /* the side stream's follows it */
    cudaEvent_t stopwatch[2];

    /* Borrowed from the back end. gpu_note_failure() writes the last two. */
    const Device *device;
    Ruling *blame;
    bool *is_lost;
} Gpu;

/* Makes the streams and handles of the selected GPU. Close it even if this fails. */
bool gpu_open(Gpu *gpu, Error *error);

/* The same GPU, with the side stream and its workspace in the place of the first. */
Gpu gpu_aside(const Gpu *gpu);

/* Has the libraries' later calls use its stream and its workspace. */
bool gpu_point_libraries(const Gpu *gpu, Error *error);

/* Waits for both streams, whatever has gone wrong, so that their memory can be freed. */
void gpu_drain(const Gpu *gpu);
void gpu_close(Gpu *gpu);

/* A GPU that is full, or held by another process, has nothing free. */
size_t gpu_free_bytes(int index);

/* Each is true on success, and otherwise fills `error` with the call's name and the cause. */
#define CUDA_CALL(error, call) gpu_check_runtime(call, #call, error)
#define CUBLAS_CALL(error, call) gpu_check_cublas(call, #call, error)
#define CUDNN_CALL(error, call) gpu_check_cudnn(call, #call, error)

bool gpu_check_runtime(cudaError_t status, const char *call, Error *error);
bool gpu_check_cublas(cublasStatus_t status, const char *call, Error *error);
bool gpu_check_cudnn(cudnnStatus_t status, const char *call, Error *error);

/* Makes this GPU the calling thread's. */
bool gpu_select(const Gpu *gpu, Error *error);
bool gpu_finish(const Gpu *gpu, Error *error);

/* NULL on failure. `purpose` completes "... needs 2 GB". */
void *gpu_allocate(size_t bytes, const char *purpose, Error *error);
void *gpu_allocate_pinned(size_t bytes, const char *purpose, Error *error);
void *gpu_allocate_zeroed(const Gpu *gpu, size_t bytes, const char *purpose, Error *error);

/* Memory to time things on, full of numbers that are small in every precision. */
void *gpu_allocate_scratch(const Gpu *gpu, size_t bytes, const char *purpose, Error *error);

/* Copies in either direction, and waits for it. */
bool gpu_copy(const Gpu *gpu, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
              Error *error);

/* Work to be captured or timed. `run` only queues it. */
typedef struct {
    bool (*run)(const void *subject, Error *error);
    const void *subject;
} Trial;

/* Every call in it must have been made once before. Destroy any graph, even if this fails. */
bool gpu_capture(const Gpu *gpu, Trial work, cudaGraphExec_t *executable, Error *error);

/* The best of a few runs, after one to warm up. */
bool gpu_time(const Gpu *gpu, Trial trial, float *milliseconds, Error *error);

/* After a failure: lays it on an engine, unless that is "", and finds whether it has cost us
 * the device. */
void gpu_note_failure(const Gpu *gpu, Phrase problem, const char *engine);

/* How a precision stores activations, and the copies of weights that go with them. */
size_t gpu_element_bytes(Precision precision);
cudaDataType_t gpu_cuda_type(Precision precision);
cudnnDataType_t gpu_cudnn_type(Precision precision);

/* A row-major matrix. */
typedef struct {
    const void *data;
    int stride;
    bool transposed;
} Matrix;

/* result[rows, columns] = left[rows, depth] right[depth, columns] */
typedef struct {
    Precision precision;
    int rows;
    int columns;
    int depth;
    Matrix left;
    Matrix right;
    void *result;
    int result_stride;
    bool result_is_fp32; /* even when the operands are narrow */
    bool accumulates;    /* it is added to what the result holds */
} Gemm;

cublasOperation_t gpu_operation_on(Matrix matrix);
cublasComputeType_t gpu_compute_type(const Gemm *gemm);

bool gpu_multiply(const Gpu *gpu, const Gemm *gemm, Error *error);

/* So many products, and the elements from each matrix to the next. A factor's step may be 0. */
typedef struct {
    int count;
    int64_t left_step;
    int64_t right_step;
    int64_t result_step;
} GemmBatch;

bool gpu_multiply_batch(const Gpu *gpu, const Gemm *gemm, GemmBatch batch, Error *error);

#endif
