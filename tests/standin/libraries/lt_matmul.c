/* cublasLtMatmul and its heuristic: what they accept. */
#include "../runtime/handles.h"
#include "../runtime/state.h"
#include "../runtime/stream.h"
#include "lt_descriptors.h"
#include "lt_epilogue.h"

#include <limits.h>
#include <string.h>

enum {
    AUXILIARY_LEADING_MULTIPLE = 8,
    EPILOGUE_LEADING_BYTES = 16,
    EPILOGUE_TRAIT = CODE_TRAITS - 1,
};

enum {
    OPERAND_A,
    OPERAND_B,
    OPERAND_C,
    OPERAND_D,
    OPERAND_BIAS,
    OPERAND_AUXILIARY,
    OPERAND_WORKSPACE,
};

/* What a cublasLtMatmulAlgo_t holds. */
struct algorithm {
    uint64_t problem; /* a hash */
    uint64_t workspace_bytes;
    uint32_t alignments[OPERAND_WORKSPACE];
};

_Static_assert(sizeof(struct algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it fits");

/* The arguments that both calls have. The heuristic has no addresses, and any scalars. */
struct call {
    const char *name;
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[LT_MATRICES];
    const void *matrices[LT_MATRICES];
    const void *alpha;
    const void *beta;
};

static cublasStatus_t read_matrix(const struct call *call, int matrix, int32_t operation,
                                  struct argument *argument)
{
    static const char *const NAMES[LT_MATRICES] = {"A", "B", "C", "D"};
    struct lt_layout layout;
    REQUIRE(lt_read_layout(call->layouts[matrix], &layout), CUBLAS_STATUS_INVALID_VALUE,
            "%s: the layout of %s is not initialised", call->name, NAMES[matrix]);
    REQUIRE(layout.rows <= INT_MAX && layout.columns <= INT_MAX && layout.leading <= INT_MAX,
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: %s is too large", call->name, NAMES[matrix]);
    const bool transposed = operation != CUBLAS_OP_N;
    *argument = (struct argument){
        .name = NAMES[matrix],
        .data = call->matrices[matrix],
        .type = layout.type,
        .operation = (cublasOperation_t)operation,
        .rows = (int)(transposed ? layout.columns : layout.rows),
        .columns = (int)(transposed ? layout.rows : layout.columns),
        .leading = (int)layout.leading,
    };
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe_matrices(const struct call *call,
                                        const struct lt_operation *operation,
                                        struct lt_matmul *matmul)
{
    struct request request = {.call = call->name,
                              .count = 1,
                              .alpha = call->alpha,
                              .beta = call->beta,
                              .compute = operation->compute,
                              .algorithm = CUBLAS_GEMM_DEFAULT};
    struct argument d;
    TRY(read_matrix(call, OPERAND_A, operation->on_a, &request.a));
    TRY(read_matrix(call, OPERAND_B, operation->on_b, &request.b));
    TRY(read_matrix(call, OPERAND_C, CUBLAS_OP_N, &request.c));
    TRY(read_matrix(call, OPERAND_D, CUBLAS_OP_N, &d));
    REQUIRE(request.a.columns == request.b.rows && request.a.rows == d.rows &&
                request.b.columns == d.columns,
            CUBLAS_STATUS_INVALID_VALUE, "%s: the sizes of A, B and D do not fit", call->name);
    REQUIRE(request.c.type == d.type && request.c.rows == d.rows && request.c.columns == d.columns,
            CUBLAS_STATUS_INVALID_VALUE, "%s: C and D differ in type or size", call->name);
    TRY(product_describe(request, CUBLAS_DEFAULT_MATH, &matmul->product));

    struct product into_d;
    request.c = d;
    TRY(product_describe(request, CUBLAS_DEFAULT_MATH, &into_d));
    matmul->d = into_d.c;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe_epilogue(const char *call, const struct lt_operation *operation,
                                        struct lt_matmul *matmul)
{
    const struct lt_epilogue *epilogue = &matmul->epilogue;
    const struct tensor *d = &matmul->d;
    REQUIRE(lt_epilogue_decode(operation->epilogue, &matmul->epilogue), CUBLAS_STATUS_NOT_SUPPORTED,
            "%s: epilogue %u is invalid or not modelled", call, operation->epilogue);
    if (epilogue->bias != LT_NO_BIAS) {
        matmul->bias =
            tensor_flat(operation->bias, d->type, d->sizes[epilogue->bias == LT_SUMS_B ? 2 : 3]);
    }
    if (epilogue->has_auxiliary) {
        const int64_t leading = operation->auxiliary_leading;
        REQUIRE(leading >= d->sizes[3] && leading % AUXILIARY_LEADING_MULTIPLE == 0,
                CUBLAS_STATUS_INVALID_VALUE,
                "%s: the auxiliary matrix cannot have a leading dimension of %lld", call,
                (long long)leading);
        matmul->auxiliary = *d;
        matmul->auxiliary.data = operation->auxiliary;
        matmul->auxiliary.strides[2] = leading;
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe(const struct call *call, struct lt_matmul *matmul)
{
    struct lt_operation operation;
    REQUIRE(handle_find(call->handle, HANDLE_CUBLAS), CUBLAS_STATUS_NOT_INITIALIZED,
            "%s: not a live handle", call->name);
    REQUIRE(lt_read_operation(call->operation, &operation), CUBLAS_STATUS_INVALID_VALUE,
            "%s: the descriptor is not initialised", call->name);
    *matmul = (struct lt_matmul){0};
    TRY(describe_matrices(call, &operation, matmul));
    return describe_epilogue(call->name, &operation, matmul);
}

/* Its last trait is never 0, which sets it apart from cuBLAS's own. */
static struct code code_of(const struct lt_matmul *matmul)
{
    const struct lt_epilogue *epilogue = &matmul->epilogue;
    struct code code = product_code(&matmul->product);
    const int64_t facts[] = {matmul->d.strides[2], epilogue->has_auxiliary, epilogue->activation,
                             epilogue->bias};
    for (size_t i = 0; i < sizeof facts / sizeof *facts; i++) {
        code.traits[EPILOGUE_TRAIT] = code.traits[EPILOGUE_TRAIT] * 4 + facts[i];
    }
    return code;
}

static uint64_t hash_of(struct code code)
{
    const uint64_t prime = 0x100000001b3;
    uint64_t hash = 0;
    for (int i = 0; i < CODE_TRAITS; i++) {
        hash = (hash ^ (uint64_t)code.traits[i]) * prime;
    }
    return hash;
}

/* ---- The heuristic ---- */

static bool is_transposed(const struct tensor *matrix)
{
    return matrix->strides[3] != 1;
}

static bool has_aligned_columns(const struct tensor *matrix)
{
    const int64_t leading = matrix->strides[is_transposed(matrix) ? 3 : 2];
    return leading * number_bytes(matrix->type) % EPILOGUE_LEADING_BYTES == 0;
}

static bool has_algorithm(const struct lt_matmul *matmul)
{
    const struct product *product = &matmul->product;
    const enum lt_bias bias = matmul->epilogue.bias;
    if (bias == LT_NO_BIAS && matmul->epilogue.activation == LT_NO_ACTIVATION) {
        return true;
    }
    return has_aligned_columns(&product->a) && has_aligned_columns(&product->b) &&
           has_aligned_columns(&product->c) && has_aligned_columns(&matmul->d) &&
           (bias != LT_SUMS_A || !is_transposed(&product->a)) &&
           (bias != LT_SUMS_B || is_transposed(&product->b));
}

static uint32_t alignment_of(const void *address)
{
    const uintptr_t bits = (uintptr_t)address | LT_DEFAULT_ALIGNMENT;
    return (uint32_t)(bits & -bits);
}

static cublasLtMatmulHeuristicResult_t result_for(const struct lt_matmul *matmul,
                                                  const struct lt_preference *preference)
{
    struct algorithm algorithm = {hash_of(code_of(matmul)),
                                  .workspace_bytes = preference->workspace_bytes};
    memcpy(algorithm.alignments, preference->alignments, sizeof preference->alignments);
    algorithm.alignments[OPERAND_BIAS] = alignment_of(matmul->bias.data);
    algorithm.alignments[OPERAND_AUXILIARY] = alignment_of(matmul->auxiliary.data);

    cublasLtMatmulHeuristicResult_t result = {.workspaceSize = algorithm.workspace_bytes,
                                              .wavesCount = 1};
    memcpy(&result.algo, &algorithm, sizeof algorithm);
    return result;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    LOCK();
    const float scalar = 1;
    const struct call call = {__func__, lightHandle, operationDesc, {Adesc, Bdesc, Cdesc, Ddesc},
                              {0},      &scalar,     &scalar};
    struct lt_preference wishes;
    REQUIRE(requestedAlgoCount > 0 && heuristicResultsArray && returnAlgoCount &&
                lt_read_preference(preference, &wishes),
            CUBLAS_STATUS_INVALID_VALUE, "%s: it needs a preference, and room for a result",
            __func__);
    struct lt_matmul matmul;
    TRY(describe(&call, &matmul));
    *returnAlgoCount = has_algorithm(&matmul);
    if (*returnAlgoCount == 0) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    heuristicResultsArray[0] = result_for(&matmul, &wishes);
    return CUBLAS_STATUS_SUCCESS;
}

/* ---- The product ---- */

static void check_operands(const struct lt_matmul *matmul, const struct algorithm *algorithm)
{
    const struct product *product = &matmul->product;
    const struct lt_epilogue *epilogue = &matmul->epilogue;
    struct operand operands[] = {
        [OPERAND_A] = operand_of("A", &product->a, false),
        [OPERAND_B] = operand_of("B", &product->b, false),
        [OPERAND_C] = operand_of("C", &product->c, false),
        [OPERAND_D] = operand_of("D", &matmul->d, true),
        [OPERAND_BIAS] = operand_of("the bias", &matmul->bias, epilogue->bias != LT_ADDS_BIAS),
        [OPERAND_AUXILIARY] =
            operand_of("the auxiliary matrix", &matmul->auxiliary, epilogue->activation == LT_GELU),
        [OPERAND_WORKSPACE] = operand_of_workspace("the workspace", product->workspace),
    };
    for (int i = 0; i < OPERAND_WORKSPACE; i++) {
        if (algorithm->alignments[i] > operands[i].alignment) {
            operands[i].alignment = algorithm->alignments[i];
        }
    }
    if (product->c.data == matmul->d.data && product->c.strides[2] == matmul->d.strides[2]) {
        operands[OPERAND_C].bytes = 0; /* it works in place */
    }
    operands_check(product->call, operands, sizeof operands / sizeof *operands);
}

static cublasStatus_t submit(const struct lt_matmul *matmul, cudaStream_t stream)
{
    const struct task task = {
        .run = lt_matmul_run,
        .payload = matmul,
        .payload_bytes = sizeof *matmul,
        .nanoseconds = product_nanoseconds(&matmul->product),
        .computes = true,
        .library = true,
    };
    const bool failed = runtime_status() || loading_for_stream(stream, code_of(matmul)) ||
                        stream_submit(stream, &task);
    return failed ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    LOCK();
    const struct call call = {__func__,     lightHandle, computeDesc, {Adesc, Bdesc, Cdesc, Ddesc},
                              {A, B, C, D}, alpha,       beta};
    struct lt_matmul matmul;
    TRY(describe(&call, &matmul));
    REQUIRE(algo, CUBLAS_STATUS_NOT_SUPPORTED, "%s: a null algorithm is not modelled", __func__);
    struct algorithm algorithm;
    memcpy(&algorithm, algo, sizeof algorithm);
    REQUIRE(algorithm.problem == hash_of(code_of(&matmul)), CUBLAS_STATUS_NOT_SUPPORTED,
            "%s: the algorithm was found for another problem", __func__);
    REQUIRE(workspaceSizeInBytes >= algorithm.workspace_bytes &&
                (uintptr_t)workspace % CUBLAS_WORKSPACE_ALIGNMENT == 0,
            CUBLAS_STATUS_INVALID_VALUE, "%s: the workspace is too small, or is not aligned",
            __func__);
    matmul.product.workspace = (struct workspace){workspace, workspaceSizeInBytes};
    check_operands(&matmul, &algorithm);
    product_claim_workspace(&matmul.product, stream);
    return submit(&matmul, stream);
}
