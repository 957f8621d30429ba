/*
 * Reads cuDNN's RNN descriptors, which the real library makes and validates without a device.
 * Each function refuses what does not match the network, or is not modelled.
 */
#ifndef STANDIN_RNN_DESCRIPTORS_H
#define STANDIN_RNN_DESCRIPTORS_H

#include "cudnn_handle.h"
#include "rnn_passes.h"

struct network {
    struct rnn_shape shape; /* the first sequence read gives it its steps and batch */
    cudnnRNNAlgo_t algorithm;
    cudnnDataType_t data_type;
    enum number_type type;
    bool tf32;
    bool padded_io;
    cudnnRNNDataLayout_t layout;
    cudnnRNNDataDescriptor_t first_data; /* which every later one must agree with */
};

cudnnStatus_t network_read(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                           struct network *network);

/* The results come back with no data. */
cudnnStatus_t network_read_sequences(struct network *network, cudnnRNNDataDescriptor_t descriptor,
                                     int64_t width, struct sequences *sequences);
cudnnStatus_t network_read_state(const struct network *network, cudnnTensorDescriptor_t descriptor,
                                 struct tensor *tensor);

cudnnStatus_t read_forward_mode(cudnnForwardMode_t mode, bool *training);

size_t network_weight_bytes(const struct network *network);
size_t network_workspace_bytes(const struct network *network, bool training);
size_t network_reserve_bytes(const struct network *network, bool training);

#endif
