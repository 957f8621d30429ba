/* The small linear layers that end a model, which a GPU runs in one kernel with their loss. */
#include "tests/cuda/rig.h"

#include "base/file.h"
#include "train/profiler.h"

#include <stdlib.h>

#define ON_CHIP "perceptron-on-chip"
#define LINEAR(units) "{type: linear, units: " #units "}, "
#define HEAD "{type: linear, units: auto}"
#define DESCENT "]\ntrain: {optimizer: sgd, lr: 0.05, "
#define VALUES "{generator: quadratic, shape: [9], samples: 90, held_out: 0}"
#define CLASSES "{generator: shapes, shape: [3, 4, 4], samples: 50, held_out: 0}"

enum {
    STEPS = 4,
    LAYERS_OF_DEEP = 4,
};

static const Subject deep = {
    "layers: [" LINEAR(37) "relu, " LINEAR(150) "gelu, " LINEAR(45) "tanh, " HEAD DESCENT
                                                                    "loss: mse, batch_size: 67}",
    VALUES,
};

static int layers_on_chip(const Program *program)
{
    const Region *region = program->regions;
    while (!region_find(region, &op_loss)) {
        region++;
    }
    int count = 0;
    for (int i = 0; text_equal(region->reports->engine, ON_CHIP) && i < region->count; i++) {
        count += node_is(&region->nodes[i], &op_linear, PASS_FORWARD);
    }
    return count;
}

static Rig *train(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

static void assert_same_training(Rig *rig, Rig *other)
{
    for (int i = 0; i < STEPS; i++) {
        assert_true(fabsf(rig->losses[i] - other->losses[i]) <= 1e-5 * other->losses[i]);
    }
    float *found = rig_read(rig, STATE_GRADIENTS);
    float *expected = rig_read(other, STATE_GRADIENTS);
    int64_t count = model_state_floats(&rig->job.model, STATE_GRADIENTS);
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(expected[i]));
    }
    assert_true(largest > 0);
    for (int64_t i = 0; i < count; i++) {
        assert_true(fabsf(found[i] - expected[i]) <= 1e-5 * largest);
    }
    free(found);
    free(expected);
}

static void expect_as_on_the_cpu(Subject subject, const char *settings, int layers)
{
    Rig *gpu = train(subject, text_label("verify=on graph=off %s", settings).text);
    Rig *cpu = train(subject, text_label("device=cpu %s", settings).text);
    assert_string_equal(gpu->notices, "");
    assert_int_equal(layers_on_chip(rig_make_ready(gpu)), layers);
    assert_same_training(gpu, cpu);
    rig_close(gpu);
    rig_close(cpu);
}

static void it_trains_as_the_cpu_does(void **state)
{
    (void)state;
    expect_as_on_the_cpu(deep, "", LAYERS_OF_DEEP);
    expect_as_on_the_cpu(
        (Subject){"layers: [flatten, {type: linear, units: 21, bias: false}, silu, " HEAD DESCENT
                  "batch_size: 19, label_smoothing: 0.1,\n"
                  "  class_weights: [1, 2, 1, 3, 1, 1, 0.5, 1, 1, 2]}",
                  CLASSES},
        "accumulate=2 ema=0.9", 2);
    expect_as_on_the_cpu((Subject){"layers: [" LINEAR(7) "batchnorm, " LINEAR(5) HEAD
                                   ", sigmoid" DESCENT "loss: smooth_l1, batch_size: 40}",
                                   VALUES},
                         "", 2);
}

static void frozen_and_shared_layers_get_the_right_gradients(void **state)
{
    (void)state;
    Subject named = {"layers: [{type: linear, name: a, units: 6}, tanh,\n"
                     "  {type: linear, name: b, units: 6}, tanh, " HEAD DESCENT
                     "loss: mse, batch_size: 30}",
                     VALUES};
    expect_as_on_the_cpu(named, "freeze=a", 3);
    expect_as_on_the_cpu(named, "freeze=b", 3);
    expect_as_on_the_cpu((Subject){"layers: [{type: linear, name: a, units: 9}, tanh,\n"
                                   "  {type: linear, share: a, units: 9}, tanh, " HEAD DESCENT
                                   "loss: mse, batch_size: 30}",
                                   VALUES},
                         "", 3);
}

/* A T4 holds 40 blocks, and no more than 14 rows of this model fit in one. */
static void a_block_may_take_several_tiles(void **state)
{
    (void)state;
    setenv("STANDIN_CARD", "t4", 1);
    standin.reset();
    unsetenv("STANDIN_CARD");
    Subject wide = {"layers: [" LINEAR(470) "tanh, " HEAD DESCENT "loss: mse, batch_size: 601}",
                    "{generator: quadratic, shape: [2], samples: 601, held_out: 0}"};
    Rig *rig = rig_open(wide, "verify=on graph=off");
    assert_int_equal(layers_on_chip(rig_make_ready(rig)), 2);
    assert_string_equal(rig->notices, "");
    rig_close(rig);
}

static void expect_division(const char *card, const char *algorithm)
{
    setenv("STANDIN_CARD", card, 1);
    standin.reset();
    unsetenv("STANDIN_CARD");
    standin.skip_work(STANDIN_SKIP_LARGE_KERNELS);
    Subject narrow = {"layers: [" LINEAR(8) "tanh, " HEAD DESCENT "loss: mse, batch_size: 8640}",
                      "{generator: quadratic, shape: [2], samples: 8640, held_out: 0}"};
    Rig *rig = rig_open(narrow, "graph=off");
    assert_string_equal(rig_make_ready(rig)->regions[1].reports->algorithm, algorithm);
    rig_close(rig);
}

/* Each of a T4's 40 multiprocessors holds one block, and each of an A100's 108 two. */
static void the_rows_go_to_the_blocks_that_a_card_holds(void **state)
{
    (void)state;
    expect_division("t4", "on chip, 216 rows at a time");
    expect_division("a100", "on chip, 40 rows at a time");
}

/* Going backward there are two products for each one forward, but for the first layer's one. */
static void the_profile_divides_its_time_between_the_passes(void **state)
{
    (void)state;
    Rig *rig = rig_open(deep, "graph=off batch_size=3");
    Program *program = rig_make_ready(rig);
    program->regions[1].reports->milliseconds = 1;
    Profiler profiler = {0};
    profiler_add_sample(&profiler, program);
    Event *event = profiler_event(&profiler, program);
    const OptionalNumber *phases = event->profile.phases.ms;
    assert_true(fabs(phases[PHASE_FORWARD].value - 1.0 / 3) < 0.02);
    assert_true(fabs(phases[PHASE_FORWARD].value + phases[PHASE_BACKWARD].value - 1) < 1e-6);
    assert_true(profile_estimates(&event->profile, PHASE_BACKWARD));
    assert_false(profile_estimates(&event->profile, PHASE_DATA));
    event_free(event);
    profiler_reset(&profiler);
    rig_close(rig);
}

static void wide_layers_are_left_to_cublas(void **state)
{
    (void)state;
    Subject wide = {"layers: [" LINEAR(300) LINEAR(300) HEAD DESCENT "loss: mse}", VALUES};
    Rig *rig = rig_open(wide, "graph=off batch_size=2");
    assert_int_equal(layers_on_chip(rig_make_ready(rig)), 1);
    rig_close(rig);
}

static void a_wrong_kernel_gives_way_to_cublas(void **state)
{
    (void)state;
    static const char *const plants[][2] = {{"train_perceptron", "fp32"},
                                            {"train_perceptron", "bf16"},
                                            {"add_perceptron_gradients", "fp32"}};
    for (int i = 0; i < COUNT_OF(plants); i++) {
        file_remove_tree(path_cache_home().text);
        standin.wrong_kernel(plants[i][0]);
        Rig *rig =
            rig_open(deep, text_label("verify=on graph=off precision=%s", plants[i][1]).text);
        assert_int_equal(layers_on_chip(rig_make_ready(rig)), 0);
        assert_int_equal(rig->fallbacks, 1);
        assert_contains(rig->notices, ON_CHIP " gives wrong numbers in layer 0");
        assert_contains(rig->notices, "so cuBLAS takes its place");
        rig_close(rig);
    }
    Rig *later = rig_open(deep, "graph=off batch_size=3");
    assert_int_equal(layers_on_chip(rig_make_ready(later)), 0);
    assert_contains(later->notices, "layer 0 runs on cuBLAS, since an earlier run found " ON_CHIP);
    rig_close(later);
}

/* ---- A card on which the kernel is slow ---- */

static BackendCalls real;
static bool ran_on_chip;

static bool nominate_cublas(Backend *backend, const Program *program, const Node *node,
                            Nominee *nominee, Error *error)
{
    bool timed = real.nominate(backend, program, node, nominee, error);
    if (text_equal(program_report(program, node)->engine, ON_CHIP)) {
        assert_string_equal(nominee->engine.text, "");
        *nominee = (Nominee){{"perceptron-cublas"}, 1};
    }
    return timed;
}

static bool note_engine(Backend *backend, Program *program, const StepInputs *inputs,
                        RunOptions options, Error *error)
{
    ran_on_chip = layers_on_chip(program) > 0;
    return real.submit(backend, program, inputs, options, error);
}

static bool collect_slowly(Backend *backend, bool wait, StepResult *result, bool *ready,
                           Error *error)
{
    bool collected = real.collect(backend, wait, result, ready, error);
    result->busy_seconds = ran_on_chip ? 2 : 1;
    return collected;
}

static void benchmark_mode_takes_cublas_where_that_is_faster(void **state)
{
    (void)state;
    Rig *rig = rig_open(deep, "mode=benchmark batch_size=3");
    real = *rig->engine.backend->calls;
    BackendCalls scripted = real;
    scripted.nominate = nominate_cublas;
    scripted.submit = note_engine;
    scripted.collect = collect_slowly;
    rig->engine.backend->calls = &scripted;
    assert_int_equal(layers_on_chip(rig_make_ready(rig)), 0);

    Rig *usual = train(deep, "batch_size=3");
    rig_expect(rig, rig_train(rig, STEPS));
    assert_same_training(rig, usual);
    rig_close(usual);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(it_trains_as_the_cpu_does),
        RIG_TEST(frozen_and_shared_layers_get_the_right_gradients),
        RIG_TEST(wide_layers_are_left_to_cublas),
        RIG_TEST(a_wrong_kernel_gives_way_to_cublas),
        RIG_TEST(benchmark_mode_takes_cublas_where_that_is_faster),
        RIG_TEST(the_rows_go_to_the_blocks_that_a_card_holds),
        RIG_TEST(the_profile_divides_its_time_between_the_passes),
        RIG_TEST(a_block_may_take_several_tiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
