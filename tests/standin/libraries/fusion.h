/* Graphs of several operations: remembering them, and running them one operation at a time by the
 * manual's definitions. Which graphs can be fused is for the real library to say. */
#ifndef STANDIN_FUSION_H
#define STANDIN_FUSION_H

#include "arithmetic.h"

#include <cudnn.h>

enum {
    FUSION_INPUTS = 3,
    MAX_FUSED_OPERATIONS = 40,
    MAX_PACK_ENTRIES = 24,
};

struct described_tensor {
    cudnnDataType_t type;
    int64_t sizes[TENSOR_RANK]; /* in cuDNN's order: N, C, H, W */
    int64_t strides[TENSOR_RANK];
    int64_t unique_id;
    int64_t alignment;
    bool is_virtual;
    bool is_by_value;
};

/* A matmul, pointwise, reduction or reshape operation. An absent input has no sizes. */
struct operation {
    cudnnBackendDescriptorType_t type;
    cudnnPointwiseMode_t mode;
    int64_t axis;
    cudnnReduceTensorOp_t reduction;
    struct described_tensor inputs[FUSION_INPUTS];
    struct described_tensor output;
};

/* Its operations are in an order in which they can run. */
struct fusion {
    int count;
    struct operation operations[MAX_FUSED_OPERATIONS];
    const struct fusion *next;
};

/* Where a tensor that is not virtual lies. One passed by value was read when the call was made. */
struct binding {
    int64_t unique_id;
    struct tensor tensor;
    float value;
    bool is_by_value;
    bool is_written;
};

struct bindings {
    int count;
    struct binding entries[MAX_PACK_ENTRIES];
};

bool operation_is_modelled(const struct operation *operation);

/* Lasts as long as the process, since any descriptor may come to refer to it. */
const struct fusion *fusion_keep(const struct fusion *fusion);

/* Null if there is none. */
const struct binding *bindings_find(const struct bindings *bindings, int64_t unique_id);

/* Whether a product's fp32 sums lie in memory, where blocks add to them in no fixed order. The
 * engine's notes do not say so. */
bool fusion_accumulates(const struct fusion *fusion);

double fusion_multiply_adds(const struct fusion *fusion);
void fusion_compute(const struct fusion *fusion, const struct bindings *bindings);

#endif
