/* The real cuDNN plans the built-in models, at full size, and the rarer kinds of convolution, for
 * each of the stand-in's cards. */
#include "tests/cuda/rig.h"

#include "base/builtin.h"
#include "program/fusions.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BF16_LSTM_VERSION = 91300
};

/* What a step of resnet50 moves, as in docs/performance.md. */
typedef struct {
    double wide;
    double narrow;
} Gigabytes;

static const Gigabytes plain_gigabytes = {23.27, 12.20};

typedef struct {
    const char *choice;
    const char *name;
    Precision last_precision;
    Gigabytes gigabytes;
} Card;

/* A layer each as in ResNeXt, ShuffleNet, ConvNeXt, DeepLab and a U-Net; then groups that the pad
 * channels do not fit, and uneven padding. */
static const Subject unusual_images = {
    "layers: [{type: conv, channels: 128, kernel: [1, 7], padding: [0, 3]},\n"
    "  {type: conv, channels: 128, kernel: 3, padding: 1, groups: 32},\n"
    "  {type: conv, channels: 58, kernel: 3, padding: 12, dilation: 12},\n"
    "  {type: conv, channels: 58, kernel: 3, stride: 2, padding: 1, groups: depthwise},\n"
    "  {type: conv_transpose, channels: 96, kernel: 2, stride: 2},\n"
    "  {type: conv, channels: 96, kernel: 7, padding: 3, groups: depthwise},\n"
    "  {type: conv, channels: 30, kernel: 4, padding: same, groups: 3},\n"
    "  global_avgpool, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, batch_size: 32}",
    "{generator: shapes, shape: [3, 56, 56]}",
};

static const Subject unusual_sequences = {
    "layers: [{type: conv, channels: 64, kernel: 5, dilation: 4, padding: same},\n"
    "  {type: conv, channels: 128, kernel: 31, padding: 15, groups: depthwise},\n"
    "  {type: linear, units: auto}]\n"
    "train: {loss: mse, batch_size: 32}",
    "{generator: sequences, shape: [500, 9], samples: 64, held_out: 32}",
};

static void check_report(const NodeReport *report, ProgramKey key)
{
    assert_contains(report->algorithm, "cuDNN engine");
    assert_false(key.mode == MODE_DETERMINISTIC && report->nondeterministic);
    assert_false(key.precision == PRECISION_FP32 && report->tensor_cores);
}

static ProgramKey key_of(Rig *rig, Precision precision, Mode mode)
{
    ProgramKey key =
        engine_key(&rig->engine, PURPOSE_TRAIN, rig->job.settings.batch_size, PART_TRAIN);
    key.precision = precision;
    key.mode = mode;
    return key;
}

/* Whether this cuDNN is too old for the model in bf16, in which case the refusal is checked. */
static bool refuses_bf16(Rig *rig, const char *text)
{
    size_t (*cudnn_version)(void) = dlsym(RTLD_DEFAULT, "cudnnGetVersion");
    if (cudnn_version() >= FIRST_BF16_LSTM_VERSION || !strstr(text, "type: lstm")) {
        return false;
    }
    assert_null(engine_plan(&rig->engine, key_of(rig, PRECISION_BF16, MODE_DEFAULT), &rig->error));
    assert_contains(rig->error.text, "needs cuDNN 9.13");
    return true;
}

/* Returns how many of the convolutions use tensor cores. */
static int plan(Rig *rig, Precision precision, Mode mode)
{
    ProgramKey key = key_of(rig, precision, mode);
    const Program *program = engine_plan(&rig->engine, key, &rig->error);
    rig_expect(rig, program != NULL);

    int on_tensor_cores = 0;
    for (int i = 0; program && i < program->graph->node_count; i++) {
        const Node *node = &program->graph->nodes[i];
        if (node->op == &op_conv || node->op == &op_conv_transpose) {
            check_report(&program->reports[i], key);
            on_tensor_cores += program->reports[i].tensor_cores;
        }
    }
    return on_tensor_cores;
}

/* Copies in NCHW are left out, since they depend on the release of cuDNN. */
static void check_bytes(const Program *program, Gigabytes wanted)
{
    double bytes = 0;
    for (int i = 0; i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        bytes += text_equal(region->reports->engine, "conv-nchw")
                     ? region_bytes(program, region)
                     : program_bytes(program, region_leader(region));
    }
    bool is_narrow = precision_is_narrow(program->key.precision);
    assert_float_equal(bytes / 1e9, is_narrow ? wanted.narrow : wanted.wide, 0.01);
}

static void check_resnet_bytes(Rig *rig, const Card *card, Precision precision)
{
    ProgramKey key = key_of(rig, precision, MODE_DEFAULT);
    const Program *program = engine_plan(&rig->engine, key, &rig->error);
    rig_expect(rig, program != NULL);
    if (program) {
        check_bytes(program, card->gigabytes);
    }

    Preparer *preparer = &rig->engine.preparer;
    int earlier_bars = preparer->barred.count;
    rulings_add(&preparer->barred, "", BATCHNORM_ON_CHIP_ENGINE);
    rulings_add(&preparer->barred, "", BATCHNORM_POOLED_ENGINE);
    PreparedProgram plain = {0};
    rig_expect(rig, preparer_plan(preparer, &plain, key, &rig->error));
    check_bytes(&plain.program, plain_gigabytes);
    preparer_release(preparer, &plain);
    preparer->barred.count = earlier_bars;
}

/* `text` is the model's YAML. */
static void plan_model(const Card *card, Subject subject, const char *text)
{
    bool convolves = strstr(text, "type: conv") != NULL;
    Rig *rig = rig_new(subject, "", true);
    rig_expect(rig,
               engine_open(&rig->engine, &rig->job, (Progress){0}, ENGINE_INSISTS, &rig->error));
    const Device *device = &rig->engine.backend->device;
    assert_contains(device->name, card->name);
    assert_int_equal(device->has_tf32, card->last_precision >= PRECISION_TF32);
    assert_int_equal(device->has_bf16, card->last_precision >= PRECISION_BF16);

    for (Precision precision = PRECISION_FP32; precision <= card->last_precision; precision++) {
        if (precision == PRECISION_BF16 && refuses_bf16(rig, text)) {
            continue;
        }
        plan(rig, precision, MODE_DEFAULT);
        if (text_equal(subject.model, "resnet50")) {
            check_resnet_bytes(rig, card, precision);
        }
        int on_tensor_cores = plan(rig, precision, MODE_DETERMINISTIC);
        /* cuDNN also runs linear layers with groups, for which it may prefer plain cores. */
        if (convolves) {
            assert_int_equal(on_tensor_cores > 0, precision != PRECISION_FP32);
        }
    }
    if (text_equal(subject.model, "resnet50") && !device->has_bf16) {
        check_resnet_bytes(rig, card, PRECISION_FP16);
    }
    rig_close(rig);
}

static void plan_every_model(Card card)
{
    setenv("STANDIN_CARD", card.choice, true);
    standin.reset();
    unsetenv("STANDIN_CARD");
    for (const Builtin *model = builtin_models; model->name; model++) {
        bool needs_a_file = strstr(model->text, "dataset: fashion-mnist") != NULL;
        Subject subject = {model->name,
                           needs_a_file ? "{generator: shapes, shape: [1, 28, 28]}" : NULL};
        /* A language model needs text, and test_fused_attention.c plans its part of cuDNN. */
        if (!strstr(model->text, "tokenizer:")) {
            plan_model(&card, subject, model->text);
        }
    }
    plan_model(&card, unusual_images, unusual_images.model);
    plan_model(&card, unusual_sequences, unusual_sequences.model);
}

static void every_model_is_planned_for_a_t4(void **state)
{
    (void)state;
    plan_every_model((Card){"t4", "T4", PRECISION_FP32, {21.10, 11.11}});
}

static void every_model_is_planned_for_an_a100(void **state)
{
    (void)state;
    plan_every_model((Card){"a100", "A100", PRECISION_BF16, {18.10, 9.61}});
}

static void every_model_is_planned_for_an_h100(void **state)
{
    (void)state;
    plan_every_model((Card){"h100", "H100", PRECISION_BF16, {17.89, 9.51}});
}

static void every_model_is_planned_for_an_rtx5090(void **state)
{
    (void)state;
    plan_every_model((Card){"rtx5090", "RTX 5090", PRECISION_BF16, {18.10, 9.61}});
}

static void a_depthwise_layer_is_planned_with_the_engines_that_compile(void **state)
{
    (void)state;
    setenv("STANDIN_COMPILE_PLANS", "1", true);
    standin.reset();
    unsetenv("STANDIN_COMPILE_PLANS");
    Subject subject = {"layers: [{type: conv, channels: 58, kernel: 1},\n"
                       "  {type: conv, channels: 58, kernel: 3, padding: 1, groups: depthwise},\n"
                       "  global_avgpool, {type: linear, units: auto}]\n"
                       "train: {loss: cross_entropy, batch_size: 32}",
                       unusual_images.dataset};
    Rig *rig = rig_new(subject, "", true);
    rig_expect(rig,
               engine_open(&rig->engine, &rig->job, (Progress){0}, ENGINE_INSISTS, &rig->error));
    plan(rig, PRECISION_BF16, MODE_DETERMINISTIC);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_model_is_planned_for_a_t4),
        RIG_TEST(every_model_is_planned_for_an_a100),
        RIG_TEST(every_model_is_planned_for_an_h100),
        RIG_TEST(every_model_is_planned_for_an_rtx5090),
        RIG_TEST(a_depthwise_layer_is_planned_with_the_engines_that_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
