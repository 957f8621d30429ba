/* However a run is launched and fed, it gives the same numbers; and they are the CPU's. */
#include "tests/cuda/rig.h"

#include <stdlib.h>

enum {
    STEPS_PER_EDIT = 2
};

#define TOLERANCE 1e-4

/* Every live setting that bears on a step. Two steps follow each, and none waits for the last. */
static const char *const edits[] = {
    "lr=0.03",
    "momentum=0.5 weight_decay=0.01",
    "batch_size=7 sync=on",
    "clip_norm=0.05 sync=off",
    "accumulate=3",
    "schedule=cosine warmup=0.5 epochs=20",
    "dropout_scale=0.5 accumulate=1",
    "mode=deterministic clip_norm=0",
};

/* These amplify rounding, so that only runs on one device can be compared across them. */
static const char *const rougher_edits[] = {
    "optimizer=adam lr=0.001",
    "precision=tf32",
    "precision=bf16 optimizer=rmsprop",
    "precision=fp32 mode=benchmark optimizer=adamw",
};

static void go_through(Rig *rig, const char *const *list, int count)
{
    for (int i = 0; i < count; i++) {
        rig_edit(rig, list[i]);
        rig_expect(rig, rig_submit(rig, STEPS_PER_EDIT));
    }
    rig_expect(rig, rig_train(rig, 0));
}

static void assert_close(const char *what, const float *got, const float *expected, int64_t count,
                         double tolerance)
{
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(expected[i]));
    }
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(got[i] - expected[i]) <= tolerance * largest)) {
            fail_msg("%s %d is %.9g, not %.9g", what, (int)i, got[i], expected[i]);
        }
    }
}

static void assert_same_state(Rig *rig, Rig *other, double tolerance)
{
    static const char *const names[] = {"parameter", "gradient", "moment", "statistic",
                                        "mean gradient"};
    assert_int_equal(rig->loss_count, other->loss_count);
    assert_close("loss", rig->losses, other->losses, rig->loss_count, tolerance);
    for (StateKind kind = 0; kind < RIG_STATE_KINDS; kind++) {
        float *got = rig_read(rig, kind);
        float *expected = rig_read(other, kind);
        assert_close(names[kind], got, expected, model_state_floats(&rig->job.model, kind),
                     tolerance);
        free(got);
        free(expected);
    }
}

static void assert_same_validation(Rig *rig, Rig *other, double tolerance)
{
    Rig *rigs[] = {rig, other};
    float scores[2][2];
    float predictions[2][RIG_MAX_LOSSES];
    int count = (int)rig->job.dataset.validation.count;
    for (int i = 0; i < COUNT_OF(rigs); i++) {
        Score score = rig_validate(rigs[i]);
        scores[i][0] = (float)score.loss;
        scores[i][1] = (float)score.metric;
        Backend *backend = rigs[i]->engine.backend;
        rig_expect(rigs[i], backend->calls->read_predictions(backend, predictions[i], count,
                                                             &rigs[i]->error));
    }
    assert_close("score", scores[0], scores[1], COUNT_OF(scores[0]), tolerance);
    assert_close("prediction", predictions[0], predictions[1], count, tolerance);
}

static void check_against_the_cpu(Subject subject)
{
    Rig *gpu = rig_open(subject, "");
    Rig *cpu = rig_open(subject, "device=cpu");
    go_through(gpu, edits, COUNT_OF(edits));
    go_through(cpu, edits, COUNT_OF(edits));
    assert_same_validation(gpu, cpu, TOLERANCE);
    assert_same_state(gpu, cpu, TOLERANCE);
    rig_close(gpu);
    rig_close(cpu);
}

static Rig *run_with_every_edit(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    go_through(rig, edits, COUNT_OF(edits));
    go_through(rig, rougher_edits, COUNT_OF(rougher_edits));
    return rig;
}

static void check_bit_for_bit(Subject subject)
{
    static const char *const others[] = {"graph=off", "data_path=stream"};
    Rig *usual = run_with_every_edit(subject, "graph=on data_path=resident");
    for (int i = 0; i < COUNT_OF(others); i++) {
        Rig *other = run_with_every_edit(subject, others[i]);
        assert_same_validation(other, usual, 0);
        assert_same_state(other, usual, 0);
        rig_close(other);
    }
    rig_close(usual);
}

static void a_perceptron_agrees(void **state)
{
    (void)state;
    check_against_the_cpu(subject_table);
    check_bit_for_bit(subject_table);
}

static void a_residual_network_agrees(void **state)
{
    (void)state;
    check_against_the_cpu(subject_images);
    check_bit_for_bit(subject_images);
}

static void a_stack_of_lstms_agrees(void **state)
{
    (void)state;
    check_against_the_cpu(subject_sequences);
    check_bit_for_bit(subject_sequences);
}

static void the_switches_flip_in_mid_run(void **state)
{
    (void)state;
    static const char *const flips[] = {"graph=off", "data_path=stream",   "graph=on",
                                        "sync=on",   "data_path=resident", "sync=off"};
    Rig *flipped = rig_open(subject_images, "");
    Rig *steady = rig_open(subject_images, "");
    go_through(flipped, flips, COUNT_OF(flips));
    rig_expect(steady, rig_train(steady, COUNT_OF(flips) * STEPS_PER_EDIT));
    assert_same_state(flipped, steady, 0);
    rig_close(flipped);
    rig_close(steady);
}

static void preparing_another_graph_leaves_the_state_alone(void **state)
{
    (void)state;
    Rig *disturbed = rig_open(subject_images, "");
    Rig *steady = rig_open(subject_images, "");
    rig_expect(disturbed, rig_train(disturbed, 1));
    rig_expect(steady, rig_train(steady, 1));
    rig_edit(disturbed, "batch_size=20");
    rig_make_ready(disturbed);
    assert_same_state(disturbed, steady, 0);
    rig_close(disturbed);
    rig_close(steady);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_perceptron_agrees),
        RIG_TEST(a_residual_network_agrees),
        RIG_TEST(a_stack_of_lstms_agrees),
        RIG_TEST(the_switches_flip_in_mid_run),
        RIG_TEST(preparing_another_graph_leaves_the_state_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
