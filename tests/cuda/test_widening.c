/* General arithmetic in 16 bits: what would leave fp16's range stays in fp32, and nothing else. */
#include "tests/cuda/rig.h"

enum {
    STEPS = 4
};

#define TOLERANCE 0.02

static const char *const dataset = "{generator: quadratic, samples: 40, shape: [6]}\n";

/* Each follows a linear layer of 9 units, and gives numbers of ordinary size. */
static const char *const large_squares =
    "{type: affine, scale: 2000, name: z}, {type: power, exponent: 2}, "
    "{type: mean, axis: 1, keepdim: true}, {type: rsqrt, name: r}, {type: multiply, from: [z, r]}";
static const char *const large_products =
    "{type: affine, scale: 2000, name: z}, {type: multiply, name: a, from: [z, z]}, "
    "{type: add, from: [a, z]}, {type: max, axis: 1, keepdim: true}, {type: sqrt, name: r}, "
    "{type: divide, from: [z, r]}";
static const char *const large_sums =
    "{type: affine, scale: 4000, shift: 10000, name: z}, {type: sum, axis: 1, keepdim: true, "
    "name: s}, {type: divide, from: [z, s]}, {type: affine, scale: 9}";
static const char *const large_exponentials =
    "{type: affine, shift: 12}, {type: exp, name: e}, {type: sum, axis: 1, keepdim: true, "
    "name: s}, {type: divide, from: [e, s]}";
static const char *const tiny_epsilon =
    "relu, {type: affine, shift: 1.0e-10}, log, {type: affine, scale: 0.05}";

static Rig *open_with(const char *layers, const char *precision, const char *settings)
{
    char model[1024];
    TEXT_FORMAT(model,
                "layers: [{type: linear, units: 9}, %s, {type: linear, units: auto}]\n"
                "train: {batch_size: 8, optimizer: sgd, lr: 0.01, schedule: constant}\n",
                layers);
    Phrase all;
    TEXT_FORMAT(all.text, "precision=%s %s", precision, settings);
    return rig_open((Subject){model, dataset}, all.text);
}

/* For the first weights, in whose change every gradient has a part. */
static void expect_same_change(const float *before, const float *wanted, const float *found,
                               int64_t count)
{
    double change = 0;
    double error = 0;
    for (int64_t i = 0; i < count; i++) {
        change += fabsf(wanted[i] - before[i]);
        error += fabsf(wanted[i] - found[i]);
    }
    assert_true(change > 0 && error <= TOLERANCE * change);
}

/* The scale starts at 1, so that no update is skipped. */
static void expect_as_in_fp32(const char *layers, const char *settings)
{
    Rig *wide = open_with(layers, "fp32", "");
    float *before = rig_read(wide, STATE_PARAMETERS);
    rig_expect(wide, rig_train(wide, STEPS));
    float *wanted = rig_read(wide, STATE_PARAMETERS);

    Rig *narrow = open_with(layers, "fp16", settings);
    narrow->engine.position.loss_scale = 1;
    rig_expect(narrow, rig_train(narrow, STEPS));
    float *found = rig_read(narrow, STATE_PARAMETERS);
    for (int step = 0; step < STEPS; step++) {
        assert_true(fabsf(narrow->losses[step] / wide->losses[step] - 1) <= TOLERANCE);
    }
    expect_same_change(before, wanted, found, wide->job.model.store.parameters[0].size);
    assert_int_equal(narrow->fallbacks, 0);
    free(before);
    free(wanted);
    free(found);
    rig_close(narrow);
    rig_close(wide);
}

static void what_leaves_the_range_of_fp16_trains_as_in_fp32(void **state)
{
    (void)state;
    expect_as_in_fp32(large_squares, "");
    expect_as_in_fp32(large_products, "");
    expect_as_in_fp32(large_sums, "");
    expect_as_in_fp32(large_exponentials, "");
    expect_as_in_fp32(tiny_epsilon, "");
}

static void wide_values_are_checked_and_recomputed(void **state)
{
    (void)state;
    char twice[1024];
    TEXT_FORMAT(twice,
                "%s, {type: linear, units: 9}, exp, {type: affine, shift: 1}, log, tanh, "
                "{type: linear, units: 9}, tanh",
                large_products);
    expect_as_in_fp32(twice, "verify=on recompute=on");
}

static bool widens(const char *layers, const char *precision)
{
    Rig *rig = open_with(layers, precision, "");
    bool has_wide_values = rig_make_ready(rig)->widening != NULL;
    rig_close(rig);
    return has_wide_values;
}

static void nothing_else_is_widened(void **state)
{
    (void)state;
    const char *gate = "{type: tanh, name: z}, {type: mean, axis: 1, keepdim: true}, "
                       "{type: sigmoid, name: g}, {type: multiply, from: [z, g]}, tanh";
    const char *scale =
        "{type: tanh, name: z}, {type: parameter, name: s, shape: 9, value: 1.0e-6},"
        "{type: multiply, name: a, from: [z, s]}, {type: add, from: [a, z]}";
    assert_true(widens(large_squares, "bf16"));
    assert_false(widens(large_squares, "tf32"));
    assert_false(widens(gate, "fp16"));
    assert_false(widens(scale, "fp16"));
    assert_false(widens("{type: power, exponent: 2}, flatten", "fp16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(what_leaves_the_range_of_fp16_trains_as_in_fp32),
        RIG_TEST(wide_values_are_checked_and_recomputed),
        RIG_TEST(nothing_else_is_widened),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
