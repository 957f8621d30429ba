/* cuBLAS: its handle, and products of column-major matrices, one at a time or in strided batches,
 * with scalars on the host. */
#include "cublas.h"

#include "../runtime/capture.h"
#include "../runtime/handles.h"
#include "../runtime/memory.h"
#include "../runtime/state.h"

#include <stdlib.h>

enum {
    REMEMBERED_WORKSPACES = 8
};

struct cublasContext {
    cudaStream_t stream;
    struct workspace workspace;
    cublasMath_t math;
};

#define REQUIRE_HANDLE(handle)                                                                     \
    REQUIRE(handle_find(handle, HANDLE_CUBLAS), CUBLAS_STATUS_NOT_INITIALIZED,                     \
            "%s: not a live handle", __func__)

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    LOCK();
    if (!handle || runtime_status() || capture_forbid_unsafe("cublasCreate")) {
        return CUBLAS_STATUS_NOT_INITIALIZED;
    }
    *handle = host_allocate(sizeof **handle);
    handle_add(*handle, HANDLE_CUBLAS, *handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    if (capture_forbid_unsafe("cublasDestroy")) {
        return CUBLAS_STATUS_INTERNAL_ERROR;
    }
    stream_finish_all();
    free(handle_take(handle, HANDLE_CUBLAS));
    return CUBLAS_STATUS_SUCCESS;
}

/* As documented, this also forgets the workspace. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    handle->stream = streamId;
    handle->workspace = (struct workspace){0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    REQUIRE((uintptr_t)workspace % CUBLAS_WORKSPACE_ALIGNMENT == 0, CUBLAS_STATUS_INVALID_VALUE,
            "cuBLAS's workspace must be aligned to %d bytes", CUBLAS_WORKSPACE_ALIGNMENT);
    handle->workspace = (struct workspace){workspace, workspaceSizeInBytes};
    return CUBLAS_STATUS_SUCCESS;
}

static unsigned base_math(cublasMath_t mode)
{
    return mode & ~(unsigned)CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    const unsigned base = base_math(mode);
    REQUIRE(base == CUBLAS_DEFAULT_MATH || base == CUBLAS_PEDANTIC_MATH ||
                base == CUBLAS_TF32_TENSOR_OP_MATH,
            CUBLAS_STATUS_INVALID_VALUE, "math mode %d is invalid or not modelled", mode);
    handle->math = mode;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t handle, int *version)
{
    (void)handle;
    if (!version) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int *value)
{
    static const int PARTS[] = {
        [MAJOR_VERSION] = CUBLAS_VER_MAJOR,
        [MINOR_VERSION] = CUBLAS_VER_MINOR,
        [PATCH_LEVEL] = CUBLAS_VER_PATCH,
    };
    if (!value || type > PATCH_LEVEL) {
        return CUBLAS_STATUS_INVALID_VALUE;
    }
    *value = PARTS[type];
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS:
        return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
        return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE:
        return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED:
        return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED:
        return "CUBLAS_STATUS_NOT_SUPPORTED";
    default:
        return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}

const char *cublasGetStatusString(cublasStatus_t status)
{
    return cublasGetStatusName(status);
}

float *product_sums(const struct product *product)
{
    float *a = tensor_load(&product->a, product->tf32);
    float *b = tensor_load(&product->b, product->tf32);
    float *c = floats_create(tensor_count(&product->c));
    const int64_t m = product->c.sizes[3];
    const int64_t n = product->c.sizes[2];
    const int64_t k = product->b.sizes[3];
    for (int64_t index = 0; index < product->c.sizes[1]; index++) {
        multiply_add(c + index * n * m, matrix_of(b + index * n * k, n, k), a + index * k * m, m);
    }
    free(a);
    free(b);
    return c;
}

static void run_product(const void *payload)
{
    const struct product *product = payload;
    if (state.controls.skip >= STANDIN_SKIP_LARGE_KERNELS) {
        return;
    }
    workspace_scribble(product->workspace);
    float *sums = state.controls.skip || product->alpha == 0 ? NULL : product_sums(product);
    tensor_store(&product->c, sums, sums ? product->alpha : 0, product->beta);
    free(sums);
}

static cublasStatus_t describe(const char *call, struct argument argument, int count,
                               struct tensor *tensor)
{
    REQUIRE(argument.operation <= CUBLAS_OP_C && argument.rows >= 0 && argument.columns >= 0,
            CUBLAS_STATUS_INVALID_VALUE, "%s: %s has a bad operation or size", call, argument.name);
    REQUIRE(argument.type == CUDA_R_32F || argument.type == CUDA_R_16BF ||
                argument.type == CUDA_R_16F,
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: only fp32, bf16 and fp16 are modelled", call);
    REQUIRE(argument.stride >= 0, CUBLAS_STATUS_NOT_SUPPORTED,
            "%s: negative strides are not modelled", call);

    const bool transposed = argument.operation != CUBLAS_OP_N;
    const int stored_rows = transposed ? argument.columns : argument.rows;
    REQUIRE(argument.leading >= 1 && argument.leading >= stored_rows, CUBLAS_STATUS_INVALID_VALUE,
            "%s: %s has %d rows but a leading dimension of %d", call, argument.name, stored_rows,
            argument.leading);

    *tensor = (struct tensor){
        .data = (void *)argument.data,
        .type = argument.type == CUDA_R_16BF  ? NUMBER_BF16
                : argument.type == CUDA_R_16F ? NUMBER_FP16
                                              : NUMBER_FP32,
        .sizes = {1, count, argument.columns, argument.rows},
        .strides = {0, argument.stride, transposed ? 1 : argument.leading,
                    transposed ? argument.leading : 1},
    };
    return CUBLAS_STATUS_SUCCESS;
}

/* The combinations in the manual's table, which is the same for batches. */
static cublasStatus_t choose_precision(struct product *product, cublasComputeType_t compute,
                                       cublasMath_t math)
{
    const bool fp32_inputs = product->a.type == NUMBER_FP32;
    const bool fast = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    REQUIRE(product->a.type == product->b.type &&
                (product->c.type == product->a.type || product->c.type == NUMBER_FP32),
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: A, B and C cannot have these types", product->call);
    REQUIRE(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
                (fast && fp32_inputs),
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: compute type %d does not go with these inputs",
            product->call, compute);
    REQUIRE(product->a.type != NUMBER_BF16 || state.card.has_bf16, CUBLAS_STATUS_NOT_SUPPORTED,
            "%s: %s has no bf16", product->call, state.card.name);

    /* TF32 is only ever a permission, which a card without it leaves unused. */
    const bool permitted =
        fast || (compute == CUBLAS_COMPUTE_32F && base_math(math) == CUBLAS_TF32_TENSOR_OP_MATH);
    product->tf32 = permitted && state.card.has_tf32;
    return CUBLAS_STATUS_SUCCESS;
}

/* A problem is its sizes, strides and types; the addresses play no part. */
struct code product_code(const struct product *product)
{
    const struct tensor *a = &product->a;
    const struct tensor *b = &product->b;
    const struct tensor *c = &product->c;
    return (struct code){CODE_PRODUCT,
                         {c->sizes[2], c->sizes[3], b->sizes[3], a->strides[2], a->strides[3],
                          b->strides[2], b->strides[3], c->strides[2], a->type, c->type,
                          product->tf32, c->sizes[1], a->strides[1], b->strides[1], c->strides[1]}};
}

/* The manual leaves it undefined what happens if two of a batch's results overlap. They may
 * interleave. */
static void check_results_are_apart(const struct product *product)
{
    const struct tensor *c = &product->c;
    const int64_t rows = c->sizes[3];
    const int64_t columns = c->sizes[2];
    const int64_t leading = c->strides[2];
    for (int64_t index = 1; index < c->sizes[1] && rows > 0; index++) {
        const int64_t column = index * c->strides[1] / leading;
        const int64_t row = index * c->strides[1] % leading;
        if ((row < rows && column < columns) || (row + rows > leading && column + 1 < columns)) {
            violation("%s: C[%lld] overlaps C[0]", product->call, (long long)index);
        }
    }
}

double product_nanoseconds(const struct product *product)
{
    const double multiply_adds = (double)tensor_count(&product->c) * product->b.sizes[3];
    return library_nanoseconds(multiply_adds, product->tf32 || product->a.type != NUMBER_FP32);
}

/* No address is ever allocated twice. */
void product_claim_workspace(const struct product *product, cudaStream_t stream)
{
    static struct {
        const void *start;
        cudaStream_t stream;
    } claims[REMEMBERED_WORKSPACES];
    static int oldest;

    if (product->workspace.bytes == 0) {
        state.counters.products_without_workspace++;
        return;
    }
    for (int i = 0; i < REMEMBERED_WORKSPACES; i++) {
        if (claims[i].start != product->workspace.start) {
            continue;
        }
        if (claims[i].stream != stream) {
            violation("%s: another stream has used this workspace", product->call);
        }
        return;
    }
    claims[oldest].start = product->workspace.start;
    claims[oldest].stream = stream;
    oldest = (oldest + 1) % REMEMBERED_WORKSPACES;
}

static cublasStatus_t submit_product(const struct product *product, cudaStream_t stream)
{
    const struct operand operands[] = {
        operand_of("A", &product->a, false),
        operand_of("B", &product->b, false),
        operand_of("C", &product->c, true),
        operand_of_workspace("the workspace", product->workspace),
    };
    operands_check(product->call, operands, sizeof operands / sizeof *operands);
    check_results_are_apart(product);
    product_claim_workspace(product, stream);

    const struct task task = {
        .run = run_product,
        .payload = product,
        .payload_bytes = sizeof *product,
        .nanoseconds = product_nanoseconds(product),
        .computes = true,
        .library = true,
    };
    const bool failed = runtime_status() || loading_for_stream(stream, product_code(product)) ||
                        stream_submit(stream, &task);
    return failed ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

static bool is_host_scalar(const void *pointer)
{
    return pointer && memory_kind_of(pointer) != MEMORY_DEVICE;
}

cublasStatus_t product_describe(struct request request, cublasMath_t math, struct product *product)
{
    const char *call = request.call;
    REQUIRE(is_host_scalar(request.alpha) && is_host_scalar(request.beta),
            CUBLAS_STATUS_INVALID_VALUE, "%s: alpha and beta must be on the host", call);
    REQUIRE(request.algorithm == CUBLAS_GEMM_DEFAULT ||
                request.algorithm == CUBLAS_GEMM_DEFAULT_TENSOR_OP,
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: algorithm %d is not modelled", call,
            request.algorithm);
    REQUIRE(request.count >= 0, CUBLAS_STATUS_INVALID_VALUE, "%s: batchCount is negative", call);

    *product = (struct product){
        .call = call,
        .alpha = *(const float *)request.alpha,
        .beta = *(const float *)request.beta,
    };
    TRY(describe(call, request.a, request.count, &product->a));
    TRY(describe(call, request.b, request.count, &product->b));
    TRY(describe(call, request.c, request.count, &product->c));
    return choose_precision(product, request.compute, math);
}

static cublasStatus_t multiply(cublasHandle_t handle, struct request request)
{
    struct product product;
    TRY(product_describe(request, handle->math, &product));
    product.workspace = handle->workspace;
    return submit_product(&product, handle->stream);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    return multiply(handle, (struct request){__func__,
                                             {"A", A, Atype, transa, m, k, lda, 0},
                                             {"B", B, Btype, transb, k, n, ldb, 0},
                                             {"C", C, Ctype, CUBLAS_OP_N, m, n, ldc, 0},
                                             1,
                                             alpha,
                                             beta,
                                             computeType,
                                             algo});
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long int strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long int strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long int strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    return multiply(handle, (struct request){__func__,
                                             {"A", A, Atype, transa, m, k, lda, strideA},
                                             {"B", B, Btype, transb, k, n, ldb, strideB},
                                             {"C", C, Ctype, CUBLAS_OP_N, m, n, ldc, strideC},
                                             batchCount,
                                             alpha,
                                             beta,
                                             computeType,
                                             algo});
}
