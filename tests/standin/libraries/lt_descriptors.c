/* cuBLASLt's descriptors and their attributes. See lt_descriptors.h. */
#include "lt_descriptors.h"

#include "../runtime/state.h"

#include <cublas_v2.h>
#include <string.h>

enum {
    OPERATION_MARK = 0x4c744f70,
    LAYOUT_MARK = 0x4c744c61,
    PREFERENCE_MARK = 0x4c745072,
};

_Static_assert(sizeof(struct lt_operation) <= sizeof(cublasLtMatmulDescOpaque_t), "it fits");
_Static_assert(sizeof(struct lt_layout) <= sizeof(cublasLtMatrixLayoutOpaque_t), "it fits");
_Static_assert(sizeof(struct lt_preference) <= sizeof(cublasLtMatmulPreferenceOpaque_t), "it fits");

static bool read_marked(const void *descriptor, uint32_t mark, void *contents, size_t bytes)
{
    return descriptor && memcmp(memcpy(contents, descriptor, bytes), &mark, sizeof mark) == 0;
}

bool lt_read_operation(cublasLtMatmulDesc_t descriptor, struct lt_operation *operation)
{
    return read_marked(descriptor, OPERATION_MARK, operation, sizeof *operation);
}

bool lt_read_layout(cublasLtMatrixLayout_t descriptor, struct lt_layout *layout)
{
    return read_marked(descriptor, LAYOUT_MARK, layout, sizeof *layout);
}

bool lt_read_preference(cublasLtMatmulPreference_t descriptor, struct lt_preference *preference)
{
    return read_marked(descriptor, PREFERENCE_MARK, preference, sizeof *preference);
}

#define REQUIRE_ROOM(descriptor, size)                                                             \
    REQUIRE((descriptor) && (size) >= sizeof *(descriptor), CUBLAS_STATUS_ALLOC_FAILED,            \
            "%s: there is no room for the descriptor", __func__)

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType)
{
    LOCK();
    REQUIRE_ROOM(matmulDesc, size);
    REQUIRE(scaleType == CUDA_R_32F, CUBLAS_STATUS_NOT_SUPPORTED,
            "only scalars in fp32 are modelled");
    const struct lt_operation operation = {OPERATION_MARK, computeType, CUBLAS_OP_N, CUBLAS_OP_N,
                                           .epilogue = CUBLASLT_EPILOGUE_DEFAULT};
    memcpy(matmulDesc, &operation, sizeof operation);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld)
{
    LOCK();
    REQUIRE_ROOM(matLayout, size);
    const struct lt_layout layout = {LAYOUT_MARK, type, (int64_t)rows, (int64_t)cols, ld};
    memcpy(matLayout, &layout, sizeof layout);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size)
{
    LOCK();
    REQUIRE_ROOM(pref, size);
    struct lt_preference preference = {PREFERENCE_MARK,
                                       .reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK};
    for (int matrix = 0; matrix < LT_MATRICES; matrix++) {
        preference.alignments[matrix] = LT_DEFAULT_ALIGNMENT;
    }
    memcpy(pref, &preference, sizeof preference);
    return CUBLAS_STATUS_SUCCESS;
}

/* Where an attribute is kept. It has no bytes if it is not modelled. */
struct member {
    size_t offset;
    size_t bytes;
};

#define MEMBER(type, name)                                                                         \
    ((struct member){offsetof(struct type, name), sizeof((struct type){0}.name)})

static struct member operation_member(cublasLtMatmulDescAttributes_t attribute)
{
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return MEMBER(lt_operation, on_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return MEMBER(lt_operation, on_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return MEMBER(lt_operation, epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return MEMBER(lt_operation, bias);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
        return MEMBER(lt_operation, auxiliary);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
        return MEMBER(lt_operation, auxiliary_leading);
    default:
        return (struct member){0};
    }
}

static struct member preference_member(cublasLtMatmulPreferenceAttributes_t attribute)
{
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return MEMBER(lt_preference, workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return MEMBER(lt_preference, reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
        return MEMBER(lt_preference, alignments[0]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
        return MEMBER(lt_preference, alignments[1]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
        return MEMBER(lt_preference, alignments[2]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return MEMBER(lt_preference, alignments[3]);
    default:
        return (struct member){0};
    }
}

static cublasStatus_t set(void *descriptor, struct member member, const void *value, size_t bytes)
{
    REQUIRE(member.bytes > 0, CUBLAS_STATUS_NOT_SUPPORTED,
            "that attribute of cuBLASLt is not modelled");
    REQUIRE(value && bytes == member.bytes, CUBLAS_STATUS_INVALID_VALUE,
            "that attribute of cuBLASLt has %zu bytes, not %zu", member.bytes, bytes);
    memcpy((char *)descriptor + member.offset, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    LOCK();
    REQUIRE(lt_read_operation(matmulDesc, &(struct lt_operation){0}), CUBLAS_STATUS_INVALID_VALUE,
            "%s: the descriptor is not initialised", __func__);
    return set(matmulDesc, operation_member(attr), buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    LOCK();
    REQUIRE(lt_read_preference(pref, &(struct lt_preference){0}), CUBLAS_STATUS_INVALID_VALUE,
            "%s: the descriptor is not initialised", __func__);
    return set(pref, preference_member(attr), buf, sizeInBytes);
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value)
{
    return cublasGetProperty(type, value);
}
