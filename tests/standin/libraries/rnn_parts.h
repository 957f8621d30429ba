/* What the RNN's passes share: the reserve space, and their products. */
#ifndef STANDIN_RNN_PARTS_H
#define STANDIN_RNN_PARTS_H

#include "rnn_passes.h"
#include "weight_space.h"

/* Values that fresh or overwritten memory is unlikely to hold. */
enum stage {
    STAGE_FORWARD_DONE = 0x4c53544d,
    STAGE_BACKWARD_DATA_DONE,
};

/* Digests of what the forward pass was given. */
struct digests {
    uint64_t lengths, x, hx, cx;
};

struct reserve {
    int64_t stage;
    int64_t algorithm;
    struct rnn_shape shape;
    struct digests digests;
    float values[];
};

/* One layer's part of the reserve, step by step and sample by sample. */
struct layer {
    int64_t index;
    float *gates;     /* their values after the forward pass, their gradients after backward data */
    float *recurrent; /* the recurrent side's sums, then their gradients; but for a GRU, `gates` */
    float *cells;
    float *outputs;
};

struct layer layer_of(struct reserve *reserve, int64_t index);

uint64_t digest_of(const void *bytes, size_t count);

/* It is a violation if the lengths on the device are not those of the descriptors. */
void check_device_lengths(const struct rnn_call *call);

/* For the caller to free. */
float *state_load(const struct tensor *tensor);
void state_store(const struct tensor *tensor, const float *values);

/* A copy of a packed matrix, or of its transpose, rounded as the call's products round theirs. */
float *factor_of(const struct rnn_call *call, struct matrix matrix);

/* result += left * right, where `right` came from factor_of. */
void add_product(const struct rnn_call *call, float *result, struct matrix left, const float *right,
                 int64_t columns);

/* `weights` is dense. */
struct matrix weight_matrix(const struct rnn_shape *shape, const float *weights, int64_t layer,
                            enum rnn_side side);

#endif
