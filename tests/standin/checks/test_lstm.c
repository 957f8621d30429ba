/* The stand-in's RNNs against plain ones, in every layout, and on its own streams. */
#include "network.h"

static const double OUTPUT_TOLERANCE = 1e-6;
static const double GRADIENT_TOLERANCE = 1e-5;

static const cudnnRNNDataLayout_t LAYOUTS[] = {
    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
    CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
};

enum {
    LAYOUT_COUNT = sizeof LAYOUTS / sizeof *LAYOUTS
};

static void assert_row(const float *device, const float *expected, int count, double tolerance)
{
    for (int index = 0; index < count; index++) {
        assert_near(download_one(device + index), expected[index], tolerance);
    }
}

/* With no fill, padding is undefined. */
static void assert_padding(const float *device, int count, const float *fill)
{
    for (int index = 0; index < count; index++) {
        const float value = download_one(device + index);
        assert_true(fill ? value == *fill : isnan(value));
    }
}

static void assert_sequences(const float *device, plain_sequences expected, bool is_output)
{
    const int width = is_output ? UNITS : INPUTS;
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int step = 0; step < STEPS; step++) {
            const int row = network_row(sample, step);
            if (step < net.recipe.lengths[sample]) {
                assert_row(device + row * width, expected[sample][step], width,
                           is_output ? OUTPUT_TOLERANCE : GRADIENT_TOLERANCE);
            } else if (row >= 0) {
                assert_padding(device + row * width, width, is_output ? net.recipe.fill : NULL);
            }
        }
    }
}

static void assert_states(const float *device, plain_states expected, double tolerance)
{
    for (int row = 0; device && row < LAYERS * SAMPLES; row++) {
        assert_row(device + row * UNITS, expected[row / SAMPLES][row % SAMPLES], UNITS, tolerance);
    }
}

static void assert_outputs(void)
{
    struct plain_outputs expected = plain_forward(&net.plain);
    assert_sequences(net.y, expected.y, true);
    assert_states(net.hy, expected.h, OUTPUT_TOLERANCE);
    assert_states(net.cy, expected.c, OUTPUT_TOLERANCE);
}

static void assert_added(ptrdiff_t offset, const float *gradients, int count)
{
    for (int index = 0; index < count; index++) {
        assert_near(download_one(net.gradients + offset + index),
                    download_one(net.weights + offset + index) + gradients[index],
                    GRADIENT_TOLERANCE);
    }
}

static void assert_gradients(void)
{
    struct plain_inputs expected = plain_gradients(&net.plain);
    assert_sequences(net.dx, expected.x, false);
    assert_states(net.dhx, expected.h, GRADIENT_TOLERANCE);
    assert_states(net.dcx, expected.c, GRADIENT_TOLERANCE);
    for (int layer = 0; layer < LAYERS; layer++) {
        for (int matrix = 0; matrix < plain_matrices(net.recipe.cell); matrix++) {
            const int columns = plain_columns(net.recipe.cell, layer, matrix);
            assert_added(network_bias(layer, matrix), expected.weights.biases[layer][matrix],
                         UNITS);
            for (int unit = 0; unit < UNITS; unit++) {
                assert_added(network_matrix(layer, matrix) + unit * columns,
                             expected.weights.matrices[layer][matrix][unit], columns);
            }
        }
    }
}

static void train(void)
{
    assert_ok(network_forward(CUDNN_FWD_MODE_TRAINING));
    assert_ok(network_backward_data());
    assert_ok(network_backward_weights(CUDNN_WGRAD_MODE_ADD));
}

static void compare(struct recipe recipe)
{
    network_build(recipe);
    assert_ok(network_forward(CUDNN_FWD_MODE_INFERENCE));
    assert_outputs();
    network_build(recipe);
    train();
    assert_outputs();
    assert_gradients();
}

static void every_layout_matches_with_states_and_a_fill(void **state)
{
    (void)state;
    for (int index = 0; index < LAYOUT_COUNT; index++) {
        compare((struct recipe){.layout = LAYOUTS[index],
                                .lengths = {STEPS, 2, 1},
                                .with_states = true,
                                .fill = &(float){-7}});
    }
}

static void every_layout_matches_with_null_states_and_no_fill(void **state)
{
    (void)state;
    for (int index = 0; index < LAYOUT_COUNT; index++) {
        compare((struct recipe){.layout = LAYOUTS[index], .lengths = {STEPS, STEPS, 3}});
    }
}

static void the_other_cells_match(void **state)
{
    (void)state;
    for (enum plain_cell cell = PLAIN_GRU; cell <= PLAIN_RELU; cell++) {
        compare((struct recipe){.cell = cell, .lengths = {STEPS, 2, 1}, .with_states = true});
        compare((struct recipe){.cell = cell,
                                .layout = CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                                .lengths = {STEPS, STEPS, STEPS}});
    }
}

static void unpacked_lengths_need_no_order(void **state)
{
    (void)state;
    compare((struct recipe){.layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED,
                            .lengths = {1, 3, 2},
                            .with_states = true,
                            .fill = &(float){0}});
    compare((struct recipe){.layout = CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED,
                            .lengths = {2, 0, STEPS},
                            .with_states = true});
}

static struct recipe even_recipe(cudnnRNNAlgo_t algorithm, cudnnRNNDataLayout_t layout)
{
    return (struct recipe){
        .algorithm = algorithm, .layout = layout, .lengths = {STEPS, STEPS, STEPS}};
}

static void persistent_algorithms_match(void **state)
{
    (void)state;
    for (int index = 0; index < LAYOUT_COUNT; index++) {
        compare(even_recipe(CUDNN_RNN_ALGO_PERSIST_STATIC, LAYOUTS[index]));
        compare(even_recipe(CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, LAYOUTS[index]));
    }
}

static void persistent_algorithms_can_be_made_wrong(void **state)
{
    (void)state;
    reset_with("STANDIN_WRONG_PERSISTENT", "1");
    compare(even_recipe(CUDNN_RNN_ALGO_STANDARD, LAYOUTS[0]));
    network_build(even_recipe(CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, LAYOUTS[0]));
    train();

    const struct plain_outputs expected = plain_forward(&net.plain);
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int step = 0; step < STEPS; step++) {
            const float actual = download_one(net.y + network_row(sample, step) * UNITS);
            assert_int_equal(fabsf(actual - expected.y[sample][step][0]) > 1e-2,
                             sample == SAMPLES / 2 && step == STEPS - 1);
        }
    }
}

static void begin_capture(void)
{
    assert_ok(cudaStreamBeginCapture(test_stream, cudaStreamCaptureModeThreadLocal));
}

static void assert_capture_is_invalid(void)
{
    cudaGraph_t graph;
    assert_int_equal(cudaStreamEndCapture(test_stream, &graph), cudaErrorStreamCaptureInvalidated);
}

static void a_capture_follows_the_passes_to_their_own_streams_and_back(void **state)
{
    (void)state;
    const struct recipe recipe = {
        .layout = LAYOUTS[1], .lengths = {STEPS, 3, 1}, .with_states = true};
    network_build(recipe);
    train();
    network_build(recipe);

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    begin_capture();
    train();
    assert_ok(cudaStreamEndCapture(test_stream, &graph));
    assert_ok(cudaGraphInstantiate(&executable, graph, 0));
    assert_true(isnan(download_one(net.y)));
    assert_ok(cudaGraphLaunch(executable, test_stream));
    assert_outputs();
    assert_gradients();
    assert_ok(cudaGraphExecDestroy(executable));
    assert_ok(cudaGraphDestroy(graph));
}

static void a_handle_makes_its_streams_on_first_use_and_not_in_a_capture(void **state)
{
    (void)state;
    network_build(even_recipe(CUDNN_RNN_ALGO_STANDARD, LAYOUTS[0]));
    const long handles = counters().live_handles;
    train();
    assert_true(counters().live_handles > handles);

    assert_ok(cudnnDestroy(net.handle));
    assert_ok(cudnnCreate(&net.handle));
    assert_ok(cudnnSetStream(net.handle, test_stream));
    begin_capture();
    assert_int_equal(network_forward(CUDNN_FWD_MODE_TRAINING),
                     CUDNN_STATUS_EXECUTION_FAILED_CUDART);
    assert_capture_is_invalid();
    assert_int_equal(counters().live_handles, handles);
}

static void a_captured_handle_cannot_serve_another_stream(void **state)
{
    (void)state;
    cudaStream_t other;
    assert_ok(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    network_build(even_recipe(CUDNN_RNN_ALGO_STANDARD, LAYOUTS[0]));
    train();
    begin_capture();
    train();
    assert_ok(cudnnSetStream(net.handle, other));
    assert_int_equal(network_forward(CUDNN_FWD_MODE_TRAINING),
                     CUDNN_STATUS_EXECUTION_FAILED_CUDART);
    assert_capture_is_invalid();
    assert_ok(cudaStreamDestroy(other));
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        NETWORK_CHECK(every_layout_matches_with_states_and_a_fill),
        NETWORK_CHECK(every_layout_matches_with_null_states_and_no_fill),
        NETWORK_CHECK(the_other_cells_match),
        NETWORK_CHECK(unpacked_lengths_need_no_order),
        NETWORK_CHECK(persistent_algorithms_match),
        NETWORK_CHECK(persistent_algorithms_can_be_made_wrong),
        NETWORK_CHECK(a_capture_follows_the_passes_to_their_own_streams_and_back),
        NETWORK_CHECK(a_handle_makes_its_streams_on_first_use_and_not_in_a_capture),
        NETWORK_CHECK(a_captured_handle_cannot_serve_another_stream),
    };
    return cmocka_run_group_tests_name("stand-in LSTM", checks, NULL, NULL);
}
