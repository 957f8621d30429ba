/*
 * The three passes of an RNN, as cuDNN's manual defines its cells.
 *
 * The reserve space carries what one pass leaves for the next. It is a violation to run the passes
 * out of order, or to change the algorithm, the lengths, x, y, hx or cx between them.
 */
#ifndef STANDIN_RNN_PASSES_H
#define STANDIN_RNN_PASSES_H

#include "operands.h"
#include "rnn_shape.h"
#include "sequences.h"

/*
 * One call's operands. States are [1, layers, batch, hidden]. One with no data is absent: zero if
 * read, and skipped if written.
 */
struct rnn_call {
    struct rnn_shape shape;
    cudnnRNNAlgo_t algorithm;
    bool tf32;
    struct tensor weights, weight_gradients;
    struct sequences x, y, dx, dy;
    struct tensor hx, hy, dhx, dhy;
    struct tensor cx, cy, dcx, dcy;
    struct workspace reserve;      /* empty for inference */
    const int32_t *lengths;        /* on the host */
    const int32_t *device_lengths; /* null, or a copy that must match when the pass runs */
};

/* The least that the arithmetic needs. */
size_t rnn_reserve_bytes(const struct rnn_shape *shape);

/* Each takes a struct rnn_call, as a task's payload. */
void rnn_forward(const void *payload);
void rnn_backward_data(const void *payload);
void rnn_backward_weights(const void *payload);

#endif
