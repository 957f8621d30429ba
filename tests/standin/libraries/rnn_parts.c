/* See rnn_parts.h. */
#include "rnn_parts.h"

#include "../runtime/state.h"

#include <stdlib.h>
#include <string.h>

/* A GRU's two sides cannot be added together. */
static int64_t sums_per_unit(const struct rnn_shape *shape)
{
    return (shape->cell == CUDNN_GRU ? 2 : 1) * rnn_gates(shape);
}

static int64_t layer_floats(const struct rnn_shape *shape)
{
    return (sums_per_unit(shape) + 2) * rnn_sequence_size(shape);
}

size_t rnn_reserve_bytes(const struct rnn_shape *shape)
{
    return sizeof(struct reserve) + shape->layers * layer_floats(shape) * sizeof(float);
}

struct layer layer_of(struct reserve *reserve, int64_t index)
{
    const struct rnn_shape *shape = &reserve->shape;
    const int64_t size = rnn_sequence_size(shape);
    float *gates = reserve->values + index * layer_floats(shape);
    float *cells = gates + sums_per_unit(shape) * size;
    return (struct layer){index, gates, cells - rnn_gates(shape) * size, cells, cells + size};
}

float *state_load(const struct tensor *tensor)
{
    return tensor->data ? tensor_load(tensor, false) : floats_create(tensor_count(tensor));
}

void state_store(const struct tensor *tensor, const float *values)
{
    if (tensor->data) {
        tensor_store(tensor, values, 1, 0);
    }
}

float *factor_of(const struct rnn_call *call, struct matrix matrix)
{
    const struct tensor view = {
        .data = (void *)matrix.values,
        .sizes = {1, 1, matrix.rows, matrix.columns},
        .strides = {0, 0, matrix.row_stride, matrix.column_stride},
    };
    return tensor_load(&view, call->tf32);
}

void add_product(const struct rnn_call *call, float *result, struct matrix left, const float *right,
                 int64_t columns)
{
    float *rounded = factor_of(call, left);
    multiply_add(result, matrix_of(rounded, left.rows, left.columns), right, columns);
    free(rounded);
}

struct matrix weight_matrix(const struct rnn_shape *shape, const float *weights, int64_t layer,
                            enum rnn_side side)
{
    return matrix_of(weights + dense_matrix_offset(shape, layer, side), rnn_gate_width(shape),
                     rnn_side_width(shape, layer, side));
}

uint64_t digest_of(const void *bytes, size_t count)
{
    static const uint64_t MIXER = 0x9e3779b97f4a7c15;

    uint64_t digest = count;
    for (size_t offset = 0; offset + sizeof(uint32_t) <= count; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)bytes + offset, sizeof word);
        digest = (digest ^ (digest >> 32) ^ word) * MIXER;
    }
    return digest;
}

void check_device_lengths(const struct rnn_call *call)
{
    const size_t bytes = call->shape.batch * sizeof *call->lengths;
    if (call->device_lengths && memcmp(call->device_lengths, call->lengths, bytes) != 0) {
        violation(
            "when an RNN's pass ran, devSeqLengths was not a copy of its descriptors' lengths");
    }
}
