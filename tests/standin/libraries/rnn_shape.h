/* The sizes of a one-directional RNN with both biases, and of the batch that it is given. */
#ifndef STANDIN_RNN_SHAPE_H
#define STANDIN_RNN_SHAPE_H

#include <cudnn.h>
#include <stdint.h>

enum rnn_side {
    SIDE_INPUT,
    SIDE_RECURRENT,
};

struct rnn_shape {
    int64_t cell; /* a cudnnRNNMode_t */
    int64_t layers;
    int64_t inputs;
    int64_t hidden;
    int64_t steps; /* the most that a sequence may have */
    int64_t batch;
};

/* An LSTM's are the input, forget, new and output gates, and a GRU's the reset, update and new. */
static inline int64_t rnn_gates(const struct rnn_shape *shape)
{
    return shape->cell == CUDNN_LSTM ? 4 : shape->cell == CUDNN_GRU ? 3 : 1;
}

static inline int64_t rnn_gate_width(const struct rnn_shape *shape)
{
    return rnn_gates(shape) * shape->hidden;
}

static inline int64_t rnn_layer_matrices(const struct rnn_shape *shape)
{
    return 2 * rnn_gates(shape);
}

static inline int64_t rnn_side_width(const struct rnn_shape *shape, int64_t layer,
                                     enum rnn_side side)
{
    return layer == 0 && side == SIDE_INPUT ? shape->inputs : shape->hidden;
}

static inline int64_t rnn_state_size(const struct rnn_shape *shape)
{
    return shape->batch * shape->hidden;
}

static inline int64_t rnn_sequence_size(const struct rnn_shape *shape)
{
    return shape->steps * rnn_state_size(shape);
}

#endif
