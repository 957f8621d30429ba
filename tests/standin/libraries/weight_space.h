/*
 * An RNN's weights, in the two orders that they take.
 *
 * The manual makes the weight space opaque, so here it is unlike any that a caller might assume:
 * the last layer and the last matrix come first, each after its bias, with gaps between them all.
 * The arithmetic works on dense floats: each layer's two matrices, then each layer's two biases.
 */
#ifndef STANDIN_WEIGHT_SPACE_H
#define STANDIN_WEIGHT_SPACE_H

#include "arithmetic.h"
#include "rnn_shape.h"

/* One gate's matrix or bias. */
struct part_name {
    int64_t layer;
    int matrix; /* the manual's linLayerID: the input's gates, then the state's */
    bool bias;
};

/* It has a row for each hidden unit, and is packed. */
struct part {
    int64_t offset;
    int64_t columns;
};

/* Sizes and offsets all count elements. */
int64_t weight_space_count(const struct rnn_shape *shape);
struct part weight_space_find(const struct rnn_shape *shape, struct part_name name);

int64_t dense_weight_count(const struct rnn_shape *shape);
int64_t dense_matrix_offset(const struct rnn_shape *shape, int64_t layer, enum rnn_side side);
int64_t dense_bias_offset(const struct rnn_shape *shape, int64_t layer, enum rnn_side side);

/* Dense, for the caller to free. Neither of these touches the gaps. */
float *weight_space_load(const struct rnn_shape *shape, const struct tensor *space);
void weight_space_add(const struct rnn_shape *shape, const struct tensor *space,
                      const float *dense);

#endif
