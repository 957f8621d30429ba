/* A recurrent layer, or a stack of them, through cuDNN's RNN calls.
 *
 * cuDNN sees the padded sizes. A hidden unit whose weights and biases are all zero reaches no
 * other, and stays finite, so the padding changes nothing. Absent biases are zero too. */
#include "backend/cuda/recurrent.h"

#include "program/arena.h"

/* As far as PyTorch trusts the persistent algorithm. */
enum {
    PERSISTENT_FORWARD_HIDDEN = 192,
    PERSISTENT_BACKWARD_HIDDEN = 128,
};

static bool always_applies(const RecurrentLayer *layer)
{
    (void)layer;
    return true;
}

/* cuDNN has no bf16 kernels for it. */
static bool persistent_applies(const RecurrentLayer *layer)
{
    return layer->key.precision != PRECISION_BF16 &&
           layer->output.stride <=
               (layer->goes_backward ? PERSISTENT_BACKWARD_HIDDEN : PERSISTENT_FORWARD_HIDDEN);
}

static cudnnDataType_t data_type(const RecurrentLayer *layer)
{
    return gpu_cudnn_type(layer->key.precision);
}

static cudnnForwardMode_t forward_mode(const RecurrentLayer *layer)
{
    return layer->goes_backward ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

static bool describe_network(RecurrentLayer *layer, cudnnRNNAlgo_t algorithm, Error *error)
{
    static const cudnnMathType_t arithmetic[] = {
        [PRECISION_FP32] = CUDNN_FMA_MATH,
        [PRECISION_TF32] = CUDNN_DEFAULT_MATH,
        [PRECISION_BF16] = CUDNN_TENSOR_OP_MATH,
        [PRECISION_FP16] = CUDNN_TENSOR_OP_MATH,
    };
    static const cudnnRNNMode_t cells[CELL_KINDS] = {
        [CELL_LSTM] = CUDNN_LSTM,
        [CELL_GRU] = CUDNN_GRU,
        [CELL_TANH] = CUDNN_RNN_TANH,
        [CELL_RELU] = CUDNN_RNN_RELU,
    };
    int hidden = layer->output.stride;
    return CUDNN_CALL(error, cudnnCreateDropoutDescriptor(&layer->descriptors.dropout)) &&
           CUDNN_CALL(error, cudnnSetDropoutDescriptor(layer->descriptors.dropout,
                                                       layer->gpu->cudnn, 0, NULL, 0, 0)) &&
           CUDNN_CALL(error, cudnnCreateRNNDescriptor(&layer->descriptors.network)) &&
           CUDNN_CALL(error,
                      cudnnSetRNNDescriptor_v8(
                          layer->descriptors.network, algorithm, cells[layer->cell],
                          CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                          data_type(layer), CUDNN_DATA_FLOAT, arithmetic[layer->key.precision],
                          layer->input.stride, hidden, hidden, layer->levels,
                          layer->descriptors.dropout, CUDNN_RNN_PADDED_IO_ENABLED));
}

static bool describe_sequences(const RecurrentLayer *layer, cudnnRNNDataDescriptor_t *shape,
                               int width, Error *error)
{
    int steps = layer->steps;
    int *lengths = memory_new((size_t)layer->key.batch, sizeof *lengths);
    for (int sample = 0; sample < layer->key.batch; sample++) {
        lengths[sample] = steps;
    }
    bool described =
        CUDNN_CALL(error, cudnnCreateRNNDataDescriptor(shape)) &&
        CUDNN_CALL(error, cudnnSetRNNDataDescriptor(*shape, data_type(layer),
                                                    CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                                                    steps, layer->key.batch, width, lengths, NULL));
    free(lengths);
    return described;
}

static bool describe_state(RecurrentLayer *layer, Error *error)
{
    int sizes[] = {layer->levels, layer->key.batch, layer->output.stride};
    int strides[] = {layer->key.batch * layer->output.stride, layer->output.stride, 1};
    return CUDNN_CALL(error, cudnnCreateTensorDescriptor(&layer->descriptors.state)) &&
           CUDNN_CALL(error, cudnnSetTensorNdDescriptor(layer->descriptors.state, data_type(layer),
                                                        COUNT_OF(sizes), sizes, strides));
}

static size_t unwanted_gradient_offset(const RecurrentLayer *layer)
{
    return (size_t)round_up((int64_t)layer->forward_workspace_bytes, BUFFER_ALIGNMENT);
}

static bool describe(RecurrentLayer *layer, cudnnRNNAlgo_t algorithm, Error *error)
{
    cudnnHandle_t cudnn = layer->gpu->cudnn;
    if (!describe_network(layer, algorithm, error) ||
        !describe_sequences(layer, &layer->descriptors.input, layer->input.stride, error) ||
        !describe_sequences(layer, &layer->descriptors.output, layer->output.stride, error) ||
        !describe_state(layer, error) ||
        !CUDNN_CALL(error, cudnnGetRNNWeightSpaceSize(cudnn, layer->descriptors.network,
                                                      &layer->weight_bytes)) ||
        !CUDNN_CALL(error, cudnnGetRNNTempSpaceSizes(cudnn, layer->descriptors.network,
                                                     forward_mode(layer), layer->descriptors.input,
                                                     &layer->forward_workspace_bytes,
                                                     &layer->saved_bytes))) {
        return false;
    }
    /* cuDNN writes the input's gradient whether or not anything wants it. */
    layer->backward_workspace_bytes = unwanted_gradient_offset(layer) + (size_t)layer->input.rows *
                                                                            layer->input.stride *
                                                                            layer->element_bytes;
    return true;
}

static bool describe_standard(RecurrentLayer *layer, Error *error)
{
    return describe(layer, CUDNN_RNN_ALGO_STANDARD, error);
}

static bool describe_persistent(RecurrentLayer *layer, Error *error)
{
    return describe(layer, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, error);
}

/* cuDNN numbers a layer's matrices: the input's gates, in PyTorch's order, then the hidden
 * state's. */
static void place_matrix(const RecurrentLayer *layer, int level, int number, size_t matrix_offset,
                         size_t bias_offset, RecurrentPiece *pair)
{
    int gates = cell_gates(layer->cell);
    bool of_input = number < gates;
    Extent from = of_input && level == 0 ? layer->input : layer->output;
    int hidden = layer->output.channels;
    int64_t first_row = (int64_t)(number % gates) * hidden;
    pair[0].operand = of_input ? OPERAND_INPUT_WEIGHT : OPERAND_HIDDEN_WEIGHT;
    pair[1].operand = of_input ? OPERAND_INPUT_BIAS : OPERAND_HIDDEN_BIAS;

    pair[0].packing = (Packing){.copy_offset = matrix_offset,
                                .state_offset = first_row * from.channels,
                                .rows = hidden,
                                .taps = 1,
                                .columns = from.channels,
                                .padded_rows = layer->output.stride,
                                .padded_columns = from.stride};
    pair[1].packing = (Packing){.copy_offset = bias_offset,
                                .state_offset = first_row,
                                .rows = 1,
                                .taps = 1,
                                .columns = hidden,
                                .padded_rows = 1,
                                .padded_columns = layer->output.stride};
    if (!layer->has_bias) {
        pair[1].operand = pair[0].operand;
        pair[1].packing.rows = 0; /* so that it is all padding */
    }
}

/* cuDNN only does arithmetic on the weights' address here, so any of the device's will serve. */
static bool lay_out(const RecurrentLayer *layer, int level, RecurrentPiece *pieces, Error *error)
{
    char *base = layer->gpu->cublas_workspace;
    cudnnTensorDescriptor_t ignored = NULL;
    bool going = CUDNN_CALL(error, cudnnCreateTensorDescriptor(&ignored));
    for (int number = 0; going && number < 2 * cell_gates(layer->cell); number++) {
        void *matrix = base;
        void *bias = base;
        going =
            CUDNN_CALL(error, cudnnGetRNNWeightParams(layer->gpu->cudnn, layer->descriptors.network,
                                                      level, layer->weight_bytes, base, number,
                                                      ignored, &matrix, ignored, &bias));
        place_matrix(layer, level, number, (size_t)((char *)matrix - base),
                     (size_t)((char *)bias - base), &pieces[2 * number]);
    }
    if (ignored) {
        cudnnDestroyTensorDescriptor(ignored);
    }
    return going;
}

static bool forward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    const RecurrentStates *states = &operands->states;
    return CUDNN_CALL(
        error,
        cudnnRNNForward(layer->gpu->cudnn, layer->descriptors.network, forward_mode(layer), NULL,
                        layer->descriptors.input, operands->input, layer->descriptors.output,
                        operands->output, layer->descriptors.state, states->first_hidden, NULL,
                        layer->descriptors.state, states->first_cell, states->final_cell,
                        layer->weight_bytes, operands->weights, layer->forward_workspace_bytes,
                        operands->workspace, layer->saved_bytes,
                        layer->saved_bytes > 0 ? operands->saved : NULL));
}

static bool backward_data(const RecurrentLayer *layer, const RecurrentOperands *operands,
                          Error *error)
{
    const RecurrentStates *states = &operands->states;
    const RecurrentStates *gradients = &operands->state_gradients;
    void *input_gradient = operands->input_gradient
                               ? operands->input_gradient
                               : operands->workspace + unwanted_gradient_offset(layer);
    return CUDNN_CALL(
        error, cudnnRNNBackwardData_v8(
                   layer->gpu->cudnn, layer->descriptors.network, NULL, layer->descriptors.output,
                   operands->output, operands->output_gradient, layer->descriptors.input,
                   input_gradient, layer->descriptors.state, states->first_hidden, NULL,
                   gradients->first_hidden, layer->descriptors.state, states->first_cell,
                   gradients->final_cell, gradients->first_cell, layer->weight_bytes,
                   operands->weights, layer->forward_workspace_bytes, operands->workspace,
                   layer->saved_bytes, operands->saved));
}

/* cuDNN can only add to the gradient. */
static bool backward_weights(const RecurrentLayer *layer, const RecurrentOperands *operands,
                             Error *error)
{
    return CUDA_CALL(error, cudaMemsetAsync(operands->weight_gradients, 0, layer->weight_bytes,
                                            layer->queue.stream)) &&
           CUDNN_CALL(error,
                      cudnnRNNBackwardWeights_v8(
                          layer->gpu->cudnn, layer->descriptors.network, CUDNN_WGRAD_MODE_ADD, NULL,
                          layer->descriptors.input, operands->input, layer->descriptors.state,
                          operands->states.first_hidden, layer->descriptors.output,
                          operands->output, layer->weight_bytes, operands->weight_gradients,
                          layer->forward_workspace_bytes, operands->workspace, layer->saved_bytes,
                          operands->saved));
}

static bool backward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    return backward_data(layer, operands, error) &&
           (!layer->trains || backward_weights(layer, operands, error));
}

void recurrent_forget_descriptors(RecurrentLayer *layer)
{
    if (layer->descriptors.state) {
        cudnnDestroyTensorDescriptor(layer->descriptors.state);
    }
    if (layer->descriptors.output) {
        cudnnDestroyRNNDataDescriptor(layer->descriptors.output);
    }
    if (layer->descriptors.input) {
        cudnnDestroyRNNDataDescriptor(layer->descriptors.input);
    }
    if (layer->descriptors.network) {
        cudnnDestroyRNNDescriptor(layer->descriptors.network);
    }
    if (layer->descriptors.dropout) {
        cudnnDestroyDropoutDescriptor(layer->descriptors.dropout);
    }
    layer->descriptors = (RecurrentDescriptors){0};
}

const RecurrentMethod recurrent_persistent = {
    "cuDNN persistent",  "lstm-persistent", true,     persistent_applies,
    describe_persistent, forward,           backward, lay_out};
const RecurrentMethod recurrent_standard = {
    "cuDNN standard",  "lstm-standard", true,     always_applies,
    describe_standard, forward,         backward, lay_out};
