/* The plain LSTM's numbers on the device, given to cuDNN as its manual says. */
#ifndef STANDIN_CHECKS_NETWORK_H
#define STANDIN_CHECKS_NETWORK_H

#include "plain_lstm.h"
#include "support.h"

#include <cudnn.h>

/* A check with a handle on the test stream, and descriptors for network_build to set. */
#define NETWORK_CHECK(function)                                                                    \
    cmocka_unit_test_setup_teardown(function, network_begin, network_end)

struct recipe {
    enum plain_cell cell;
    cudnnRNNAlgo_t algorithm;
    cudnnRNNDataLayout_t layout;
    int lengths[SAMPLES];
    bool with_states; /* otherwise all eight are null */
    bool without_padded_io;
    float *fill;
    int units; /* 0 for UNITS; at any other width, only the forward pass's status means anything */
};

struct network {
    struct recipe recipe;
    struct plain_lstm plain;
    cudnnHandle_t handle;
    cudnnDropoutDescriptor_t dropout;
    cudnnRNNDescriptor_t rnn;
    cudnnRNNDataDescriptor_t x_shape, y_shape;
    cudnnTensorDescriptor_t state_shape;
    size_t weight_bytes, workspace_bytes, reserve_bytes;
    float *x, *y, *dx, *dy, *weights, *gradients;
    float *hx, *cx, *hy, *cy, *dhx, *dcx, *dhy, *dcy;
    int32_t *device_lengths;
    void *workspace, *reserve;
};

extern struct network net;

int network_begin(void **state);
int network_end(void **state);

/* Sets the descriptors alone. */
void network_describe(struct recipe recipe);
cudnnStatus_t network_ask_sizes(cudnnForwardMode_t mode);

/* Also gives it random numbers. Padding and gaps are NaN, and the gradients start as the weights.
 */
void network_build(struct recipe recipe);

cudnnStatus_t network_forward(cudnnForwardMode_t mode);
cudnnStatus_t network_backward_data(void);
cudnnStatus_t network_backward_weights(cudnnWgradMode_t mode);

/* The row in memory of a sample's step, or -1 if the layout has none. */
int network_row(int sample, int step);

/* Where a part starts, in floats, as cudnnGetRNNWeightParams tells it. */
ptrdiff_t network_matrix(int layer, int matrix);
ptrdiff_t network_bias(int layer, int matrix);

#endif
