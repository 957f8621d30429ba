/* Steps in bf16 on the CPU, with its instructions emulated; and which products are given to it. */
#include "backend/cpu/bf16_choice.h"
#include "cpu/bf16.h"
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "setups.h"

#include <string.h>

/* Of a gradient as a whole, in bf16's unit roundoffs. */
#define UNIT_ROUNDOFF 0x1p-8
#define MOST_ROUNDOFFS 3
#define LEAST_ROUNDOFFS 0.05

enum {
    MOST_INPUT_VALUES = 2500 /* of an op's case; emulating more takes long */
};

static Settings flags_for(Setup setup, const char *precision)
{
    Settings flags = setup_apply(setup);
    Error error;
    require(settings_set_named(&flags, "precision", precision, &error), &error);
    return flags;
}

static const Program *plan_step(SelftestRun *run)
{
    Error error;
    ProgramKey key =
        engine_key(&run->engine, PURPOSE_TRAIN, engine_full_batch(&run->engine), PART_TRAIN);
    const Program *program = engine_plan(&run->engine, key, &error);
    require(program != NULL, &error);
    return program;
}

static int nodes_run_by(const Program *program, const char *algorithm)
{
    int count = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        count += node_is_product(&program->graph->nodes[i]) &&
                 text_starts_with(program->reports[i].algorithm, algorithm);
    }
    return count;
}

/* ---- Ops ---- */

/* Fails unless the op agrees. Returns how many products the method took in bf16. */
static int count_agreeing(Setup setup, const OpType *op, const OpCase *test, const char *method)
{
    Settings flags = flags_for(setup, "bf16");
    SelftestRun run;
    Error error;
    Discrepancy worst = {0};
    require(selftest_open_op(&run, test, &flags, &error) &&
                selftest_check_op(&run, op, &worst, &error),
            &error);
    if (!discrepancy_is_tolerable(&worst)) {
        fail_msg("%s on %s: %s", selftest_op_name(op, test).text, setup_label(setup).text,
                 worst.subject.text);
    }
    int count = nodes_run_by(plan_step(&run), text_label("%s in bf16", method).text);
    selftest_close(&run);
    return count;
}

static void expect_op_agrees(Setup setup, const OpType *op, const OpCase *test)
{
    assert_true(count_agreeing(setup, op, test, setup.algorithm) > 0);
}

/* Wider than the ops' own cases, which have the many kinds of window. */
static const OpCase wide_cases[] = {
    {"pointwise",
     "{type: conv, channels: 67, kernel: 1}, relu, {type: conv, channels: 5, kernel: 1}",
     IMAGE(9, 11, 33), .batch = 2},
    {"window", "{type: conv, channels: 17, kernel: 3, padding: 1}", IMAGE(3, 5, 67), .batch = 2},
    {"strides", "{type: conv, channels: 65, kernel: 3, stride: 2, padding: 1}", IMAGE(5, 5, 13),
     .batch = 3},
};

/* Each set packs the weights in panels of its own width. */
static Setup next_setup(const char *algorithm)
{
    static const char *const sets[] = {"", "baseline", "avx2"};
    static int turn;
    turn++;
    const char *set = sets[turn % COUNT_OF(sets)];
    return (Setup){"cpu", processor_runs(set) ? set : "", algorithm, 1 + turn % 2};
}

static void expect_small_cases_agree(const OpType *op, const char *algorithm)
{
    for (const OpCase *test = op->cases; test->name; test++) {
        if (test->batch * shape_size(test->input) <= MOST_INPUT_VALUES) {
            expect_op_agrees(next_setup(algorithm), op, test);
        }
    }
}

static void every_pass_agrees_with_the_reference(void **state __attribute__((unused)))
{
    expect_small_cases_agree(&op_linear, "direct");
    expect_small_cases_agree(&op_linear, "panels");
    expect_small_cases_agree(&op_conv, "direct");
    expect_small_cases_agree(&op_conv_transpose, "direct");
    for (int i = 0; i < COUNT_OF(wide_cases); i++) {
        expect_op_agrees(next_setup("direct"), &op_conv, &wide_cases[i]);
    }
    expect_op_agrees(next_setup("panels"), &op_conv, &wide_cases[0]);
    expect_op_agrees(next_setup("batch unfolded"), &op_conv, &wide_cases[2]);
    for (const OpCase *test = op_loss.cases; test->name; test++) {
        if (text_starts_with(test->name, "in chunks")) {
            expect_op_agrees(next_setup("panels"), &op_loss, test);
        }
    }
}

/* So that the self-test checks the instructions, on a processor that has them. */
static void default_mode_rounds_a_case_of_each_op(void **state __attribute__((unused)))
{
    const OpType *const ops[] = {&op_linear, &op_conv, &op_loss};
    for (int i = 0; i < COUNT_OF(ops); i++) {
        const OpCase *test = ops[i]->cases;
        while (test->name && !strstr(test->name, "to round")) {
            test++;
        }
        assert_non_null(test->name);
        Setup setup = {"cpu", "", "", 2};
        assert_int_equal(
            count_agreeing(setup, ops[i], test, ops[i] == &op_loss ? "panels" : "direct"), 3);
    }
}

/* ---- Whole steps. Their activations have no kinks. ---- */

/* clang-format off */
static const SelftestCase perceptron = {
    "perceptron",
    "{type: linear, units: 40}, tanh, {type: linear, units: 33}, tanh, {type: linear, units: auto}",
    "loss: mse, optimizer: sgd, lr: 0.1, mode: deterministic, batch_size: 201",
    {VECTOR(9), VECTOR(2), .classes = 0}, .samples = 201};
static const SelftestCase language = {
    "language",
    "{type: embedding, units: 32}, {type: linear, units: auto}",
    "loss: cross_entropy, optimizer: sgd, lr: 0.1, mode: deterministic, batch_size: 3",
    {VECTOR(11), SEQUENCE(11, 1), .classes = 1003, .ids = 1003}, .samples = 3};
/* Wide rows elsewhere in the chain make its tiles short. */
static const SelftestCase short_tiles = {
    "short tiles",
    "{type: linear, units: 4}, {type: linear, units: 32}, {type: linear, units: 32}, "
    "{type: linear, units: auto}",
    "loss: mse, batch_size: 40",
    {VECTOR(5000), VECTOR(2), .classes = 0}, .samples = 40};
/* clang-format on */

static void open_model(SelftestRun *run, const SelftestCase *test, const char *precision)
{
    Settings flags = flags_for((Setup){"cpu", "", "", 2}, precision);
    Error error;
    require(selftest_open(run, test, &flags, &error) && selftest_reset(run, &error), &error);
}

static const float *find_gradient(SelftestRun *run, const SelftestCase *test, const char *precision)
{
    Error error;
    open_model(run, test, precision);
    require(engine_step(&run->engine, NULL, &error) && selftest_read(run, &error), &error);
    return run->state[STATE_GRADIENTS];
}

/* Three products of the model are to be in bf16: one layer's passes. */
static void expect_step_in_bf16(const SelftestCase *test, const char *algorithm)
{
    SelftestRun runs[3];
    const float *wanted = find_gradient(&runs[0], test, "fp32");
    const float *found = find_gradient(&runs[1], test, "bf16");
    const float *again = find_gradient(&runs[2], test, "bf16");
    assert_int_equal(nodes_run_by(plan_step(&runs[0]), algorithm), 0);
    assert_int_equal(nodes_run_by(plan_step(&runs[1]), algorithm), 3);
    assert_int_equal(plan_step(&runs[1])->region_count, plan_step(&runs[0])->region_count);

    int64_t count = runs[0].job.model.store.trainable_floats;
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        errors += pow(found[i] - wanted[i], 2);
        squares += pow(wanted[i], 2);
    }
    double roundoffs = sqrt(errors / squares) / UNIT_ROUNDOFF;
    printf("measured: the gradient of the %s case is %.2f roundoffs of bf16 from fp32's\n",
           test->name, roundoffs);
    assert_true(roundoffs > LEAST_ROUNDOFFS && roundoffs < MOST_ROUNDOFFS);
    assert_memory_equal(found, again, (size_t)count * sizeof(float));
    for (int i = 0; i < COUNT_OF(runs); i++) {
        selftest_close(&runs[i]);
    }
}

static void wide_layers_are_rounded_within_their_chain(void **state __attribute__((unused)))
{
    expect_step_in_bf16(&perceptron, "direct in bf16");
}

static void the_output_layer_is_rounded_in_chunks(void **state __attribute__((unused)))
{
    expect_step_in_bf16(&language, "panels in bf16");
}

static void short_tiles_stay_in_fp32(void **state __attribute__((unused)))
{
    SelftestRun run;
    open_model(&run, &short_tiles, "bf16");
    assert_true(nodes_run_by(plan_step(&run), "direct, ") > 0);
    assert_int_equal(nodes_run_by(plan_step(&run), "direct in bf16"), 0);
    selftest_close(&run);
}

/* ---- Choices on described processors ---- */

static const Bf16Support both_gain = {&bf16_kernels_emulated, .kernels_gain = true,
                                      .has_onednn = true, .onednn_gains = true};
static const Bf16Support onednn_gains = {&bf16_kernels_emulated, .has_onednn = true,
                                         .onednn_gains = true};
static const Bf16Support neither_gains = {&bf16_kernels_emulated, .has_onednn = true};

static Product layer_of(int batch, int side, int kernel, int inputs, int outputs)
{
    WindowAxis axis = window_axis(kernel, 1, kernel / 2);
    return (Product){PASS_FORWARD,
                     shape_image(side, side, inputs),
                     shape_image(side, side, outputs),
                     {axis, axis},
                     .groups = 1,
                     .tile = batch};
}

static void expect_choices(Product product, Choice in_fp32, const char *if_both_gain,
                           const char *if_onednn_gains)
{
    const CpuKernels *kernels = &cpu_kernels_baseline;
    assert_string_equal(choice_name(bf16_choose(kernels, both_gain, &product, in_fp32)).text,
                        if_both_gain);
    assert_string_equal(choice_name(bf16_choose(kernels, onednn_gains, &product, in_fp32)).text,
                        if_onednn_gains);
    assert_false(bf16_choose(kernels, neither_gains, &product, in_fp32).in_bf16);
}

static void products_are_rounded_only_where_that_gains(void **state __attribute__((unused)))
{
    Choice direct = {METHOD_TILES, .algorithm = cpu_kernels_baseline.direct};
    Choice winograd = {METHOD_TILES, .algorithm = cpu_kernels_baseline.winograd};
    Choice by_batch = {METHOD_BATCH, .batch_algorithm = cpu_kernels_baseline.batch_winograd};
    Choice unfolded = {METHOD_BATCH, .batch_algorithm = cpu_kernels_baseline.unfolded};
    Choice panels = {.method = METHOD_PANELS};
    Choice onednn = {.method = METHOD_ONEDNN};
    expect_choices(layer_of(5000, 1, 1, 128, 64), direct, "direct in bf16", "direct");
    expect_choices(layer_of(5000, 1, 1, 32, 1), direct, "direct", "direct");
    expect_choices(layer_of(32, 56, 3, 64, 64), winograd, "Winograd", "Winograd");
    expect_choices(layer_of(32, 7, 3, 512, 512), by_batch, "batch Winograd", "batch Winograd");
    expect_choices(layer_of(32, 7, 3, 512, 512), unfolded, "batch unfolded in bf16",
                   "batch unfolded");
    expect_choices(layer_of(512, 1, 1, 768, 3072), panels, "panels in bf16", "oneDNN 0 in bf16");
    expect_choices(layer_of(64, 1, 1, 768, 3072), panels, "panels in bf16", "panels");
    expect_choices(layer_of(8, 1, 1, 768, 3072), panels, "panels", "panels");
    expect_choices(layer_of(32, 7, 3, 512, 512), onednn, "oneDNN 0 in bf16", "oneDNN 0 in bf16");
    expect_choices(layer_of(1, 7, 3, 512, 512), onednn, "oneDNN 0", "oneDNN 0");
}

static void benchmark_mode_is_offered_both_precisions(void **state __attribute__((unused)))
{
    const CpuKernels *kernels = &cpu_kernels_baseline;
    Choice candidates[MAX_CHOICES] = {{METHOD_TILES, .algorithm = kernels->direct},
                                      {METHOD_TILES, .algorithm = kernels->winograd},
                                      {.method = METHOD_ONEDNN}};
    int count = bf16_add_candidates(kernels, neither_gains, candidates, 3);
    Phrase names = {""};
    for (int i = 0; i < count; i++) {
        TEXT_APPEND(names.text, "%s; ", choice_name(candidates[i]).text);
    }
    assert_string_equal(names.text,
                        "direct in bf16; oneDNN 0 in bf16; direct; Winograd; oneDNN 0; ");
}

static int on_pairs(void **state __attribute__((unused)))
{
    return setenv("NNTUI_CPU_BF16", "emulated", 1);
}

static int on_amx(void **state __attribute__((unused)))
{
    return setenv("NNTUI_CPU_BF16", "emulated-amx", 1);
}

int main(void)
{
    const struct CMUnitTest steps[] = {
        cmocka_unit_test(every_pass_agrees_with_the_reference),
        cmocka_unit_test(wide_layers_are_rounded_within_their_chain),
        cmocka_unit_test(the_output_layer_is_rounded_in_chunks),
    };
    const struct CMUnitTest choices[] = {
        cmocka_unit_test(default_mode_rounds_a_case_of_each_op),
        cmocka_unit_test(short_tiles_stay_in_fp32),
        cmocka_unit_test(products_are_rounded_only_where_that_gains),
        cmocka_unit_test(benchmark_mode_is_offered_both_precisions),
    };
    return cmocka_run_group_tests(steps, on_pairs, NULL) +
           cmocka_run_group_tests(steps, on_amx, NULL) +
           cmocka_run_group_tests(choices, on_pairs, NULL);
}
