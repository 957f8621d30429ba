/* See network.h. */
#include "network.h"

#include <string.h>

enum {
    STATE_RANK = 3
};

struct network net;

int network_begin(void **state)
{
    check_begin(state);
    net = (struct network){0};
    assert_ok(cudnnCreate(&net.handle));
    assert_ok(cudnnSetStream(net.handle, test_stream));
    assert_ok(cudnnCreateDropoutDescriptor(&net.dropout));
    assert_ok(cudnnSetDropoutDescriptor(net.dropout, net.handle, 0, NULL, 0, 0));
    assert_ok(cudnnCreateRNNDescriptor(&net.rnn));
    assert_ok(cudnnCreateRNNDataDescriptor(&net.x_shape));
    assert_ok(cudnnCreateRNNDataDescriptor(&net.y_shape));
    return cudnnCreateTensorDescriptor(&net.state_shape);
}

int network_end(void **state)
{
    assert_ok(cudnnDestroyTensorDescriptor(net.state_shape));
    assert_ok(cudnnDestroyRNNDataDescriptor(net.y_shape));
    assert_ok(cudnnDestroyRNNDataDescriptor(net.x_shape));
    assert_ok(cudnnDestroyRNNDescriptor(net.rnn));
    assert_ok(cudnnDestroyDropoutDescriptor(net.dropout));
    assert_ok(cudnnDestroy(net.handle));
    return check_end(state);
}

void network_describe(struct recipe recipe)
{
    static const cudnnRNNMode_t modes[] = {[PLAIN_LSTM] = CUDNN_LSTM,
                                           [PLAIN_GRU] = CUDNN_GRU,
                                           [PLAIN_TANH] = CUDNN_RNN_TANH,
                                           [PLAIN_RELU] = CUDNN_RNN_RELU};
    const int units = recipe.units ? recipe.units : UNITS;
    const int sizes[] = {LAYERS, SAMPLES, units};
    const int strides[] = {SAMPLES * units, units, 1};
    const cudnnDataType_t type = CUDNN_DATA_FLOAT;
    const uint32_t flags =
        recipe.without_padded_io ? CUDNN_RNN_PADDED_IO_DISABLED : CUDNN_RNN_PADDED_IO_ENABLED;

    net.recipe = recipe;
    net.plain.cell = recipe.cell;
    assert_ok(cudnnSetRNNDescriptor_v8(net.rnn, recipe.algorithm, modes[recipe.cell],
                                       CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL,
                                       CUDNN_LINEAR_INPUT, type, type, CUDNN_FMA_MATH, INPUTS,
                                       units, units, LAYERS, net.dropout, flags));
    assert_ok(cudnnSetRNNDataDescriptor(net.x_shape, type, recipe.layout, STEPS, SAMPLES, INPUTS,
                                        recipe.lengths, recipe.fill));
    assert_ok(cudnnSetRNNDataDescriptor(net.y_shape, type, recipe.layout, STEPS, SAMPLES, units,
                                        recipe.lengths, recipe.fill));
    assert_ok(cudnnSetTensorNdDescriptor(net.state_shape, type, STATE_RANK, sizes, strides));
}

cudnnStatus_t network_ask_sizes(cudnnForwardMode_t mode)
{
    assert_ok(cudnnGetRNNWeightSpaceSize(net.handle, net.rnn, &net.weight_bytes));
    return cudnnGetRNNTempSpaceSizes(net.handle, net.rnn, mode, net.x_shape, &net.workspace_bytes,
                                     &net.reserve_bytes);
}

static int packed_rows_before(int step)
{
    int rows = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        rows += net.recipe.lengths[sample] < step ? net.recipe.lengths[sample] : step;
    }
    return rows;
}

static bool is_packed(void)
{
    return net.recipe.layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
}

int network_row(int sample, int step)
{
    if (is_packed()) {
        return step < net.recipe.lengths[sample] ? packed_rows_before(step) + sample : -1;
    }
    const bool batch_major = net.recipe.layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED;
    return batch_major ? sample * STEPS + step : step * SAMPLES + sample;
}

static float *fresh_sequences(int width)
{
    return device_floats(NULL, width * (is_packed() ? packed_rows_before(STEPS) : STEPS * SAMPLES));
}

static void upload_row(float *device, const float *values, int count)
{
    assert_ok(cudaMemcpyAsync(device, values, count * sizeof *values, cudaMemcpyHostToDevice,
                              test_stream));
}

static float *upload_sequences(plain_sequences values, int width)
{
    float *device = fresh_sequences(width);
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int step = 0; step < net.recipe.lengths[sample]; step++) {
            upload_row(device + network_row(sample, step) * width, values[sample][step], width);
        }
    }
    return device;
}

static ptrdiff_t find_part(int layer, int matrix, bool bias)
{
    void *addresses[2];
    assert_ok(cudnnGetRNNWeightParams(net.handle, net.rnn, layer, net.weight_bytes, net.weights,
                                      matrix, NULL, &addresses[0], NULL, &addresses[1]));
    return (float *)addresses[bias] - net.weights;
}

ptrdiff_t network_matrix(int layer, int matrix)
{
    return find_part(layer, matrix, false);
}

ptrdiff_t network_bias(int layer, int matrix)
{
    return find_part(layer, matrix, true);
}

static void upload_weights(float *space)
{
    const struct plain_weights *weights = &net.plain.inputs.weights;
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int matrix = 0; matrix < plain_matrices(net.recipe.cell); matrix++) {
            const int columns = plain_columns(net.recipe.cell, layer, matrix);
            upload_row(space + network_bias(layer, matrix), weights->biases[layer][matrix], UNITS);
            for (int unit = 0; unit < UNITS; unit++) {
                upload_row(space + network_matrix(layer, matrix) + unit * columns,
                           weights->matrices[layer][matrix][unit], columns);
            }
        }
    }
}

/* Without states, the plain network's are zeroed to match. */
static float *given_state(plain_states values)
{
    if (net.recipe.with_states) {
        return device_bytes(values, sizeof(plain_states));
    }
    memset(values, 0, sizeof(plain_states));
    return NULL;
}

static float *fresh_state(void)
{
    return net.recipe.with_states ? device_bytes(NULL, sizeof(plain_states)) : NULL;
}

static void build_states(void)
{
    net.hx = given_state(net.plain.inputs.h);
    net.cx = given_state(net.plain.inputs.c);
    net.dhy = given_state(net.plain.output_gradients.h);
    net.dcy = given_state(net.plain.output_gradients.c);
    net.hy = fresh_state();
    net.cy = fresh_state();
    net.dhx = fresh_state();
    net.dcx = fresh_state();
    if (net.recipe.cell != PLAIN_LSTM) {
        net.cx = net.dcy = net.cy = net.dcx = NULL;
    }
}

void network_build(struct recipe recipe)
{
    network_describe(recipe);
    assert_ok(network_ask_sizes(CUDNN_FWD_MODE_TRAINING));
    memcpy(net.plain.lengths, recipe.lengths, sizeof recipe.lengths);
    fill_random((float *)&net.plain.inputs, sizeof net.plain.inputs / sizeof(float));
    fill_random((float *)&net.plain.output_gradients,
                sizeof net.plain.output_gradients / sizeof(float));

    net.weights = device_bytes(NULL, net.weight_bytes);
    net.gradients = device_bytes(NULL, net.weight_bytes);
    upload_weights(net.weights);
    upload_weights(net.gradients);
    net.x = upload_sequences(net.plain.inputs.x, INPUTS);
    net.dy = upload_sequences(net.plain.output_gradients.y, UNITS);
    net.dx = fresh_sequences(INPUTS);
    net.y = fresh_sequences(recipe.units ? recipe.units : UNITS);
    build_states();
    net.workspace = device_bytes(NULL, net.workspace_bytes);
    net.reserve = device_bytes(NULL, net.reserve_bytes);
    assert_ok(cudaStreamSynchronize(test_stream));
}

cudnnStatus_t network_forward(cudnnForwardMode_t mode)
{
    return cudnnRNNForward(net.handle, net.rnn, mode, net.device_lengths, net.x_shape, net.x,
                           net.y_shape, net.y, net.state_shape, net.hx, net.hy, net.state_shape,
                           net.cx, net.cy, net.weight_bytes, net.weights, net.workspace_bytes,
                           net.workspace, net.reserve_bytes, net.reserve);
}

cudnnStatus_t network_backward_data(void)
{
    return cudnnRNNBackwardData_v8(net.handle, net.rnn, net.device_lengths, net.y_shape, net.y,
                                   net.dy, net.x_shape, net.dx, net.state_shape, net.hx, net.dhy,
                                   net.dhx, net.state_shape, net.cx, net.dcy, net.dcx,
                                   net.weight_bytes, net.weights, net.workspace_bytes,
                                   net.workspace, net.reserve_bytes, net.reserve);
}

cudnnStatus_t network_backward_weights(cudnnWgradMode_t mode)
{
    return cudnnRNNBackwardWeights_v8(net.handle, net.rnn, mode, net.device_lengths, net.x_shape,
                                      net.x, net.state_shape, net.hx, net.y_shape, net.y,
                                      net.weight_bytes, net.gradients, net.workspace_bytes,
                                      net.workspace, net.reserve_bytes, net.reserve);
}
