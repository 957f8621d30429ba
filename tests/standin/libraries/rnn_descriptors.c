/* RNN descriptors, and the calls that answer questions about them. See rnn_descriptors.h. */
#include "rnn_descriptors.h"

#include "rnn_data.h"
#include "weight_space.h"

enum {
    STATE_RANK = 3,
    DROPOUT_STATE_BYTES = 1 << 20,
    MARGIN_BYTES = 4096,
};

cudnnStatus_t network_read(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                           struct network *network)
{
    REQUIRE_HANDLE(handle);
    *network = (struct network){0};
    cudnnRNNMode_t cell;
    cudnnRNNBiasMode_t bias;
    cudnnDirectionMode_t direction;
    cudnnRNNInputMode_t input;
    cudnnDataType_t precision;
    cudnnMathType_t math;
    int32_t inputs;
    int32_t hidden;
    int32_t projection;
    int32_t layers;
    cudnnDropoutDescriptor_t dropout;
    uint32_t flags;
    TRY(cudnnGetRNNDescriptor_v8(descriptor, &network->algorithm, &cell, &bias, &direction, &input,
                                 &network->data_type, &precision, &math, &inputs, &hidden,
                                 &projection, &layers, &dropout, &flags));
    REQUIRE(bias == CUDNN_RNN_DOUBLE_BIAS && direction == CUDNN_UNIDIRECTIONAL &&
                input == CUDNN_LINEAR_INPUT && projection == hidden,
            CUDNN_STATUS_NOT_SUPPORTED,
            "only a one-directional RNN with both biases and no projection is modelled");

    network->shape =
        (struct rnn_shape){.cell = cell, .layers = layers, .inputs = inputs, .hidden = hidden};
    network->tf32 =
        network->data_type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH && state.card.has_tf32;
    network->padded_io = flags & CUDNN_RNN_PADDED_IO_ENABLED;
    return number_type_of(network->data_type, &network->type);
}

cudnnStatus_t network_read_sequences(struct network *network, cudnnRNNDataDescriptor_t descriptor,
                                     int64_t width, struct sequences *sequences)
{
    TRY(rnn_data_read(descriptor, sequences));
    struct rnn_shape *shape = &network->shape;
    if (!network->first_data) {
        network->first_data = descriptor;
        network->layout = sequences->layout;
        shape->steps = sequences->steps;
        shape->batch = sequences->batch;
    }
    REQUIRE(sequences->stored.type == network->type && sequences->width == width &&
                sequences->steps == shape->steps && sequences->batch == shape->batch &&
                sequences->layout == network->layout &&
                rnn_data_same_lengths(descriptor, network->first_data, shape->batch),
            CUDNN_STATUS_BAD_PARAM, "the descriptors of x, y and the RNN do not agree");
    REQUIRE(network->padded_io || sequences->layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
            CUDNN_STATUS_BAD_PARAM, "an unpacked layout needs CUDNN_RNN_PADDED_IO_ENABLED");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t network_read_state(const struct network *network, cudnnTensorDescriptor_t descriptor,
                                 struct tensor *tensor)
{
    const struct rnn_shape *shape = &network->shape;
    *tensor = (struct tensor){
        .type = network->type,
        .sizes = {1, shape->layers, shape->batch, shape->hidden},
        .strides = {0, shape->batch * shape->hidden, shape->hidden, 1},
    };

    cudnnDataType_t type;
    int rank;
    int sizes[CUDNN_DIM_MAX];
    int strides[CUDNN_DIM_MAX];
    TRY(cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &type, &rank, sizes, strides));
    bool matches = type == network->data_type && rank == STATE_RANK;
    for (int axis = 0; matches && axis < STATE_RANK; axis++) {
        matches =
            sizes[axis] == tensor->sizes[axis + 1] && strides[axis] == tensor->strides[axis + 1];
    }
    REQUIRE(matches, CUDNN_STATUS_BAD_PARAM,
            "an RNN's state must be packed [layers, batch, hidden], of its data type");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t read_forward_mode(cudnnForwardMode_t mode, bool *training)
{
    *training = mode == CUDNN_FWD_MODE_TRAINING;
    REQUIRE(*training || mode == CUDNN_FWD_MODE_INFERENCE, CUDNN_STATUS_BAD_PARAM,
            "%d is not a forward mode", mode);
    return CUDNN_STATUS_SUCCESS;
}

size_t network_weight_bytes(const struct network *network)
{
    return weight_space_count(&network->shape) * number_bytes(network->type);
}

/*
 * The sizes are made up. Each algorithm wants a margin of its own, so that sizes asked for one do
 * not always serve another: the standard one wants the most workspace and the least reserve.
 */
size_t network_workspace_bytes(const struct network *network, bool training)
{
    const size_t gates = rnn_gates(&network->shape) * rnn_sequence_size(&network->shape) *
                         number_bytes(network->type);
    const size_t margins = CUDNN_RNN_ALGO_COUNT - network->algorithm + training;
    return margins * MARGIN_BYTES +
           (network->algorithm == CUDNN_RNN_ALGO_STANDARD ? gates : gates / 2);
}

size_t network_reserve_bytes(const struct network *network, bool training)
{
    return training ? rnn_reserve_bytes(&network->shape) + (size_t)network->algorithm * MARGIN_BYTES
                    : 0;
}

cudnnStatus_t cudnnDropoutGetStatesSize(cudnnHandle_t handle, size_t *sizeInBytes)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    REQUIRE(sizeInBytes, CUDNN_STATUS_BAD_PARAM, "%s: the result is null", __func__);
    *sizeInBytes = DROPOUT_STATE_BYTES;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropoutDesc, cudnnHandle_t handle,
                                        float dropout, void *states, size_t stateSizeInBytes,
                                        unsigned long long seed)
{
    (void)seed;
    LOCK();
    REQUIRE_HANDLE(handle);
    REQUIRE(dropoutDesc && (!states || stateSizeInBytes >= DROPOUT_STATE_BYTES),
            CUDNN_STATUS_BAD_PARAM, "%s: no descriptor, or too small a state", __func__);
    REQUIRE(dropout == 0, CUDNN_STATUS_NOT_SUPPORTED,
            "cuDNN's dropout is modelled only at a rate of 0");
    const struct operand operand = operand_of_workspace(
        "the state", (struct workspace){states, states ? stateSizeInBytes : 0});
    operands_check(__func__, &operand, 1);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                         size_t *weightSpaceSize)
{
    LOCK();
    struct network network;
    TRY(network_read(handle, rnnDesc, &network));
    REQUIRE(weightSpaceSize, CUDNN_STATUS_BAD_PARAM, "%s: the result is null", __func__);
    *weightSpaceSize = network_weight_bytes(&network);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                        cudnnForwardMode_t fwdMode, cudnnRNNDataDescriptor_t xDesc,
                                        size_t *workSpaceSize, size_t *reserveSpaceSize)
{
    LOCK();
    struct network network;
    struct sequences x;
    bool training;
    TRY(network_read(handle, rnnDesc, &network));
    TRY(network_read_sequences(&network, xDesc, network.shape.inputs, &x));
    TRY(read_forward_mode(fwdMode, &training));
    if (workSpaceSize) {
        *workSpaceSize = network_workspace_bytes(&network, training);
    }
    if (reserveSpaceSize) {
        *reserveSpaceSize = network_reserve_bytes(&network, training);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t describe_part(const struct network *network, const void *weights,
                                   struct part part, cudnnTensorDescriptor_t descriptor,
                                   void **address)
{
    if (address) {
        *address = (unsigned char *)weights + part.offset * number_bytes(network->type);
    }
    if (!descriptor) {
        return CUDNN_STATUS_SUCCESS;
    }
    const int sizes[] = {1, network->shape.hidden, part.columns};
    const int strides[] = {network->shape.hidden * part.columns, part.columns, 1};
    return cudnnSetTensorNdDescriptor(descriptor, network->data_type, sizeof sizes / sizeof *sizes,
                                      sizes, strides);
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                      int32_t pseudoLayer, size_t weightSpaceSize,
                                      const void *weightSpace, int32_t linLayerID,
                                      cudnnTensorDescriptor_t mDesc, void **mAddr,
                                      cudnnTensorDescriptor_t bDesc, void **bAddr)
{
    LOCK();
    struct network network;
    TRY(network_read(handle, rnnDesc, &network));
    const struct rnn_shape *shape = &network.shape;
    REQUIRE(pseudoLayer >= 0 && pseudoLayer < shape->layers && linLayerID >= 0 &&
                linLayerID < rnn_layer_matrices(shape),
            CUDNN_STATUS_BAD_PARAM, "%s: no matrix %d in layer %d", __func__, linLayerID,
            pseudoLayer);
    REQUIRE(weightSpace && weightSpaceSize >= network_weight_bytes(&network),
            CUDNN_STATUS_BAD_PARAM, "%s: the weight space is null or too small", __func__);

    const struct part matrix =
        weight_space_find(shape, (struct part_name){pseudoLayer, linLayerID, false});
    const struct part bias =
        weight_space_find(shape, (struct part_name){pseudoLayer, linLayerID, true});
    TRY(describe_part(&network, weightSpace, matrix, mDesc, mAddr));
    return describe_part(&network, weightSpace, bias, bDesc, bAddr);
}
