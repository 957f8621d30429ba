/* What cuBLASLt's descriptors hold. Each lies in the caller's opaque struct. */
#ifndef STANDIN_LT_DESCRIPTORS_H
#define STANDIN_LT_DESCRIPTORS_H

#include <cublasLt.h>
#include <stdbool.h>

enum {
    LT_MATRICES = 4, /* A, B, C and D */
    LT_DEFAULT_ALIGNMENT = 256,
};

struct lt_operation {
    uint32_t mark;
    cublasComputeType_t compute;
    int32_t on_a;
    int32_t on_b;
    uint32_t epilogue;
    void *bias;
    void *auxiliary;
    int64_t auxiliary_leading;
};

struct lt_layout {
    uint32_t mark;
    cudaDataType type;
    int64_t rows;
    int64_t columns;
    int64_t leading;
};

struct lt_preference {
    uint32_t mark;
    uint32_t reduction_schemes;
    uint32_t alignments[LT_MATRICES];
    uint64_t workspace_bytes;
};

/* Each is false unless the descriptor was initialised. */
bool lt_read_operation(cublasLtMatmulDesc_t descriptor, struct lt_operation *operation);
bool lt_read_layout(cublasLtMatrixLayout_t descriptor, struct lt_layout *layout);
bool lt_read_preference(cublasLtMatmulPreference_t descriptor, struct lt_preference *preference);

#endif
