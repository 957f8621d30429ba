/* A small LSTM as one kernel over time. Whatever does not depend on the step before is a single
 * product over all steps at once: cuBLAS's where that is large, and otherwise our own, which needs
 * fewer launches. It works on the state's own fp32 weights in every precision. */
#include "backend/cuda/recurrent.h"

#include "cuda/lstm.h"

/* Beyond these, cuBLAS's speed is taken to be worth its launches. */
enum {
    LIGHT_INPUTS = 64,
    LIGHT_MULTIPLY_ADDS = 1 << 25,
};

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
           layer->output.channels <= ON_CHIP_MAX_HIDDEN &&
           (layer->element_bytes == sizeof(float) ||
            layer->input.channels <= LSTM_PRODUCTS_MAX_INPUTS);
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

/* cuBLAS cannot multiply a narrow matrix by one in fp32. */
static bool takes_own_gradients(const RecurrentLayer *layer)
{
    Extent gates = gates_of(layer);
    int64_t multiply_adds =
        (int64_t)gates.rows * gates.channels * (layer->input.channels + layer->output.channels);
    return layer->queue.narrow ||
           (layer->input.channels <= LIGHT_INPUTS && multiply_adds <= LIGHT_MULTIPLY_ADDS);
}

static bool describe(RecurrentLayer *layer, Error *error)
{
    (void)error;
    int64_t widest = larger(layer->input.channels, layer->output.channels);
    layer->weight_bytes =
        (size_t)(gates_of(layer).channels * widest) * sizeof(float); /* the largest */
    layer->saved_bytes = bytes_of(layer, SAVED_COUNT);
    layer->forward_workspace_bytes = 0;
    size_t scratch_bytes = takes_own_gradients(layer)
                               ? lstm_gradient_scratch_bytes(layer->input, layer->output.channels)
                               : column_scratch_bytes(gates_of(layer), false);
    layer->backward_workspace_bytes = bytes_of(layer, LSTM_GATES) + scratch_bytes;
    return true;
}

static Recurrence recurrence_of(const RecurrentLayer *layer, const RecurrentOperands *operands)
{
    return (Recurrence){
        .batch = layer->key.batch,
        .steps = layer->steps,
        .hidden = layer->output.channels,
        .stride = layer->output.stride,
        .inputs = layer->input.channels,
        .input_stride = layer->input.stride,
        .narrow = layer->queue.narrow,
        .input = operands->input,
        .input_weight = operands->parameters[OPERAND_INPUT_WEIGHT],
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

static bool multiply_inputs(const RecurrentLayer *layer, const Recurrence *recurrence, Error *error)
{
    if (layer->queue.narrow) {
        return CUDA_CALL(error, launch_lstm_input_products(layer->queue, recurrence));
    }
    Extent gates = gates_of(layer);
    Gemm from_input = {
        .precision = layer->key.precision,
        .rows = gates.rows,
        .columns = gates.channels,
        .depth = layer->input.channels,
        .left = {recurrence->input, layer->input.stride, false},
        .right = {recurrence->input_weight, layer->input.channels, true},
        .result = recurrence->gates,
        .result_stride = gates.stride,
    };
    return gpu_multiply(layer->gpu, &from_input, error);
}

static bool forward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    Recurrence recurrence = recurrence_of(layer, operands);
    return (recurrence.inputs <= ON_CHIP_MAX_INPUTS ||
            multiply_inputs(layer, &recurrence, error)) &&
           CUDA_CALL(error, launch_recurrence_forward(layer->queue, &recurrence));
}

static ColumnScratch scratch_of(const RecurrentLayer *layer, const RecurrentOperands *operands)
{
    return (ColumnScratch){(float *)(operands->workspace + bytes_of(layer, LSTM_GATES)),
                           layer->tickets};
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
        .scratch = scratch_of(layer, operands),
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

static bool take_own_gradients(const RecurrentLayer *layer, const RecurrentOperands *operands,
                               const Recurrence *recurrence, Error *error)
{
    LstmGradients gradients = {
        .input = operands->input_gradient,
        .input_weight = layer->trains ? operands->gradients[OPERAND_INPUT_WEIGHT] : NULL,
        .hidden_weight = operands->gradients[OPERAND_HIDDEN_WEIGHT],
        .input_bias = operands->gradients[OPERAND_INPUT_BIAS],
        .hidden_bias = operands->gradients[OPERAND_HIDDEN_BIAS],
        .scratch = scratch_of(layer, operands),
    };
    return (!gradients.input && !gradients.input_weight) ||
           CUDA_CALL(error, launch_lstm_gradients(layer->queue, recurrence, &gradients));
}

static bool backward(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error)
{
    Recurrence recurrence = recurrence_of(layer, operands);
    if (!CUDA_CALL(error, launch_recurrence_backward(layer->queue, &recurrence))) {
        return false;
    }
    if (takes_own_gradients(layer)) {
        return take_own_gradients(layer, operands, &recurrence, error);
    }
    return (!layer->trains ||
            take_parameter_gradients(layer, operands, recurrence.previous, error)) &&
           (!operands->input_gradient || take_input_gradient(layer, operands, error));
}

const RecurrentMethod lstm_on_chip = {"own kernel, weights on chip",
                                      "lstm-on-chip",
                                      false,
                                      applies,
                                      describe,
                                      forward,
                                      backward,
                                      NULL};
