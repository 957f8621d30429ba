#include "backend/cuda/cublas_lt.h"

/* cuBLASLt reads a row-major matrix as its transpose, so its A is the right factor. These hold
 * nothing that needs to be freed. */
typedef struct {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a;
    cublasLtMatrixLayoutOpaque_t b;
    cublasLtMatrixLayoutOpaque_t result;
} Description;

#define SET(error, operation, name, value)                                                         \
    CUBLAS_CALL(error, cublasLtMatmulDescSetAttribute(operation, name, &(value), sizeof(value)))
#define PREFER(preference, name, value)                                                            \
    (cublasLtMatmulPreferenceSetAttribute(preference, name, &(value), sizeof(value)) ==            \
     CUBLAS_STATUS_SUCCESS)

/* NVIDIA's manual allows the cast. */
static cublasLtHandle_t handle_of(const Gpu *gpu)
{
    return (cublasLtHandle_t)gpu->cublas;
}

/* Of a row-major matrix that has so many rows and columns once any transposition is done. */
static bool lay_out(cublasLtMatrixLayout_t layout, cudaDataType_t type, Matrix matrix, int rows,
                    int columns, Error *error)
{
    uint64_t length = (uint64_t)(matrix.transposed ? rows : columns);
    uint64_t lines = (uint64_t)(matrix.transposed ? columns : rows);
    return CUBLAS_CALL(error, cublasLtMatrixLayoutInit(layout, type, length, lines, matrix.stride));
}

static bool describe_operation(cublasLtMatmulDesc_t operation, const LtProduct *product,
                               Error *error)
{
    const Gemm *gemm = &product->gemm;
    int32_t on_a = (int32_t)gpu_operation_on(gemm->right);
    int32_t on_b = (int32_t)gpu_operation_on(gemm->left);
    uint32_t epilogue = product->epilogue;
    int64_t stride = gemm->result_stride;
    return CUBLAS_CALL(error,
                       cublasLtMatmulDescInit(operation, gpu_compute_type(gemm), CUDA_R_32F)) &&
           SET(error, operation, CUBLASLT_MATMUL_DESC_TRANSA, on_a) &&
           SET(error, operation, CUBLASLT_MATMUL_DESC_TRANSB, on_b) &&
           SET(error, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue) &&
           (!product->bias ||
            SET(error, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product->bias)) &&
           (!product->gelu_input ||
            (SET(error, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
                 product->gelu_input) &&
             SET(error, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, stride)));
}

static bool describe(Description *description, const LtProduct *product, Error *error)
{
    const Gemm *gemm = &product->gemm;
    cudaDataType_t type = gpu_cuda_type(gemm->precision);
    return describe_operation(&description->operation, product, error) &&
           lay_out(&description->a, type, gemm->right, gemm->depth, gemm->columns, error) &&
           lay_out(&description->b, type, gemm->left, gemm->rows, gemm->depth, error) &&
           lay_out(&description->result, gemm->result_is_fp32 ? CUDA_R_32F : type,
                   (Matrix){.stride = gemm->result_stride}, gemm->rows, gemm->columns, error);
}

/* The parts of a divided sum are to be added in fp32, in a step of their own. */
static bool state_preferences(cublasLtMatmulPreference_t preference)
{
    uint64_t workspace_bytes = CUBLAS_WORKSPACE_BYTES;
    uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    uint32_t alignment = PACKET_BYTES;
    return cublasLtMatmulPreferenceInit(preference) == CUBLAS_STATUS_SUCCESS &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes) &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes) &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment) &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment) &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment) &&
           PREFER(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment);
}

/* The heuristic takes the alignment of the epilogue's operands from their addresses. */
static LtProduct with_least_alignment(const Gpu *gpu, LtProduct product)
{
    void *address = (char *)gpu->cublas_workspace + PACKET_BYTES;
    cublasLtEpilogue_t epilogue = product.epilogue;
    bool has_gelu_input = epilogue == CUBLASLT_EPILOGUE_GELU_AUX ||
                          epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS ||
                          epilogue == CUBLASLT_EPILOGUE_DGELU;
    product.bias = epilogue & (CUBLASLT_EPILOGUE_BIAS | CUBLASLT_EPILOGUE_BGRADB) ? address : NULL;
    product.gelu_input = has_gelu_input ? address : NULL;
    return product;
}

bool lt_choose(const Gpu *gpu, const LtProduct *product, cublasLtMatmulAlgo_t *algorithm)
{
    LtProduct outline = with_least_alignment(gpu, *product);
    Error ignored;
    Description of;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    bool answered = describe(&of, &outline, &ignored) && state_preferences(&preference) &&
                    cublasLtMatmulAlgoGetHeuristic(handle_of(gpu), &of.operation, &of.a, &of.b,
                                                   &of.result, &of.result, &preference, 1, &best,
                                                   &count) == CUBLAS_STATUS_SUCCESS;
    *algorithm = best.algo;
    return answered && count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
}

bool lt_multiply(const Gpu *gpu, const LtProduct *product, const cublasLtMatmulAlgo_t *algorithm,
                 Error *error)
{
    const Gemm *gemm = &product->gemm;
    const float one = 1;
    const float added = product->addend ? 1 : 0;
    const void *addend = product->addend ? product->addend : gemm->result;
    Description of;
    return describe(&of, product, error) &&
           CUBLAS_CALL(error,
                       cublasLtMatmul(handle_of(gpu), &of.operation, &one, gemm->right.data, &of.a,
                                      gemm->left.data, &of.b, &added, addend, &of.result,
                                      gemm->result, &of.result, algorithm, gpu->cublas_workspace,
                                      CUBLAS_WORKSPACE_BYTES, gpu->stream));
}
