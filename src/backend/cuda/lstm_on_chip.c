/* A small LSTM as one kernel over time. Whatever does not depend on the step before is a single
 * product over all steps at once. It works on the state's own fp32 weights. */
#include "backend/cuda/recurrent.h"

/* In rows of `hidden` floats, for each sample and step. */
enum {
    SAVED_GATES = 0,
    SAVED_CELLS = LSTM_GATES,
    SAVED_PREVIOUS,
    SAVED_COUNT,
};

static bool applies(const RecurrentLayer *layer)
{
    return layer->cell == CELL_LSTM && layer->has_bias && !layer->has_states &&
           layer->output.channels <= ON_CHIP_MAX_HIDDEN && !layer->queue.narrow;
}

static Extent gates_of(const RecurrentLayer *layer)
{
    int gates = LSTM_GATES * layer->output.channels;
    return (Extent){layer->output.rows, gates, gates};
}

static size_t bytes_of(const RecurrentLayer *layer, int runs)
{
    return (size_t)runs * layer->output.rows * layer->output.channels * sizeof(float);
}

static bool describe(RecurrentLayer *layer, Error *error)
{
    (void)error;
    int64_t widest = larger(layer->input.channels, layer->output.channels);
    layer->weight_bytes =
        (size_t)(gates_of(layer).channels * widest) * sizeof(float); /* the largest */
    layer->saved_bytes = bytes_of(layer, SAVED_COUNT);
    layer->forward_workspace_bytes = 0;
    layer->backward_workspace_bytes =
        bytes_of(layer, LSTM_GATES) + column_scratch_bytes(gates_of(layer), false);
    return true;
}

static Recurrence recurrence_of(const RecurrentLayer *layer, const RecurrentOperands *operands)
{
    return (Recurrence){
        .batch = layer->key.batch,
        .steps = layer->steps,
        .hidden = layer->output.channels,
        .stride = layer->output.stride,
        .hidden_weight = operands->parameters[OPERAND_HIDDEN_WEIGHT],
        .gates = (float *)(operands->saved + bytes_of(layer, SAVED_GATES)),
        .cells = (float *)(operands->saved + bytes_of(layer, SAVED_CELLS)),
        .input_bias = operands->parameters[OPERAND_INPUT_BIAS],
        .hidden_bias = operands->parameters[OPERAND_HIDDEN_BIAS],
        .previous = (float *)(operands->saved + bytes_of(layer, SAVED_PREVIOUS)),
        .output = operands->output,
        .output_gradient = operands->output_gradient,
        .gate_gradients = (float *)operands->workspace,
    };
}

static bool forward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    Recurrence recurrence = recurrence_of(layer, operands);
    Extent gates = gates_of(layer);
    Gemm from_input = {
        .precision = layer->key.precision,
        .rows = gates.rows,
        .columns = gates.channels,
        .depth = layer->input.channels,
        .left = {operands->input, layer->input.stride, false},
        .right = {operands->parameters[OPERAND_INPUT_WEIGHT], layer->input.channels, true},
        .result = recurrence.gates,
        .result_stride = gates.stride,
    };
    return gpu_multiply(layer->gpu, &from_input, error) &&
           CUDA_CALL(error, launch_recurrence_forward(layer->queue, &recurrence));
}

/* The gradient of the weights that multiplied `values`. */
static bool take_weight_gradient(const RecurrentLayer *layer, const RecurrentOperands *operands,
                                 int operand, const void *values, Extent extent, Error *error)
{
    Extent gates = gates_of(layer);
    Gemm gemm = {
        .precision = layer->key.precision,
        .rows = gates.channels,
        .columns = extent.channels,
        .depth = gates.rows,
        .left = {operands->workspace, gates.stride, true},
        .right = {values, extent.stride, false},
        .result = operands->gradients[operand],
        .result_stride = extent.channels,
    };
    return gpu_multiply(layer->gpu, &gemm, error);
}

static bool take_parameter_gradients(const RecurrentLayer *layer, const RecurrentOperands *operands,
                                     const float *previous, Error *error)
{
    Extent unpadded = {layer->output.rows, layer->output.channels, layer->output.channels};
    EpilogueGradient biases = {
        .extent = gates_of(layer),
        .gradient = operands->workspace,
        .bias_gradient = operands->gradients[OPERAND_INPUT_BIAS],
        .twin_gradient = operands->gradients[OPERAND_HIDDEN_BIAS],
        .scratch = {(float *)(operands->workspace + bytes_of(layer, LSTM_GATES)), layer->tickets},
    };
    return take_weight_gradient(layer, operands, OPERAND_INPUT_WEIGHT, operands->input,
                                layer->input, error) &&
           take_weight_gradient(layer, operands, OPERAND_HIDDEN_WEIGHT, previous, unpadded,
                                error) &&
           CUDA_CALL(error, launch_epilogue_gradient(layer->queue, &biases));
}

static bool take_input_gradient(const RecurrentLayer *layer, const RecurrentOperands *operands,
                                Error *error)
{
    Extent input = layer->input;
    size_t bytes = (size_t)input.rows * input.stride * sizeof(float);
    Gemm gemm = {
        .precision = layer->key.precision,
        .rows = input.rows,
        .columns = input.channels,
        .depth = gates_of(layer).channels,
        .left = {operands->workspace, gates_of(layer).stride, false},
        .right = {operands->parameters[OPERAND_INPUT_WEIGHT], input.channels, false},
        .result = operands->input_gradient,
        .result_stride = input.stride,
    };
    /* The product leaves the pad lanes alone. */
    bool cleared = input.channels == input.stride ||
                   CUDA_CALL(error, cudaMemsetAsync(gemm.result, 0, bytes, layer->queue.stream));
    return cleared && gpu_multiply(layer->gpu, &gemm, error);
}

static bool backward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    Recurrence recurrence = recurrence_of(layer, operands);
    return CUDA_CALL(error, launch_recurrence_backward(layer->queue, &recurrence)) &&
           (!layer->trains ||
            take_parameter_gradients(layer, operands, recurrence.previous, error)) &&
           (!operands->input_gradient || take_input_gradient(layer, operands, error));
}

const RecurrentMethod lstm_on_chip = {
    "own kernel, weights on chip", "lstm-on-chip", applies, describe, forward, backward, NULL};
