/* Errors planted between the engine and a back end, each of which the selftest must name. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "setups.h"

#include <string.h>

static const BackendCalls *honest;
static void (*spoil_inputs)(StepInputs *inputs);
static void (*spoil_gradient)(float *gradient);

static bool submit(Backend *backend, Program *program, const StepInputs *inputs, RunOptions options,
                   Error *error)
{
    StepInputs spoiled = *inputs;
    if (spoil_inputs) {
        spoil_inputs(&spoiled);
    }
    return honest->submit(backend, program, &spoiled, options, error);
}

static bool read_state(Backend *backend, StateKind kind, float *values, Error *error)
{
    bool read = honest->read_state(backend, kind, values, error);
    if (spoil_gradient && kind == STATE_GRADIENTS) {
        spoil_gradient(values);
    }
    return read;
}

/* With a ReLU, so that a kink is seen not to excuse a fault. */
static const SelftestCase victim = {
    .name = "victim",
    .layers = "{type: linear, units: 9}, relu, dropout, {type: linear, units: auto}",
    .train = "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 8",
    .task = {{SHAPE_VECTOR, 1, 1, 9}, {SHAPE_VECTOR, 1, 1, 2}, .classes = 0},
    .samples = 8,
};

static Discrepancy check_model(const SelftestCase *model)
{
    Settings flags = setup_apply((Setup){"cpu", "", "", 1});
    SelftestRun run;
    Error error;
    require(selftest_open(&run, model, &flags, &error), &error);
    honest = run.engine.backend->calls;
    static BackendCalls crooked;
    crooked = *honest;
    crooked.submit = submit;
    crooked.read_state = read_state;
    run.engine.backend->calls = &crooked;

    Discrepancy worst;
    require(selftest_check(&run, &worst, &error), &error);
    selftest_close(&run);
    spoil_inputs = NULL;
    spoil_gradient = NULL;
    return worst;
}

static void expect_caught(const char *subject)
{
    Discrepancy worst = check_model(&victim);
    assert_false(discrepancy_is_tolerable(&worst));
    assert_non_null(strstr(worst.subject.text, subject));
}

static void nothing_planted_passes(void **state __attribute__((unused)))
{
    Discrepancy worst = check_model(&victim);
    assert_true(discrepancy_is_tolerable(&worst));
    assert_int_equal(worst.steps_at_kinks, 0);
}

static void double_one_gradient(float *gradient)
{
    gradient[0] *= 2;
}

/* A high power of small numbers puts a value next to the ReLU's kink in every step. */
static void kinks_cannot_excuse_every_step(void **state __attribute__((unused)))
{
    SelftestCase kinked = victim;
    kinked.layers = "{type: linear, name: a, units: 9}, {type: multiply, from: [a, a, a, a, a, a]},"
                    "relu, {type: linear, units: auto}";
    Discrepancy honest_worst = check_model(&kinked);
    assert_true(discrepancy_is_tolerable(&honest_worst));

    spoil_gradient = double_one_gradient;
    Discrepancy worst = check_model(&kinked);
    assert_false(discrepancy_is_tolerable(&worst));
    assert_non_null(strstr(worst.subject.text, "the gradients differ in every step"));
}

static void raise_rate_slightly(StepInputs *inputs)
{
    inputs->update.rate *= 1.005f;
}

static void change_masks(StepInputs *inputs)
{
    inputs->dropout_key++;
}

static void wrong_inputs_are_caught(void **state __attribute__((unused)))
{
    spoil_inputs = raise_rate_slightly;
    expect_caught("the change of");
    spoil_inputs = change_masks;
    expect_caught("step 1");
}

static void transpose_one_pair(float *gradient)
{
    float *mirrored = &gradient[victim.task.input.channels];
    float kept = gradient[1];
    gradient[1] = *mirrored;
    *mirrored = kept;
}

static void lose_one_number(float *gradient)
{
    gradient[0] = NAN;
}

static void wrong_gradients_are_caught(void **state __attribute__((unused)))
{
    spoil_gradient = transpose_one_pair;
    expect_caught("0.weight");
    spoil_gradient = lose_one_number;
    expect_caught("the gradient of 0.weight");
}

/* ---- Single ops ---- */

static Shape short_input;

/* The device gets a zero for the last feature of one row, so that its sums lack one term. */
static bool write_short_row(Backend *backend, const Program *program, const Value *value,
                            Range samples, const float *values, Error *error)
{
    size_t bytes =
        (size_t)((samples.end - samples.begin) * shape_size(value->shape)) * sizeof(float);
    float *copy = memcpy(memory_new(1, bytes), values, bytes);
    if (program->key.purpose == PURPOSE_EVALUATE && shape_equal(value->shape, short_input)) {
        copy[value->shape.channels - 1] = 0;
    }
    bool written = honest->write_buffer(backend, program, value, samples, copy, error);
    free(copy);
    return written;
}

static void expect_dropped_term_caught(Setup setup, const OpType *op, const OpCase *test)
{
    Settings flags = setup_apply(setup);
    SelftestRun run;
    Error error;
    require(selftest_open_op(&run, test, &flags, &error), &error);
    Backend *backend = run.engine.backend;
    honest = backend->calls;
    static BackendCalls crooked;
    crooked = *honest;
    crooked.write_buffer = write_short_row;
    backend->calls = &crooked;
    short_input = test->input;

    for (Precision precision = 0; precision < PRECISION_AUTO; precision++) {
        if (!device_runs(&backend->device, &run.job.model, precision)) {
            continue;
        }
        Discrepancy worst;
        run.job.settings.precision = precision;
        require(selftest_check_op(&run, op, &worst, &error), &error);
        printf("measured: a term dropped from %s on %s in %s takes %.1f of the tolerance\n",
               selftest_op_name(op, test).text, setup.device, precision_names[precision],
               worst.error / worst.tolerance);
        assert_false(discrepancy_is_tolerable(&worst));
        assert_non_null(strstr(worst.subject.text, "of the output"));
    }
    selftest_close(&run);
}

static const OpCase *case_named(const OpType *op, const char *name)
{
    const OpCase *test = op->cases;
    while (test->name && !text_equal(test->name, name)) {
        test++;
    }
    assert_non_null(test->name);
    return test;
}

static void expect_dropped_terms_caught(Setup setup)
{
    expect_dropped_term_caught(setup, &op_linear, case_named(&op_linear, "wide"));
    expect_dropped_term_caught(setup, &op_conv, case_named(&op_conv, "strides, padding"));
}

static void a_dropped_term_is_caught_on_the_cpu(void **state __attribute__((unused)))
{
    expect_dropped_terms_caught((Setup){"cpu", "", "", 1});
}

static void a_dropped_term_is_caught_in_emulated_bf16(void **state __attribute__((unused)))
{
    setenv("NNTUI_CPU_BF16", "emulated", 1);
    expect_dropped_term_caught((Setup){"cpu", "", "", 1}, &op_linear,
                               case_named(&op_linear, "wide enough to round"));
    unsetenv("NNTUI_CPU_BF16");
}

static void a_dropped_term_is_caught_on_the_standin(void **state __attribute__((unused)))
{
    expect_dropped_terms_caught(setup_of_standin());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_planted_passes),
        cmocka_unit_test(kinks_cannot_excuse_every_step),
        cmocka_unit_test(wrong_inputs_are_caught),
        cmocka_unit_test(wrong_gradients_are_caught),
        cmocka_unit_test(a_dropped_term_is_caught_on_the_cpu),
        cmocka_unit_test(a_dropped_term_is_caught_in_emulated_bf16),
        cmocka_unit_test(a_dropped_term_is_caught_on_the_standin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
