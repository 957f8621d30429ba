/* What the stand-in's LSTM refuses, and the mistakes that it ends the process for. */
#include "network.h"

static const struct recipe EVEN = {.lengths = {STEPS, STEPS, STEPS}, .with_states = true};
static const struct recipe RAGGED = {.lengths = {STEPS, 2, 1}};

static struct recipe with_algorithm(struct recipe recipe, cudnnRNNAlgo_t algorithm)
{
    recipe.algorithm = algorithm;
    return recipe;
}

static cudnnStatus_t forward(void)
{
    return network_forward(CUDNN_FWD_MODE_TRAINING);
}

static void go_backward(void)
{
    network_backward_data();
    network_backward_weights(CUDNN_WGRAD_MODE_ADD);
    cudaStreamSynchronize(test_stream);
}

static void skip_backward_data(void)
{
    forward();
    network_backward_weights(CUDNN_WGRAD_MODE_ADD);
    cudaStreamSynchronize(test_stream);
}

static void train_after_inference(void)
{
    network_forward(CUDNN_FWD_MODE_INFERENCE);
    go_backward();
}

static void change_the_lengths(void)
{
    forward();
    network_describe(RAGGED);
    go_backward();
}

static void passes_must_follow_each_other(void **state)
{
    (void)state;
    network_build(EVEN);
    assert_dies(skip_backward_data, "must follow cudnnRNNBackwardData_v8");
    assert_dies(train_after_inference, "must follow a training forward pass");
    assert_dies(change_the_lengths, "same algorithm and sizes");
    assert_int_equal(network_backward_weights(CUDNN_WGRAD_MODE_SET), CUDNN_STATUS_NOT_SUPPORTED);
}

static float *overwritten;

static void overwrite_between_passes(void)
{
    forward();
    cudaMemsetAsync(overwritten, 0, sizeof(float), test_stream);
    go_backward();
}

static void assert_must_be_kept(float *operand, const char *message)
{
    overwritten = operand;
    assert_dies(overwrite_between_passes, message);
}

static void operands_must_last_until_the_backward_passes(void **state)
{
    (void)state;
    network_build(EVEN);
    assert_must_be_kept(net.y, "not its forward output");
    assert_must_be_kept(net.x, "another x than");
    assert_must_be_kept(net.hx, "another hx than");
    assert_must_be_kept(net.cx, "another cx than");
    assert_must_be_kept(net.reserve, "reserve space untouched");
}

static void change_device_lengths_too_soon(void)
{
    forward();
    cudaMemset(net.device_lengths, 0, sizeof *net.device_lengths);
    cudaStreamSynchronize(NULL);
    cudaStreamSynchronize(test_stream);
}

static void device_lengths_are_null_or_a_lasting_copy(void **state)
{
    (void)state;
    network_build(RAGGED);
    net.device_lengths = net.recipe.lengths;
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
    net.device_lengths = device_bytes(RAGGED.lengths, sizeof RAGGED.lengths);
    assert_ok(forward());
    assert_ok(cudaStreamSynchronize(test_stream));
    assert_dies(change_device_lengths_too_soon, "devSeqLengths was not a copy");
}

static void x_and_y_must_agree(void **state)
{
    (void)state;
    network_build(RAGGED);
    assert_ok(cudnnSetRNNDataDescriptor(net.y_shape, CUDNN_DATA_FLOAT, RAGGED.layout, STEPS,
                                        SAMPLES, UNITS, EVEN.lengths, NULL));
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
    assert_ok(cudnnSetRNNDataDescriptor(net.y_shape, CUDNN_DATA_FLOAT,
                                        CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, STEPS, SAMPLES,
                                        UNITS, RAGGED.lengths, NULL));
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
}

static void only_an_lstm_has_a_cell_state(void **state)
{
    (void)state;
    struct recipe recipe = EVEN;
    recipe.cell = PLAIN_GRU;
    network_build(recipe);
    assert_ok(forward());
    net.cx = net.hx;
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
}

static void only_the_packed_layout_goes_without_padded_io(void **state)
{
    (void)state;
    struct recipe recipe = EVEN;
    recipe.without_padded_io = true;
    network_describe(recipe);
    assert_int_equal(network_ask_sizes(CUDNN_FWD_MODE_TRAINING), CUDNN_STATUS_BAD_PARAM);
    recipe.layout = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
    network_build(recipe);
    assert_ok(forward());
}

static void sizes_serve_one_algorithm_and_mode(void **state)
{
    (void)state;
    const struct recipe persistent = with_algorithm(EVEN, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
    network_build(persistent);
    network_describe(EVEN);
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
    network_build(EVEN);
    network_describe(persistent);
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);

    network_build(EVEN);
    const size_t reserve_bytes = net.reserve_bytes;
    assert_ok(network_ask_sizes(CUDNN_FWD_MODE_INFERENCE));
    assert_int_equal(net.reserve_bytes, 0);
    assert_ok(network_forward(CUDNN_FWD_MODE_INFERENCE));
    net.reserve_bytes = reserve_bytes;
    assert_int_equal(forward(), CUDNN_STATUS_BAD_PARAM);
}

static void the_weight_space_cannot_be_guessed(void **state)
{
    (void)state;
    network_build(EVEN);
    assert_true(network_matrix(0, 1) < network_matrix(0, 0));
    assert_true(network_matrix(1, 0) < network_matrix(0, 0));
    assert_true(network_bias(0, 0) < network_matrix(0, 0));
    assert_true(isnan(download_one(net.weights + network_matrix(0, 0) - 1)));
    assert_int_equal((network_matrix(0, 0) + UNITS * INPUTS) * sizeof(float), net.weight_bytes);
}

static void persistent_algorithms_need_narrow_layers_and_equal_lengths(void **state)
{
    (void)state;
    network_build(with_algorithm(RAGGED, CUDNN_RNN_ALGO_PERSIST_STATIC));
    assert_int_equal(forward(), CUDNN_STATUS_NOT_SUPPORTED);
    struct recipe recipe = with_algorithm(RAGGED, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H);
    network_build(recipe);
    assert_int_equal(forward(), CUDNN_STATUS_NOT_SUPPORTED);

    recipe.lengths[1] = recipe.lengths[2] = STEPS;
    recipe.units = 192;
    network_build(recipe);
    assert_ok(forward());
    assert_int_equal(network_backward_data(), CUDNN_STATUS_NOT_SUPPORTED);
    recipe.units++;
    network_build(recipe);
    assert_int_equal(forward(), CUDNN_STATUS_NOT_SUPPORTED);
}

static void persistent_algorithms_can_be_made_to_fail(void **state)
{
    (void)state;
    reset_with("STANDIN_FAIL_PERSISTENT", "1");
    network_build(EVEN);
    assert_ok(forward());
    network_build(with_algorithm(EVEN, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H));
    assert_int_equal(forward(), CUDNN_STATUS_NOT_SUPPORTED);
    standin_fail_persistent(false);
    assert_ok(forward());
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        NETWORK_CHECK(passes_must_follow_each_other),
        NETWORK_CHECK(operands_must_last_until_the_backward_passes),
        NETWORK_CHECK(device_lengths_are_null_or_a_lasting_copy),
        NETWORK_CHECK(x_and_y_must_agree),
        NETWORK_CHECK(only_an_lstm_has_a_cell_state),
        NETWORK_CHECK(only_the_packed_layout_goes_without_padded_io),
        NETWORK_CHECK(sizes_serve_one_algorithm_and_mode),
        NETWORK_CHECK(the_weight_space_cannot_be_guessed),
        NETWORK_CHECK(persistent_algorithms_need_narrow_layers_and_equal_lengths),
        NETWORK_CHECK(persistent_algorithms_can_be_made_to_fail),
    };
    return cmocka_run_group_tests_name("stand-in LSTM rules", checks, NULL, NULL);
}
