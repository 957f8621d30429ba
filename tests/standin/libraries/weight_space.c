/* Where each matrix and bias lies. See weight_space.h. */
#include "weight_space.h"

#include <stdlib.h>
#include <string.h>

/* Whole multiples of 16 bytes, so that a part is as aligned as it would be with no gaps. */
enum {
    GAP_ELEMENTS = 24
};

static int64_t part_count(const struct rnn_shape *shape)
{
    return 2 * rnn_layer_matrices(shape) * shape->layers;
}

static struct part_name name_at(const struct rnn_shape *shape, int64_t place)
{
    const int64_t from_end = part_count(shape) - 1 - place;
    return (struct part_name){from_end / 2 / rnn_layer_matrices(shape),
                              from_end / 2 % rnn_layer_matrices(shape), from_end % 2 == 1};
}

static int64_t columns_of(const struct rnn_shape *shape, struct part_name name)
{
    return name.bias ? 1 : rnn_side_width(shape, name.layer, name.matrix / rnn_gates(shape));
}

struct part weight_space_find(const struct rnn_shape *shape, struct part_name name)
{
    const int64_t from_end = 2 * (name.layer * rnn_layer_matrices(shape) + name.matrix) + name.bias;
    int64_t offset = GAP_ELEMENTS;
    for (int64_t place = 0; place < part_count(shape) - 1 - from_end; place++) {
        offset += shape->hidden * columns_of(shape, name_at(shape, place)) + GAP_ELEMENTS;
    }
    return (struct part){offset, columns_of(shape, name)};
}

int64_t weight_space_count(const struct rnn_shape *shape)
{
    return dense_weight_count(shape) + part_count(shape) * GAP_ELEMENTS;
}

int64_t dense_matrix_offset(const struct rnn_shape *shape, int64_t layer, enum rnn_side side)
{
    const int64_t earlier = 2 * layer + side;
    const int64_t columns = earlier == 0 ? 0 : shape->inputs + (earlier - 1) * shape->hidden;
    return rnn_gate_width(shape) * columns;
}

int64_t dense_bias_offset(const struct rnn_shape *shape, int64_t layer, enum rnn_side side)
{
    return dense_matrix_offset(shape, shape->layers, SIDE_INPUT) +
           (2 * layer + side) * rnn_gate_width(shape);
}

int64_t dense_weight_count(const struct rnn_shape *shape)
{
    return dense_bias_offset(shape, shape->layers, SIDE_INPUT);
}

static int64_t dense_offset(const struct rnn_shape *shape, struct part_name name)
{
    const enum rnn_side side = name.matrix / rnn_gates(shape);
    const int64_t start = name.bias ? dense_bias_offset(shape, name.layer, side)
                                    : dense_matrix_offset(shape, name.layer, side);
    return start + name.matrix % rnn_gates(shape) * shape->hidden * columns_of(shape, name);
}

static struct tensor view_of(const struct rnn_shape *shape, const struct tensor *space,
                             struct part_name name)
{
    const struct part part = weight_space_find(shape, name);
    return tensor_flat((char *)space->data + part.offset * number_bytes(space->type), space->type,
                       shape->hidden * part.columns);
}

float *weight_space_load(const struct rnn_shape *shape, const struct tensor *space)
{
    float *dense = floats_create(dense_weight_count(shape));
    for (int64_t place = 0; place < part_count(shape); place++) {
        const struct part_name name = name_at(shape, place);
        const struct tensor view = view_of(shape, space, name);
        float *values = tensor_load(&view, false);
        memcpy(dense + dense_offset(shape, name), values, tensor_count(&view) * sizeof *values);
        free(values);
    }
    return dense;
}

void weight_space_add(const struct rnn_shape *shape, const struct tensor *space, const float *dense)
{
    for (int64_t place = 0; place < part_count(shape); place++) {
        const struct part_name name = name_at(shape, place);
        const struct tensor view = view_of(shape, space, name);
        tensor_store(&view, dense + dense_offset(shape, name), 1, 1);
    }
}
