/* Describes a graph of primitive operations to cuDNN, which fuses those that it has an engine for.
 *
 * Each call adds an operation and returns its result. Arithmetic is fp32. After a failure, which
 * stays in the search, the calls do nothing. */
#ifndef BACKEND_CUDA_FUSED_GRAPH_H
#define BACKEND_CUDA_FUSED_GRAPH_H

#include "backend/cuda/engines.h"

enum {
    FUSED_RANK = 4,
    FUSED_ROW_AXIS = 2, /* the last two axes are those of matrices */
    FUSED_COLUMN_AXIS = 3,
    MAX_FUSED_OPERATIONS = 32,
};

typedef enum {
    TENSOR_VIRTUAL, /* it passes from one operation to another, and is never in memory */
    TENSOR_ON_DEVICE,
    TENSOR_ON_HOST, /* one number */
} TensorHome;

typedef struct {
    cudnnDataType_t type;
    int64_t sizes[FUSED_RANK];
    int64_t strides[FUSED_RANK];
    TensorHome home;
    int id; /* unless it is virtual: below MAX_FUSED_OPERATIONS, and its own in the graph */
} TensorLayout;

typedef struct {
    Descriptor descriptor;
    TensorLayout layout;
} Tensor;

typedef struct {
    EngineSearch *search; /* which owns the descriptors */
    Descriptor operations[MAX_FUSED_OPERATIONS];
    int count;
    int virtual_count;
} FusedGraph;

/* Virtual and dense. */
TensorLayout layout_dense(cudnnDataType_t type, int64_t batch, int64_t heads, int64_t rows,
                          int64_t columns);
TensorLayout layout_transposed(TensorLayout layout);

Tensor fused_input(FusedGraph *graph, TensorLayout layout);

/* Several heads of `left` may share one of `right`. */
Tensor fused_product(FusedGraph *graph, Tensor left, Tensor right, TensorLayout result);
Tensor fused_reduce(FusedGraph *graph, cudnnReduceTensorOp_t how, Tensor source,
                    TensorLayout result);
Tensor fused_transpose(FusedGraph *graph, Tensor source, cudnnDataType_t type);

/* Operands that the mode does not take are left out. The second is broadcast. */
typedef struct {
    cudnnPointwiseMode_t mode;
    Tensor operands[3];
    int64_t axis; /* along which CUDNN_POINTWISE_GEN_INDEX counts */
} Pointwise;

Tensor fused_pointwise(FusedGraph *graph, Pointwise pointwise, TensorLayout result);

/* Makes it the search's graph, so that engines_next() can plan it. */
void fused_finish(FusedGraph *graph);

#endif
