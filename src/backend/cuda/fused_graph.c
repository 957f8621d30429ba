#include "backend/cuda/fused_graph.h"

#include "backend/cuda/descriptors.h"

static const cudnnDataType_t arithmetic = CUDNN_DATA_FLOAT;

TensorLayout layout_dense(cudnnDataType_t type, int64_t batch, int64_t heads, int64_t rows,
                          int64_t columns)
{
    return (TensorLayout){type,
                          {batch, heads, rows, columns},
                          {heads * rows * columns, rows * columns, columns, 1},
                          .home = TENSOR_VIRTUAL};
}

TensorLayout layout_transposed(TensorLayout layout)
{
    TensorLayout swapped = layout;
    swapped.sizes[FUSED_ROW_AXIS] = layout.sizes[FUSED_COLUMN_AXIS];
    swapped.sizes[FUSED_COLUMN_AXIS] = layout.sizes[FUSED_ROW_AXIS];
    swapped.strides[FUSED_ROW_AXIS] = layout.strides[FUSED_COLUMN_AXIS];
    swapped.strides[FUSED_COLUMN_AXIS] = layout.strides[FUSED_ROW_AXIS];
    return swapped;
}

Tensor fused_input(FusedGraph *graph, TensorLayout layout)
{
    EngineSearch *search = graph->search;
    bool is_virtual = layout.home == TENSOR_VIRTUAL;
    bool is_on_host = layout.home == TENSOR_ON_HOST;
    int64_t id = is_virtual ? MAX_FUSED_OPERATIONS + graph->virtual_count++ : layout.id;

    Descriptor tensor = create(search, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(search, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &layout.type);
    set(search, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, FUSED_RANK, layout.sizes);
    set(search, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, FUSED_RANK, layout.strides);
    set(search, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
    set(search, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1,
        &(int64_t){PACKET_BYTES});
    set(search, tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual);
    set(search, tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_on_host);
    return (Tensor){finalized(search, tensor), layout};
}

/* Completes an operation by giving it its result. */
static Tensor add_operation(FusedGraph *graph, Descriptor operation,
                            cudnnBackendAttributeName_t name, TensorLayout layout)
{
    Tensor result = fused_input(graph, layout);
    set_descriptor(graph->search, operation, name, result.descriptor);
    graph->operations[graph->count++] = finalized(graph->search, operation);
    return result;
}

Tensor fused_product(FusedGraph *graph, Tensor left, Tensor right, TensorLayout result)
{
    EngineSearch *search = graph->search;
    Descriptor product = create(search, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    set(search, product, CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic);

    Descriptor operation = create(search, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_MATMUL_DESC, finalized(search, product));
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC, left.descriptor);
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC, right.descriptor);
    return add_operation(graph, operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC, result);
}

Tensor fused_reduce(FusedGraph *graph, cudnnReduceTensorOp_t how, Tensor source,
                    TensorLayout result)
{
    EngineSearch *search = graph->search;
    Descriptor reduction = create(search, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    set(search, reduction, CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &arithmetic);
    set(search, reduction, CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1,
        &how);

    Descriptor operation = create(search, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                   finalized(search, reduction));
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, source.descriptor);
    return add_operation(graph, operation, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result);
}

/* A reshape sees the same memory by other strides. */
Tensor fused_transpose(FusedGraph *graph, Tensor source, cudnnDataType_t type)
{
    TensorLayout result = layout_transposed(source.layout);
    result.type = type;
    result.home = TENSOR_VIRTUAL;
    Descriptor operation = create(graph->search, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    set_descriptor(graph->search, operation, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, source.descriptor);
    return add_operation(graph, operation, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result);
}

Tensor fused_pointwise(FusedGraph *graph, Pointwise pointwise, TensorLayout result)
{
    static const cudnnBackendAttributeName_t operand_names[] = {
        CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    EngineSearch *search = graph->search;
    cudnnDataType_t math = result.type == CUDNN_DATA_BOOLEAN ? result.type : arithmetic;
    Descriptor function = create(search, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    set(search, function, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &pointwise.mode);
    set(search, function, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &math);
    if (pointwise.mode == CUDNN_POINTWISE_GEN_INDEX) {
        set(search, function, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, 1, &pointwise.axis);
    }

    Descriptor operation = create(search, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    set_descriptor(search, operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                   finalized(search, function));
    for (int i = 0; i < COUNT_OF(operand_names) && pointwise.operands[i].descriptor; i++) {
        set_descriptor(search, operation, operand_names[i], pointwise.operands[i].descriptor);
    }
    return add_operation(graph, operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
}

void fused_finish(FusedGraph *graph)
{
    EngineSearch *search = graph->search;
    Descriptor whole = create(search, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(search, whole, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &search->gpu->cudnn);
    set(search, whole, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph->count,
        graph->operations);
    search->graph = finalized(search, whole);
}
