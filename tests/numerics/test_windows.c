/* Convolutions and pools with random windows and groups, on every path, against their references;
 * and the nodes that their shape rules must refuse. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "ops/ops.h"
#include "setups.h"

#include <string.h>

enum {
    CASES_FOR_EACH_SETUP = 12,
    CASES_FOR_EACH_PRECISION = 8,
};

typedef struct {
    uint32_t seed;
    uint32_t draws;
} Dice;

static int draw(Dice *dice, int low, int high)
{
    float number = random_between(dice->seed, dice->draws++, (float)low, (float)high + 1);
    return (int)smaller((int64_t)number, high);
}

/* Mostly the usual one. */
static int draw_or(Dice *dice, int usual, int most)
{
    return draw(dice, 0, 1) ? usual : draw(dice, usual, most);
}

typedef struct {
    const OpType *op;
    Phrase layer;
    Shape input;
} Drawn;

typedef enum {
    KEY_KERNEL,
    KEY_STRIDE,
    KEY_PADDING,
    KEY_DILATION,
    KEY_OUTPUT_PADDING,
    KEY_COUNT,
} Key;

/* Returns a length that the axis fits. */
static int draw_axis(Dice *dice, const OpType *op, int longest, int values[KEY_COUNT])
{
    bool pools = op == &op_maxpool || op == &op_avgpool;
    int kernel = values[KEY_KERNEL] = draw(dice, 1, 7);
    int stride = values[KEY_STRIDE] = draw_or(dice, 1, 3);
    int dilation = values[KEY_DILATION] = op == &op_avgpool ? 1 : draw_or(dice, 1, 3);
    int span = (kernel - 1) * dilation + 1;
    int padding = values[KEY_PADDING] = draw(dice, 0, pools ? kernel / 2 : kernel);
    values[KEY_OUTPUT_PADDING] = draw(dice, 0, stride + padding - 1);
    int least = op == &op_conv_transpose
                    ? 1 + (int)divide_up(larger(2 * padding + 1 - span, 0), stride)
                    : (int)larger(span - 2 * padding, dilation);
    return least + draw_or(dice, 0, longest) + draw(dice, 0, 4);
}

static void draw_window(Dice *dice, Drawn *drawn)
{
    static const char *const names[KEY_COUNT] = {"kernel", "stride", "padding", "dilation",
                                                 "output_padding"};
    int down[KEY_COUNT];
    int across[KEY_COUNT];
    bool in_time = draw(dice, 0, 3) == 0;
    int height = draw_axis(dice, drawn->op, in_time ? 600 : 12, down);
    int width = draw_axis(dice, drawn->op, 36, across);
    drawn->input = in_time ? shape_sequence(height, 0) : shape_image(height, width, 0);

    Key end = drawn->op == &op_avgpool          ? KEY_DILATION
              : drawn->op == &op_conv_transpose ? KEY_COUNT
                                                : KEY_OUTPUT_PADDING;
    for (Key key = 0; key < end; key++) {
        Label value =
            in_time ? text_label("%d", down[key]) : text_label("[%d, %d]", down[key], across[key]);
        TEXT_APPEND(drawn->layer.text, ", %s: %s", names[key], value.text);
    }
}

static const char *draw_switch(Dice *dice)
{
    return draw(dice, 0, 1) ? "true" : "false";
}

static Drawn draw_case(uint32_t seed)
{
    const OpType *const ops[] = {&op_conv,           &op_conv,    &op_conv,   &op_conv_transpose,
                                 &op_conv_transpose, &op_maxpool, &op_avgpool};
    Dice dice = {random_key(seed, STREAM_DATA, 0), 0};
    Drawn drawn = {.op = ops[draw(&dice, 0, COUNT_OF(ops) - 1)]};
    TEXT_FORMAT(drawn.layer.text, "{type: %s", drawn.op->name);
    draw_window(&dice, &drawn);

    int groups = draw(&dice, 0, 1) ? draw(&dice, 1, 2) : draw(&dice, 3, 20);
    int widest = groups <= 2 ? 18 : 3;
    drawn.input.channels = groups * draw_or(&dice, 1, widest);
    if (drawn.op == &op_avgpool) {
        TEXT_APPEND(drawn.layer.text, ", count_include_pad: %s", draw_switch(&dice));
    }
    if (drawn.op == &op_avgpool || drawn.op == &op_maxpool) {
        TEXT_APPEND(drawn.layer.text, ", ceil_mode: %s}", draw_switch(&dice));
    } else {
        int channels = groups * draw_or(&dice, 1, widest);
        TEXT_APPEND(drawn.layer.text, ", groups: %d, channels: %d, bias: %s}", groups, channels,
                    draw_switch(&dice));
        TEXT_APPEND(drawn.layer.text, "%s", draw(&dice, 0, 1) ? ", relu" : "");
    }
    return drawn;
}

static bool case_agrees(Setup setup, const char *precision, Drawn drawn, int batch)
{
    OpCase test = {"window", drawn.layer.text, drawn.input, .batch = batch};
    Settings flags = setup_apply(setup);
    SelftestRun run;
    Error error;
    Discrepancy worst = {0};
    require(settings_set_named(&flags, "precision", precision, &error), &error);
    bool ran = selftest_open_op(&run, &test, &flags, &error) &&
               selftest_check_op(&run, drawn.op, &worst, &error);
    selftest_close(&run);
    if (!ran || !discrepancy_is_tolerable(&worst)) {
        fprintf(stderr, "%s on %s; %s, %s: %s\n", drawn.layer.text, shape_label(drawn.input).text,
                setup_label(setup).text, precision, ran ? worst.subject.text : error.text);
        return false;
    }
    return true;
}

static bool agrees(Setup setup, const char *precision, uint32_t seed)
{
    return case_agrees(setup, precision, draw_case(seed), 2 + (int)(seed % 2));
}

/* Each has several chunks, and channels that do not fill their last slice. */
static void convolutions_by_the_batch_agree(void **state __attribute__((unused)))
{
    const struct {
        Drawn drawn;
        int batch;
    } cases[] = {
        {{&op_conv, {"{type: conv, channels: 51, kernel: 3, padding: 1}, relu"}, IMAGE(5, 5, 67)},
         67},
        {{&op_conv_transpose,
          {"{type: conv_transpose, channels: 19, kernel: 3}, relu"},
          IMAGE(9, 7, 35)},
         3},
        {{&op_conv,
          {"{type: conv, channels: 5, kernel: 3, stride: 2, padding: [1, 3], dilation: [1, 2]}"},
          IMAGE(49, 51, 131)},
         3},
        {{&op_conv_transpose,
          {"{type: conv_transpose, channels: 7, kernel: 2, stride: 2}"},
          IMAGE(5, 6, 9)},
         3},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Setup setup = {"cpu", "", "batch", MAX_TEST_THREADS};
        assert_true(case_agrees(setup, "fp32", cases[i].drawn, cases[i].batch));
    }
}

static void random_windows_agree_on_the_cpu(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    int failures = 0;
    for (int i = 0; i < count * CASES_FOR_EACH_SETUP; i++) {
        failures += !agrees(setups[i % count], "fp32", (uint32_t)i);
    }
    assert_int_equal(failures, 0);
}

static void random_windows_agree_in_emulated_bf16(void **state __attribute__((unused)))
{
    setenv("NNTUI_CPU_BF16", "emulated", 1);
    int failures = 0;
    for (int i = 0; i < CASES_FOR_EACH_SETUP; i++) {
        failures += !agrees((Setup){"cpu", "", "direct", 1 + i % 2}, "bf16", (uint32_t)i);
    }
    unsetenv("NNTUI_CPU_BF16");
    assert_int_equal(failures, 0);
}

static void random_windows_agree_on_the_standin(void **state __attribute__((unused)))
{
    static const char *const precisions[] = {"fp32", "tf32", "bf16"};
    Setup setup = setup_of_standin();
    int failures = 0;
    for (int i = 0; i < COUNT_OF(precisions) * CASES_FOR_EACH_PRECISION; i++) {
        failures += !agrees(setup, precisions[i % COUNT_OF(precisions)], (uint32_t)i);
    }
    assert_int_equal(failures, 0);
}

/* ---- Shape rules ---- */

/* A sound convolution of 2 groups, from [6, 5, 5] to [4, 3, 3]. It points into itself. */
typedef struct {
    Value source;
    Value weight;
    Value bias;
    Node node;
} Parts;

static void make_sound(Parts *parts)
{
    Shape image = shape_image(5, 5, 6);
    Parameter weight = {.rank = 4, .dimensions = {4, 3, 3, 3}, .layout = LAYOUT_CHANNELS_LAST};
    *parts = (Parts){
        .source = {.type = type_of_batch(SCALAR_ACTIVATION, image), .shape = image},
        .weight.type = parameter_type(&weight),
        .bias.type = parameter_type(&(Parameter){.rank = 1, .dimensions = {4}}),
        .node = {&op_conv, .inputs = {&parts->source, &parts->weight, &parts->bias}},
    };
    parts->node.attributes.window = (Window){window_axis(3, 1, 0), window_axis(3, 1, 0)};
    parts->node.attributes.groups = 2;
    Type types[MAX_OPERANDS];
    assert_int_equal(op_conv.infer(&parts->node, types, &(Misfit){0}), 1);
    assert_true(shape_equal(type_sample(types), shape_image(3, 3, 4)));
}

/* Makes the parts sound again afterwards. */
static void expect_misfit(Parts *parts, const char *wanted)
{
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    assert_int_equal(parts->node.op->infer(&parts->node, types, &misfit), 0);
    if (!strstr(misfit.wanted.text, wanted)) {
        fail_msg("it takes '%s', and not '%s'", misfit.wanted.text, wanted);
    }
    make_sound(parts);
}

static void operands_that_do_not_fit_are_refused(void **state __attribute__((unused)))
{
    Parts parts;
    make_sound(&parts);
    parts.node.inputs[OPERAND_WEIGHT] = NULL;
    expect_misfit(&parts, "a weight of 4 axes");
    parts.weight.type.axes[3].size = 2;
    expect_misfit(&parts, "a weight of 4 axes");
    parts.weight.type.axes[0].per_sample = true;
    expect_misfit(&parts, "a weight of 4 axes");
    parts.weight.type.layout = LAYOUT_ROW_MAJOR;
    expect_misfit(&parts, "channels last");
    parts.weight.type.axes[1].size = 2;
    expect_misfit(&parts, "4 channels");
    parts.bias.type.axes[0].size = 5;
    expect_misfit(&parts, "a bias of [4]");
    parts.source.shape = shape_sequence(25, 6);
    expect_misfit(&parts, "images");
    parts.node.op = &op_conv_transpose;
    expect_misfit(&parts, "4 channels");
}

static void attributes_that_do_not_fit_are_refused(void **state __attribute__((unused)))
{
    Parts parts;
    Attributes *attributes = &parts.node.attributes;
    make_sound(&parts);
    attributes->groups = 0;
    expect_misfit(&parts, "0 groups");
    attributes->groups = 3;
    expect_misfit(&parts, "3 groups");
    attributes->window.down.stride = 0;
    expect_misfit(&parts, "stride and dilation from 1");
    attributes->window.across.after = -1;
    expect_misfit(&parts, "padding from 0");
    attributes->window.across.dilation = INT32_MAX;
    expect_misfit(&parts, "no further than");
    attributes->window.across.dilation = 3;
    expect_misfit(&parts, "at least [6, 3, 7]");

    parts.node.op = &op_avgpool;
    attributes->window.down.dilation = 2;
    expect_misfit(&parts, "no dilation");
    parts.node.op = &op_maxpool;
    attributes->window.down.after = 3;
    expect_misfit(&parts, "less padding");
    parts.node.op = &op_maxpool;
    attributes->window.down = (WindowAxis){2, 1, .dilation = 6, .before = 1, .after = 1};
    expect_misfit(&parts, "at least [6, 6, 1]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_that_do_not_fit_are_refused),
        cmocka_unit_test(attributes_that_do_not_fit_are_refused),
        cmocka_unit_test(random_windows_agree_on_the_cpu),
        cmocka_unit_test(convolutions_by_the_batch_agree),
        cmocka_unit_test(random_windows_agree_in_emulated_bf16),
        cmocka_unit_test(random_windows_agree_on_the_standin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
