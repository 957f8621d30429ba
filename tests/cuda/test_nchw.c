/* Convolutions that run on copies of their tensors in NCHW. */
#include "tests/cuda/rig.h"

#include "program/fusions.h"

#include <stdlib.h>

#define PLANAR_ENGINE "conv-nchw"

enum {
    MOST_VARIANTS = 16
};

/* No size is a multiple of the squares that are copied, and the second layer's padding is uneven.
 */
static const Subject odd_sizes = {
    "layers: [{type: conv, channels: 37, kernel: 1}, {type: conv, channels: 5, kernel: [3, 2],\n"
    "  padding: same}, global_avgpool, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, batch_size: 3, precision: fp32}",
    "{generator: shapes, shape: [3, 9, 8], samples: 6, held_out: 0}",
};

static int set_up_t4(void **state)
{
    int status = rig_set_up(state);
    setenv("STANDIN_CARD", "t4", true);
    standin.reset();
    unsetenv("STANDIN_CARD");
    return status;
}

#define T4_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_t4, rig_tear_down)

static int planar_count(const Program *program)
{
    int count = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        count += text_equal(program->reports[i].engine, PLANAR_ENGINE);
    }
    return count;
}

/* As if benchmark mode had found NCHW the fastest for every convolution. */
static void prefer_planes(Rig *rig, PreparedProgram *prepared)
{
    ProgramKey key = engine_key(&rig->engine, PURPOSE_TRAIN, 3, PART_TRAIN);
    const Program *program = &prepared->program;
    rig_expect(rig, preparer_plan(&rig->engine.preparer, prepared, key, &rig->error));
    assert_int_equal(planar_count(program), 0);
    for (int i = 0; i < program->graph->node_count; i++) {
        rulings_add(&prepared->winners, node_problem(program, &program->graph->nodes[i]).text, "");
    }
    for (int variant = 0; variant < MOST_VARIANTS; variant++) {
        for (int i = 0; i < program->graph->node_count; i++) {
            if (!text_equal(program->reports[i].engine, PLANAR_ENGINE)) {
                prepared->winners.items[i].engine = text_label(PLANAR_ENGINE "/%d", variant);
            }
        }
        rig_expect(rig, preparer_plan(&rig->engine.preparer, prepared, key, &rig->error));
        if (planar_count(program) == 5) {
            return;
        }
    }
    fail_msg("only %d of five passes can take NCHW", planar_count(program));
}

/* Returns how many passes are still in NCHW after the first-use check. */
static int planar_after_check(Rig *rig)
{
    PreparedProgram prepared = {0};
    prefer_planes(rig, &prepared);
    Engine *engine = &rig->engine;
    Usage usage = {&engine->workload, engine_typical_inputs(engine, prepared.program.key),
                   .graph = true, .verify = true};
    rig_expect(rig, preparer_activate(&engine->preparer, &prepared, &usage, &rig->error));
    int count = planar_count(&prepared.program);
    preparer_release(&engine->preparer, &prepared);
    return count;
}

static void every_pass_is_right_in_nchw(void **state)
{
    (void)state;
    Rig *rig = rig_open(odd_sizes, "");
    assert_int_equal(planar_after_check(rig), 5);
    assert_string_equal(rig->notices, "");
    rig_close(rig);
}

static void wrong_copies_give_way_to_nhwc(void **state)
{
    (void)state;
    standin.wrong_kernel("transpose_squares");
    Rig *rig = rig_open(odd_sizes, "");
    assert_int_equal(planar_after_check(rig), 0);
    assert_contains(rig->notices, PLANAR_ENGINE " gives wrong numbers");
    rig_close(rig);
}

static long kernels_to_nominate(const char *settings)
{
    Rig *rig = rig_open(odd_sizes, settings);
    const Program *program = rig_make_ready(rig);
    Backend *backend = rig->engine.backend;
    long before = standin_counters().executed_kernels;
    const Node *first = &program->graph->nodes[1];
    Nominee nominee;
    assert_true(node_is_convolution(first));
    rig_expect(rig, backend->calls->nominate(backend, program, first, &nominee, &rig->error));
    long kernels = standin_counters().executed_kernels - before;
    rig_close(rig);
    return kernels;
}

/* The copies are the only kernels of ours in such a race. */
static void benchmark_mode_times_the_copies_in_fp32_alone(void **state)
{
    (void)state;
    assert_true(kernels_to_nominate("") > 0);
    assert_int_equal(kernels_to_nominate("precision=tf32"), 0);
}

static int planar_by_default(int channels, int size)
{
    Phrase model;
    TEXT_FORMAT(model.text,
                "layers: [{type: conv, channels: %d, kernel: 1}, {type: conv, channels: %d, "
                "kernel: 3, padding: 1}, global_avgpool, {type: linear, units: auto}]",
                channels, channels);
    Label dataset = text_label("{generator: shapes, shape: [3, %d, %d]}", size, size);
    Rig *rig = rig_new((Subject){model.text, dataset.text}, "precision=fp32", true);
    rig_expect(rig,
               engine_open(&rig->engine, &rig->job, (Progress){0}, ENGINE_INSISTS, &rig->error));
    const Program *program = engine_plan(
        &rig->engine, engine_key(&rig->engine, PURPOSE_TRAIN, 32, PART_TRAIN), &rig->error);
    rig_expect(rig, program != NULL);
    int count = program ? planar_count(program) : 0;
    rig_close(rig);
    return count;
}

static void a_t4_takes_winograds_method_where_the_copies_are_cheap(void **state)
{
    (void)state;
    assert_true(planar_by_default(256, 14) > 0);
    assert_int_equal(planar_by_default(64, 56), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        T4_TEST(every_pass_is_right_in_nchw),
        T4_TEST(wrong_copies_give_way_to_nhwc),
        RIG_TEST(benchmark_mode_times_the_copies_in_fp32_alone),
        T4_TEST(a_t4_takes_winograds_method_where_the_copies_are_cheap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
