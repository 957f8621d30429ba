/* An LSTM through cuDNN's RNN calls.
 *
 * cuDNN sees the padded sizes. A hidden unit whose weights and biases are all zero puts out zero,
 * so the padding changes nothing. */
#include "backend/cuda/lstm.h"

#include "program/arena.h"

/* As far as PyTorch trusts the persistent algorithm. */
enum {
    PERSISTENT_FORWARD_HIDDEN = 192,
    PERSISTENT_BACKWARD_HIDDEN = 128,
};

static bool always_applies(const Lstm *lstm)
{
    (void)lstm;
    return true;
}

/* cuDNN has no bf16 kernels for it. */
static bool persistent_applies(const Lstm *lstm)
{
    return !lstm->queue.narrow &&
           lstm->output.stride <=
               (lstm->goes_backward ? PERSISTENT_BACKWARD_HIDDEN : PERSISTENT_FORWARD_HIDDEN);
}

static cudnnDataType_t data_type(const Lstm *lstm)
{
    return lstm->queue.narrow ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

static cudnnForwardMode_t forward_mode(const Lstm *lstm)
{
    return lstm->goes_backward ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
}

static bool describe_network(Lstm *lstm, cudnnRNNAlgo_t algorithm, Error *error)
{
    static const cudnnMathType_t arithmetic[] = {
        [PRECISION_FP32] = CUDNN_FMA_MATH,
        [PRECISION_TF32] = CUDNN_DEFAULT_MATH,
        [PRECISION_BF16] = CUDNN_TENSOR_OP_MATH,
    };
    int hidden = lstm->output.stride;
    return CUDNN_CALL(error, cudnnCreateDropoutDescriptor(&lstm->descriptors.dropout)) &&
           CUDNN_CALL(error, cudnnSetDropoutDescriptor(lstm->descriptors.dropout, lstm->gpu->cudnn,
                                                       0, NULL, 0, 0)) &&
           CUDNN_CALL(error, cudnnCreateRNNDescriptor(&lstm->descriptors.network)) &&
           CUDNN_CALL(error, cudnnSetRNNDescriptor_v8(
                                 lstm->descriptors.network, algorithm, CUDNN_LSTM,
                                 CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                                 data_type(lstm), CUDNN_DATA_FLOAT, arithmetic[lstm->key.precision],
                                 lstm->input.stride, hidden, hidden, 1, lstm->descriptors.dropout,
                                 CUDNN_RNN_PADDED_IO_ENABLED));
}

static bool describe_sequences(const Lstm *lstm, cudnnRNNDataDescriptor_t *shape, int width,
                               Error *error)
{
    int steps = lstm->steps;
    int *lengths = memory_new((size_t)lstm->key.batch, sizeof *lengths);
    for (int sample = 0; sample < lstm->key.batch; sample++) {
        lengths[sample] = steps;
    }
    bool described =
        CUDNN_CALL(error, cudnnCreateRNNDataDescriptor(shape)) &&
        CUDNN_CALL(error, cudnnSetRNNDataDescriptor(*shape, data_type(lstm),
                                                    CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                                                    steps, lstm->key.batch, width, lengths, NULL));
    free(lengths);
    return described;
}

static bool describe_state(Lstm *lstm, Error *error)
{
    int sizes[] = {1, lstm->key.batch, lstm->output.stride};
    int strides[] = {lstm->key.batch * lstm->output.stride, lstm->output.stride, 1};
    return CUDNN_CALL(error, cudnnCreateTensorDescriptor(&lstm->descriptors.state)) &&
           CUDNN_CALL(error, cudnnSetTensorNdDescriptor(lstm->descriptors.state, data_type(lstm),
                                                        COUNT_OF(sizes), sizes, strides));
}

static size_t unwanted_gradient_offset(const Lstm *lstm)
{
    return (size_t)round_up((int64_t)lstm->forward_workspace_bytes, BUFFER_ALIGNMENT);
}

static bool describe(Lstm *lstm, cudnnRNNAlgo_t algorithm, Error *error)
{
    if (lstm->queue.narrow && lstm->gpu->device->lacks_bf16_recurrence) {
        return error_input(
            error,
            "an LSTM in bf16 needs cuDNN 9.13 or later; use --precision tf32, or update cuDNN");
    }
    cudnnHandle_t cudnn = lstm->gpu->cudnn;
    if (!describe_network(lstm, algorithm, error) ||
        !describe_sequences(lstm, &lstm->descriptors.input, lstm->input.stride, error) ||
        !describe_sequences(lstm, &lstm->descriptors.output, lstm->output.stride, error) ||
        !describe_state(lstm, error) ||
        !CUDNN_CALL(error, cudnnGetRNNWeightSpaceSize(cudnn, lstm->descriptors.network,
                                                      &lstm->weight_bytes)) ||
        !CUDNN_CALL(error, cudnnGetRNNTempSpaceSizes(cudnn, lstm->descriptors.network,
                                                     forward_mode(lstm), lstm->descriptors.input,
                                                     &lstm->forward_workspace_bytes,
                                                     &lstm->saved_bytes))) {
        return false;
    }
    /* cuDNN writes the input's gradient whether or not anything wants it. */
    lstm->backward_workspace_bytes = unwanted_gradient_offset(lstm) + (size_t)lstm->input.rows *
                                                                          lstm->input.stride *
                                                                          lstm->element_bytes;
    return true;
}

static bool describe_standard(Lstm *lstm, Error *error)
{
    return describe(lstm, CUDNN_RNN_ALGO_STANDARD, error);
}

static bool describe_persistent(Lstm *lstm, Error *error)
{
    return describe(lstm, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, error);
}

/* cuDNN numbers a layer's matrices: the input's four gates, then the hidden state's. */
static void place_matrix(const Lstm *lstm, int number, size_t matrix_offset, size_t bias_offset,
                         LstmPiece *pair)
{
    bool of_input = number < LSTM_GATES;
    Extent from = of_input ? lstm->input : lstm->output;
    int hidden = lstm->output.channels;
    int64_t first_row = (int64_t)(number % LSTM_GATES) * hidden;
    pair[0].operand = of_input ? OPERAND_INPUT_WEIGHT : OPERAND_HIDDEN_WEIGHT;
    pair[1].operand = of_input ? OPERAND_INPUT_BIAS : OPERAND_HIDDEN_BIAS;

    pair[0].packing = (Packing){.copy_offset = matrix_offset,
                                .state_offset = (int)(first_row * from.channels),
                                .rows = hidden,
                                .taps = 1,
                                .columns = from.channels,
                                .padded_rows = lstm->output.stride,
                                .padded_columns = from.stride};
    pair[1].packing = (Packing){.copy_offset = bias_offset,
                                .state_offset = (int)first_row,
                                .rows = 1,
                                .taps = 1,
                                .columns = hidden,
                                .padded_rows = 1,
                                .padded_columns = lstm->output.stride};
}

/* cuDNN only does arithmetic on the weights' address here, so any of the device's will serve. */
static bool lay_out(const Lstm *lstm, LstmPiece *pieces, Error *error)
{
    char *base = lstm->gpu->cublas_workspace;
    cudnnTensorDescriptor_t ignored = NULL;
    bool going = CUDNN_CALL(error, cudnnCreateTensorDescriptor(&ignored));
    for (int number = 0; going && number < LSTM_MATRICES; number++) {
        void *matrix = base;
        void *bias = base;
        going =
            CUDNN_CALL(error, cudnnGetRNNWeightParams(lstm->gpu->cudnn, lstm->descriptors.network,
                                                      0, lstm->weight_bytes, base, number, ignored,
                                                      &matrix, ignored, &bias));
        place_matrix(lstm, number, (size_t)((char *)matrix - base), (size_t)((char *)bias - base),
                     &pieces[2 * number]);
    }
    if (ignored) {
        cudnnDestroyTensorDescriptor(ignored);
    }
    return going;
}

static bool forward(const Lstm *lstm, const LstmOperands *operands, Error *error)
{
    return CUDNN_CALL(
        error,
        cudnnRNNForward(lstm->gpu->cudnn, lstm->descriptors.network, forward_mode(lstm), NULL,
                        lstm->descriptors.input, operands->input, lstm->descriptors.output,
                        operands->output, lstm->descriptors.state, NULL, NULL,
                        lstm->descriptors.state, NULL, NULL, lstm->weight_bytes, operands->weights,
                        lstm->forward_workspace_bytes, operands->workspace, lstm->saved_bytes,
                        lstm->saved_bytes > 0 ? operands->saved : NULL));
}

static bool backward_data(const Lstm *lstm, const LstmOperands *operands, Error *error)
{
    void *input_gradient = operands->input_gradient
                               ? operands->input_gradient
                               : operands->workspace + unwanted_gradient_offset(lstm);
    return CUDNN_CALL(error,
                      cudnnRNNBackwardData_v8(
                          lstm->gpu->cudnn, lstm->descriptors.network, NULL,
                          lstm->descriptors.output, operands->output, operands->output_gradient,
                          lstm->descriptors.input, input_gradient, lstm->descriptors.state, NULL,
                          NULL, NULL, lstm->descriptors.state, NULL, NULL, NULL, lstm->weight_bytes,
                          operands->weights, lstm->forward_workspace_bytes, operands->workspace,
                          lstm->saved_bytes, operands->saved));
}

/* cuDNN can only add to the gradient. */
static bool backward_weights(const Lstm *lstm, const LstmOperands *operands, Error *error)
{
    return CUDA_CALL(error, cudaMemsetAsync(operands->weight_gradients, 0, lstm->weight_bytes,
                                            lstm->queue.stream)) &&
           CUDNN_CALL(error,
                      cudnnRNNBackwardWeights_v8(
                          lstm->gpu->cudnn, lstm->descriptors.network, CUDNN_WGRAD_MODE_ADD, NULL,
                          lstm->descriptors.input, operands->input, lstm->descriptors.state, NULL,
                          lstm->descriptors.output, operands->output, lstm->weight_bytes,
                          operands->weight_gradients, lstm->forward_workspace_bytes,
                          operands->workspace, lstm->saved_bytes, operands->saved));
}

static bool backward(const Lstm *lstm, const LstmOperands *operands, Error *error)
{
    return backward_data(lstm, operands, error) &&
           (!lstm->trains || backward_weights(lstm, operands, error));
}

void lstm_forget_descriptors(Lstm *lstm)
{
    if (lstm->descriptors.state) {
        cudnnDestroyTensorDescriptor(lstm->descriptors.state);
    }
    if (lstm->descriptors.output) {
        cudnnDestroyRNNDataDescriptor(lstm->descriptors.output);
    }
    if (lstm->descriptors.input) {
        cudnnDestroyRNNDataDescriptor(lstm->descriptors.input);
    }
    if (lstm->descriptors.network) {
        cudnnDestroyRNNDescriptor(lstm->descriptors.network);
    }
    if (lstm->descriptors.dropout) {
        cudnnDestroyDropoutDescriptor(lstm->descriptors.dropout);
    }
    lstm->descriptors = (LstmDescriptors){0};
}

const LstmMethod lstm_persistent = {"cuDNN persistent",
                                    "lstm-persistent",
                                    persistent_applies,
                                    describe_persistent,
                                    forward,
                                    backward,
                                    lay_out};
const LstmMethod lstm_standard = {
    "cuDNN standard", "lstm-standard", always_applies, describe_standard,
    forward,          backward,        lay_out};
