/* One unit's step in each of cuDNN's cells, as the manual gives them under cudnnRNNMode_t. */
#ifndef STANDIN_RNN_CELLS_H
#define STANDIN_RNN_CELLS_H

#include "rnn_parts.h"

/* A state, or its gradient. Only an LSTM has `c`. */
struct unit_state {
    float h;
    float c;
};

/* One unit's place in the reserve. Its gates are `stride` apart. */
struct unit {
    float *gates;
    float *recurrent;
    int64_t stride;
};

/* `index` counts through the samples and their units. */
struct unit unit_of(const struct rnn_shape *shape, struct layer layer, int64_t step, int64_t index);

/* Replaces the unit's sums by its gates' values, and returns its next state. */
struct unit_state cell_forward(const struct rnn_shape *shape, struct unit unit,
                               struct unit_state before);

/*
 * Replaces those values by the sums' gradients, given the gradient of the state after. Returns that
 * of the state before, but for what passes through the recurrent matrices.
 */
struct unit_state cell_backward(const struct rnn_shape *shape, struct unit unit,
                                struct unit_state before, struct unit_state gradient);

#endif
