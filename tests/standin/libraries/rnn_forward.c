/* An RNN's forward pass. See rnn_passes.h. */
#include "rnn_cells.h"

#include "../runtime/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Activates one step's gates, and moves `h` and `c` on for the sequences that have not ended. */
static void forward_cells(const struct rnn_call *call, struct layer layer, int64_t step, float *h,
                          float *c)
{
    const struct rnn_shape *shape = &call->shape;
    for (int64_t unit = 0; unit < rnn_state_size(shape); unit++) {
        if (step >= call->lengths[unit / shape->hidden]) {
            continue;
        }
        const struct unit_state after = cell_forward(shape, unit_of(shape, layer, step, unit),
                                                     (struct unit_state){h[unit], c[unit]});
        h[unit] = number_rounded(call->y.stored.type, after.h);
        c[unit] = after.c;
    }
}

/* Sets every step's sums to the biases plus the product with the layer's input. */
static void start_gates(const struct rnn_call *call, struct layer layer, const float *weights,
                        const float *inputs)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t width = rnn_gate_width(shape);
    const int64_t rows = shape->steps * shape->batch;

    for (int64_t row = 0; row < rows; row++) {
        float *gates = layer.gates + row * width;
        float *recurrent = layer.recurrent + row * width;
        memset(recurrent, 0, width * sizeof *recurrent);
        memcpy(gates, weights + dense_bias_offset(shape, layer.index, SIDE_INPUT),
               width * sizeof *gates);
        floats_add(recurrent, weights + dense_bias_offset(shape, layer.index, SIDE_RECURRENT),
                   width);
    }
    const struct matrix matrix = weight_matrix(shape, weights, layer.index, SIDE_INPUT);
    float *factor = factor_of(call, matrix_transposed(matrix));
    add_product(call, layer.gates, matrix_of(inputs, rows, matrix.columns), factor, width);
    free(factor);
}

static void forward_steps(const struct rnn_call *call, struct layer layer, const float *weights,
                          float *h, float *c)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t size = rnn_state_size(shape);
    float *factor = factor_of(
        call, matrix_transposed(weight_matrix(shape, weights, layer.index, SIDE_RECURRENT)));

    for (int64_t step = 0; step < shape->steps; step++) {
        float *sums = layer.recurrent + step * rnn_gates(shape) * size;
        add_product(call, sums, matrix_of(h, shape->batch, shape->hidden), factor,
                    rnn_gate_width(shape));
        forward_cells(call, layer, step, h, c);
        memcpy(layer.cells + step * size, c, size * sizeof *c);
        memcpy(layer.outputs + step * size, h, size * sizeof *h);
    }
    free(factor);
}

/* Nothing in the layer reads a last step's output again, so the fault stays in one place. */
static void spoil_outputs(const struct rnn_call *call, float *outputs)
{
    const struct rnn_shape *shape = &call->shape;
    const int64_t sample = shape->batch / 2;
    const int64_t step = call->lengths[sample] > 0 ? call->lengths[sample] - 1 : 0;
    float *row = outputs + (step * shape->batch + sample) * shape->hidden;
    floats_spoil(row, shape->hidden, floats_magnitude(outputs, rnn_sequence_size(shape)));
    for (int64_t unit = 0; unit < shape->hidden; unit++) {
        row[unit] = number_rounded(call->y.stored.type, row[unit]);
    }
}

static void forward_layers(const struct rnn_call *call, struct reserve *reserve)
{
    float *weights = weight_space_load(&call->shape, &call->weights);
    float *x = sequences_load(&call->x, call->lengths);
    float *h = state_load(&call->hx);
    float *c = state_load(&call->cx);
    const struct rnn_shape *shape = &call->shape;
    const size_t state_bytes = tensor_count(&call->hx) * sizeof *h;
    reserve->digests.x = digest_of(x, shape->steps * shape->batch * shape->inputs * sizeof *x);
    reserve->digests.hx = digest_of(h, state_bytes);
    reserve->digests.cx = digest_of(c, state_bytes);

    const float *inputs = x;
    for (int64_t index = 0; index < call->shape.layers; index++) {
        const struct layer layer = layer_of(reserve, index);
        const int64_t offset = index * rnn_state_size(&call->shape);
        start_gates(call, layer, weights, inputs);
        forward_steps(call, layer, weights, h + offset, c + offset);
        inputs = layer.outputs;
    }
    if (call->algorithm != CUDNN_RNN_ALGO_STANDARD && state.controls.wrong_persistent) {
        spoil_outputs(call, layer_of(reserve, call->shape.layers - 1).outputs);
    }
    sequences_store(&call->y, call->lengths, inputs);
    state_store(&call->hy, h);
    state_store(&call->cy, c);

    free(weights);
    free(x);
    free(h);
    free(c);
}

void rnn_forward(const void *payload)
{
    const struct rnn_call *call = payload;
    check_device_lengths(call);
    const bool training = call->reserve.bytes > 0;
    struct reserve *reserve =
        training ? call->reserve.start : host_allocate(rnn_reserve_bytes(&call->shape));
    reserve->stage = STAGE_FORWARD_DONE;
    reserve->algorithm = call->algorithm;
    reserve->shape = call->shape;
    reserve->digests.lengths = digest_of(call->lengths, call->shape.batch * sizeof *call->lengths);

    if (state.controls.skip) {
        sequences_store(&call->y, call->lengths, NULL);
        state_store(&call->hy, NULL);
        state_store(&call->cy, NULL);
    } else {
        forward_layers(call, reserve);
    }
    if (!training) {
        free(reserve);
    }
}
