/* Remembers the attributes that a graph's arithmetic depends on. See descriptor.h. */
#include "descriptor.h"

#include "../runtime/handles.h"
#include "../runtime/state.h"

#include <string.h>

struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *elements;
};

/* All the arrays kept have elements of eight bytes. */
static cudnnStatus_t keep_array(void *kept, int64_t expected_count, struct attribute attribute)
{
    REQUIRE(attribute.count == expected_count, CUDNN_STATUS_NOT_SUPPORTED,
            "attribute %d has %ld elements, but only a lone 2-D convolution is modelled",
            attribute.name, attribute.count);
    memcpy(kept, attribute.elements, attribute.count * sizeof(int64_t));
    return CUDNN_STATUS_SUCCESS;
}

static const struct descriptor *named_by(struct attribute attribute)
{
    const cudnnBackendDescriptor_t *handles = attribute.elements;
    const struct descriptor *named = handle_find(handles[0], HANDLE_DESCRIPTOR);
    if (!named) {
        violation("attribute %d was set to a descriptor that is not alive", attribute.name);
    }
    return named;
}

static float scalar_of(struct attribute attribute)
{
    return attribute.type == CUDNN_TYPE_DOUBLE ? *(const double *)attribute.elements
                                               : *(const float *)attribute.elements;
}

static cudnnStatus_t note_tensor(struct described_tensor *tensor, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE:
        tensor->type = *(const cudnnDataType_t *)attribute.elements;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        return keep_array(tensor->sizes, TENSOR_RANK, attribute);
    case CUDNN_ATTR_TENSOR_STRIDES:
        return keep_array(tensor->strides, TENSOR_RANK, attribute);
    case CUDNN_ATTR_TENSOR_UNIQUE_ID:
        return keep_array(&tensor->unique_id, 1, attribute);
    case CUDNN_ATTR_TENSOR_IS_VIRTUAL:
        tensor->is_virtual = *(const bool *)attribute.elements;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_TENSOR_IS_BY_VALUE:
        tensor->is_by_value = *(const bool *)attribute.elements;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT:
        return keep_array(&tensor->alignment, 1, attribute);
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

static cudnnStatus_t note_window(struct window *window, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE:
        window->flipped = *(const cudnnConvolutionMode_t *)attribute.elements == CUDNN_CONVOLUTION;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS:
        return keep_array(window->padding, SPATIAL_RANK, attribute);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES:
        return keep_array(window->stride, SPATIAL_RANK, attribute);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS:
        return keep_array(window->dilation, SPATIAL_RANK, attribute);
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

static void note_operation(struct problem *problem, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA:
        problem->alpha = scalar_of(attribute);
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA:
        problem->beta = scalar_of(attribute);
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
        problem->window = named_by(attribute)->problem.window;
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X:
        problem->tensors[ROLE_X] = named_by(attribute)->tensor;
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
        problem->tensors[ROLE_W] = named_by(attribute)->tensor;
        break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
        problem->tensors[ROLE_Y] = named_by(attribute)->tensor;
        break;
    default:
        break;
    }
}

static void note_primitive(struct operation *operation, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_POINTWISE_MODE:
        operation->mode = *(const cudnnPointwiseMode_t *)attribute.elements;
        break;
    case CUDNN_ATTR_POINTWISE_AXIS:
        operation->axis = *(const int64_t *)attribute.elements;
        break;
    case CUDNN_ATTR_REDUCTION_OPERATOR:
        operation->reduction = *(const cudnnReduceTensorOp_t *)attribute.elements;
        break;
    case CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR:
        operation->mode = named_by(attribute)->operation.mode;
        operation->axis = named_by(attribute)->operation.axis;
        break;
    case CUDNN_ATTR_OPERATION_REDUCTION_DESC:
        operation->reduction = named_by(attribute)->operation.reduction;
        break;
    case CUDNN_ATTR_OPERATION_MATMUL_ADESC:
    case CUDNN_ATTR_OPERATION_POINTWISE_XDESC:
    case CUDNN_ATTR_OPERATION_REDUCTION_XDESC:
    case CUDNN_ATTR_OPERATION_RESHAPE_XDESC:
        operation->inputs[0] = named_by(attribute)->tensor;
        break;
    case CUDNN_ATTR_OPERATION_MATMUL_BDESC:
    case CUDNN_ATTR_OPERATION_POINTWISE_BDESC:
        operation->inputs[1] = named_by(attribute)->tensor;
        break;
    case CUDNN_ATTR_OPERATION_POINTWISE_TDESC:
        operation->inputs[2] = named_by(attribute)->tensor;
        break;
    case CUDNN_ATTR_OPERATION_MATMUL_CDESC:
    case CUDNN_ATTR_OPERATION_POINTWISE_YDESC:
    case CUDNN_ATTR_OPERATION_REDUCTION_YDESC:
    case CUDNN_ATTR_OPERATION_RESHAPE_YDESC:
        operation->output = named_by(attribute)->tensor;
        break;
    default:
        break;
    }
}

static cudnnStatus_t note_fusion(struct problem *problem, struct attribute attribute)
{
    REQUIRE(attribute.count <= MAX_FUSED_OPERATIONS, CUDNN_STATUS_NOT_SUPPORTED,
            "graphs of %ld operations are not modelled", attribute.count);
    const cudnnBackendDescriptor_t *handles = attribute.elements;
    struct fusion fusion = {.count = (int)attribute.count};
    for (int index = 0; index < fusion.count; index++) {
        attribute.elements = handles + index;
        fusion.operations[index] = named_by(attribute)->operation;
        fusion.operations[index].type = named_by(attribute)->type;
        REQUIRE(operation_is_modelled(&fusion.operations[index]), CUDNN_STATUS_NOT_SUPPORTED,
                "operation %d of this fused graph is not modelled", index);
    }
    problem->fusion = fusion_keep(&fusion);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t note_planning(struct descriptor *descriptor, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINE_OPERATION_GRAPH:
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        if (attribute.count > 1) {
            return note_fusion(&descriptor->problem, attribute);
        }
        descriptor->problem = named_by(attribute)->problem;
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        descriptor->problem = named_by(attribute)->problem;
        return planner_read_engine(*(const cudnnBackendDescriptor_t *)attribute.elements,
                                   &descriptor->engine);
    case CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION:
        note_refusal("plans read from JSON are not modelled");
        return CUDNN_STATUS_NOT_SUPPORTED;
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

static cudnnStatus_t keep_list(void *kept, int64_t *count, struct attribute attribute)
{
    REQUIRE(attribute.count <= MAX_PACK_ENTRIES, CUDNN_STATUS_NOT_SUPPORTED,
            "variant packs of %ld tensors are not modelled", attribute.count);
    *count = attribute.count;
    return keep_array(kept, attribute.count, attribute);
}

static cudnnStatus_t note_pack(struct variant_pack *pack, struct attribute attribute)
{
    switch (attribute.name) {
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
        return keep_list(pack->unique_ids, &pack->id_count, attribute);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
        return keep_list(pack->pointers, &pack->pointer_count, attribute);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE:
        return keep_array(&pack->workspace, 1, attribute);
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

cudnnStatus_t descriptor_note(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                              cudnnBackendAttributeType_t type, int64_t count, const void *elements)
{
    /* No name belongs to two types of descriptor, so at most one of these acts. */
    const struct attribute attribute = {name, type, count, elements};
    note_operation(&descriptor->problem, attribute);
    note_primitive(&descriptor->operation, attribute);
    TRY(note_tensor(&descriptor->tensor, attribute));
    TRY(note_window(&descriptor->problem.window, attribute));
    TRY(note_planning(descriptor, attribute));
    return note_pack(&descriptor->pack, attribute);
}
