/* An RNN's two backward passes. See rnn_passes.h. */
#include "rnn_cells.h"

#include "../runtime/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void check_unchanged(const char *name, uint64_t digest, const float *values, int64_t count)
{
    if (digest_of(values, count * sizeof *values) != digest) {
        violation("an RNN's backward pass was given another %s than its forward pass", name);
    }
}

static void check_output(const struct rnn_call *call, const float *outputs)
{
    const struct rnn_shape *shape = &call->shape;
    float *y = sequences_load(&call->y, call->lengths);
    for (int64_t index = 0; index < rnn_sequence_size(shape); index++) {
        const int64_t row = index / shape->hidden;
        const bool padding = row / shape->batch >= call->lengths[row % shape->batch];
        if (!padding && y[index] != outputs[index] && !isnan(outputs[index])) {
            violation("an RNN's backward pass was given a y that is not its forward output");
        }
    }
    free(y);
}

static struct reserve *resume(const struct rnn_call *call, enum stage expected, const char *rule)
{
    check_device_lengths(call);
    struct reserve *reserve = call->reserve.start;
    const uint64_t lengths = digest_of(call->lengths, call->shape.batch * sizeof *call->lengths);
    if (reserve->stage != expected || reserve->algorithm != call->algorithm ||
        reserve->digests.lengths != lengths ||
        memcmp(&reserve->shape, &call->shape, sizeof call->shape) != 0) {
        violation("%s, with the same algorithm and sizes and the reserve space untouched", rule);
    }
    if (state.controls.skip) {
        return reserve;
    }
    check_output(call, layer_of(reserve, call->shape.layers - 1).outputs);
    float *h = state_load(&call->hx);
    check_unchanged("hx", reserve->digests.hx, h, tensor_count(&call->hx));
    free(h);
    return reserve;
}

/* The gradients that flow back through one layer's steps. */
struct flow {
    const float *initial_h;
    const float *initial_cells;
    const float *outputs; /* of every step */
    float *h;
    float *c;
};

/*
 * Replaces one step's gates by their gradients, and moves both flows back a step, but for the
 * recurrent product. Past the end of a sequence the gates get no gradient, and the flows pass
 * through.
 */
static void backward_cells(const struct rnn_call *call, struct layer layer, int64_t step,
                           struct flow flow)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t size = rnn_state_size(shape);
    const float *h = step > 0 ? layer.outputs + (step - 1) * size : flow.initial_h;
    const float *c = step > 0 ? layer.cells + (step - 1) * size : flow.initial_cells;

    for (int64_t index = 0; index < size; index++) {
        const struct unit unit = unit_of(shape, layer, step, index);
        if (step >= call->lengths[index / shape->hidden]) {
            for (int64_t gate = 0; gate < rnn_gates(shape); gate++) {
                unit.gates[gate * unit.stride] = unit.recurrent[gate * unit.stride] = 0;
            }
            continue;
        }
        const struct unit_state later = {flow.h[index] + flow.outputs[step * size + index],
                                         flow.c[index]};
        const struct unit_state earlier =
            cell_backward(shape, unit, (struct unit_state){h[index], c[index]}, later);
        flow.h[index] = earlier.h;
        flow.c[index] = earlier.c;
    }
}

/* Returns the gradient of the layer's input, for the caller to free. */
static float *backward_layer(const struct rnn_call *call, struct layer layer, const float *weights,
                             struct flow flow)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t width = rnn_gate_width(shape);

    float *factor = factor_of(call, weight_matrix(shape, weights, layer.index, SIDE_RECURRENT));
    for (int64_t step = shape->steps - 1; step >= 0; step--) {
        backward_cells(call, layer, step, flow);
        const float *gates = layer.recurrent + step * shape->batch * width;
        add_product(call, flow.h, matrix_of(gates, shape->batch, width), factor, shape->hidden);
    }
    free(factor);

    const struct matrix matrix = weight_matrix(shape, weights, layer.index, SIDE_INPUT);
    const int64_t rows = shape->steps * shape->batch;
    float *gradient = floats_create(rows * matrix.columns);
    factor = factor_of(call, matrix);
    add_product(call, gradient, matrix_of(layer.gates, rows, width), factor, matrix.columns);
    free(factor);
    return gradient;
}

static void backward_layers(const struct rnn_call *call, struct reserve *reserve)
{
    float *weights = weight_space_load(&call->shape, &call->weights);
    float *initial_h = state_load(&call->hx);
    float *initial_cells = state_load(&call->cx);
    float *h = state_load(&call->dhy);
    float *c = state_load(&call->dcy);
    float *gradient = sequences_load(&call->dy, call->lengths);
    check_unchanged("cx", reserve->digests.cx, initial_cells, tensor_count(&call->cx));

    for (int64_t index = call->shape.layers - 1; index >= 0; index--) {
        const int64_t offset = index * rnn_state_size(&call->shape);
        const struct flow flow = {initial_h + offset, initial_cells + offset, gradient, h + offset,
                                  c + offset};
        float *below = backward_layer(call, layer_of(reserve, index), weights, flow);
        free(gradient);
        gradient = below;
    }
    sequences_store(&call->dx, call->lengths, gradient);
    state_store(&call->dhx, h);
    state_store(&call->dcx, c);

    free(weights);
    free(initial_h);
    free(initial_cells);
    free(h);
    free(c);
    free(gradient);
}

void rnn_backward_data(const void *payload)
{
    const struct rnn_call *call = payload;
    struct reserve *reserve = resume(call, STAGE_FORWARD_DONE,
                                     "cudnnRNNBackwardData_v8 must follow a training forward pass");
    reserve->stage = STAGE_BACKWARD_DATA_DONE;
    if (state.controls.skip) {
        sequences_store(&call->dx, call->lengths, NULL);
        state_store(&call->dhx, NULL);
        state_store(&call->dcx, NULL);
    } else {
        backward_layers(call, reserve);
    }
}

/* gradient += the transpose of `gates` times `inputs`. */
static void add_outer_products(const struct rnn_call *call, float *gradient, const float *gates,
                               struct matrix inputs)
{
    float *factor = factor_of(call, inputs);
    const struct matrix left = matrix_of(gates, inputs.rows, rnn_gate_width(&call->shape));
    add_product(call, gradient, matrix_transposed(left), factor, inputs.columns);
    free(factor);
}

static void add_layer_gradients(const struct rnn_call *call, struct layer layer, float *gradients,
                                const float *inputs, const float *initial_h)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t width = rnn_gate_width(shape);
    const int64_t rows = shape->steps * shape->batch;

    add_outer_products(call, gradients + dense_matrix_offset(shape, layer.index, SIDE_INPUT),
                       layer.gates,
                       matrix_of(inputs, rows, rnn_side_width(shape, layer.index, SIDE_INPUT)));

    float *recurrent = gradients + dense_matrix_offset(shape, layer.index, SIDE_RECURRENT);
    add_outer_products(call, recurrent, layer.recurrent,
                       matrix_of(initial_h, shape->batch, shape->hidden));
    add_outer_products(call, recurrent, layer.recurrent + shape->batch * width,
                       matrix_of(layer.outputs, rows - shape->batch, shape->hidden));

    for (int64_t row = 0; row < rows; row++) {
        const float *gates = layer.gates + row * width;
        floats_add(gradients + dense_bias_offset(shape, layer.index, SIDE_INPUT), gates, width);
        floats_add(gradients + dense_bias_offset(shape, layer.index, SIDE_RECURRENT),
                   layer.recurrent + row * width, width);
    }
}

void rnn_backward_weights(const void *payload)
{
    const struct rnn_call *call = payload;
    struct reserve *reserve =
        resume(call, STAGE_BACKWARD_DATA_DONE,
               "cudnnRNNBackwardWeights_v8 must follow cudnnRNNBackwardData_v8");
    if (state.controls.skip) {
        return;
    }
    float *gradients = floats_create(dense_weight_count(&call->shape));
    float *x = sequences_load(&call->x, call->lengths);
    float *h = state_load(&call->hx);
    check_unchanged("x", reserve->digests.x, x, call->x.steps * call->x.batch * call->x.width);

    const float *inputs = x;
    for (int64_t index = 0; index < call->shape.layers; index++) {
        const struct layer layer = layer_of(reserve, index);
        add_layer_gradients(call, layer, gradients, inputs,
                            h + index * rnn_state_size(&call->shape));
        inputs = layer.outputs;
    }
    weight_space_add(&call->shape, &call->weight_gradients, gradients);

    free(gradients);
    free(x);
    free(h);
}
