/* Loss scaling in fp16: a run that skips updates must be the run in fp32 that never saw their
 * batches, however many steps are in flight. */
#include "tests/cuda/rig.h"

#include "base/element.h"
#include "base/scaler.h"
#include "engine/snapshot.h"

enum {
    UPDATES = 12,
    BATCH = 8,
};

#define OVERFLOWING_SCALE 0x1p21
#define CHANGE_TOLERANCE 0.02

/* The last layer is a fused perceptron, and the gradients before it are narrow. */
static const Subject subject = {
    "layers: [{type: linear, units: 9}, tanh, {type: linear, units: 6}, layernorm,\n"
    "  {type: linear, units: auto}]\n"
    "train: {batch_size: 8, lr: 0.01, epsilon: 0.01, schedule: constant}\n",
    "{generator: quadratic, samples: 400, shape: [6]}\n",
};

static Rig *open_in(const char *precision, const char *settings)
{
    Phrase all;
    TEXT_FORMAT(all.text, "precision=%s mode=deterministic %s", precision, settings);
    return rig_open(subject, all.text);
}

static Rig *open_overflowing(const char *settings)
{
    Rig *rig = open_in("fp16", settings);
    rig->engine.position.loss_scale = OVERFLOWING_SCALE;
    return rig;
}

static Snapshot *snapshot_of(Rig *rig)
{
    Snapshot *snapshot = snapshot_take(&rig->engine, &rig->error);
    rig_expect(rig, snapshot != NULL);
    return snapshot;
}

/* Takes one update in fp16; and the same in fp32, unless it was skipped. */
static void update_both(Rig *scaled, Rig *plain)
{
    int batches = (int)scaled->engine.settings->accumulate;
    Position before = scaled->engine.position;
    const Position *after = &scaled->engine.position;
    rig_expect(scaled, rig_train(scaled, batches));
    bool is_skipped = after->skipped_updates > before.skipped_updates;
    assert_true(after->loss_scale == (is_skipped ? before.loss_scale / 2 : before.loss_scale));
    if (is_skipped) {
        plain->engine.position.steps += batches;
        plain->engine.position.cursor += (int64_t)batches * BATCH;
    } else {
        rig_expect(plain, rig_train(plain, batches));
    }
    assert_int_equal(after->updates, plain->engine.position.updates);
    assert_true(after->average_weight == plain->engine.position.average_weight);
}

/* `start` is NULL for a state that begins as zeros. */
static void expect_like_changes(const float *found, const float *wanted, const float *start,
                                int64_t count)
{
    double errors = 0;
    double changes = 0;
    for (int64_t i = 0; i < count; i++) {
        errors += pow(found[i] - wanted[i], 2);
        changes += pow(wanted[i] - (start ? start[i] : 0), 2);
    }
    assert_true(changes > 0);
    assert_true(sqrt(errors / changes) < CHANGE_TOLERANCE);
}

static void expect_like_states(Rig *scaled, Rig *plain, const Snapshot *start)
{
    int64_t count = scaled->job.model.store.trainable_floats;
    Snapshot *found = snapshot_of(scaled);
    Snapshot *wanted = snapshot_of(plain);
    const float *weights = start->state[STATE_PARAMETERS];
    expect_like_changes(found->state[STATE_PARAMETERS], wanted->state[STATE_PARAMETERS], weights,
                        count);
    expect_like_changes(found->state[STATE_OPTIMIZER], wanted->state[STATE_OPTIMIZER], NULL, count);
    if (wanted->state[STATE_AVERAGE]) {
        expect_like_changes(found->state[STATE_AVERAGE], wanted->state[STATE_AVERAGE], weights,
                            count);
    }
    snapshot_free(found);
    snapshot_free(wanted);
}

static void expect_same_snapshots(Rig *one, Rig *other)
{
    Snapshot *found = snapshot_of(one);
    Snapshot *wanted = snapshot_of(other);
    assert_true(found->position.loss_scale == wanted->position.loss_scale);
    assert_int_equal(found->position.skipped_updates, wanted->position.skipped_updates);
    assert_int_equal(found->position.calm_updates, wanted->position.calm_updates);
    assert_int_equal(found->block.bytes, wanted->block.bytes);
    assert_memory_equal(found->block.data, wanted->block.data, wanted->block.bytes);
    snapshot_free(found);
    snapshot_free(wanted);
}

static void check_skipping(const char *settings)
{
    Rig *scaled = open_overflowing(settings);
    Rig *plain = open_in("fp32", settings);
    Snapshot *start = snapshot_of(scaled);
    for (int update = 0; update < UPDATES; update++) {
        update_both(scaled, plain);
    }
    assert_in_range(scaled->engine.position.skipped_updates, 2, UPDATES - 3);
    expect_like_states(scaled, plain, start);
    assert_int_equal(scaled->fallbacks, 0);
    rig_close(plain);

    /* Rewound, and now with no wait between the steps. */
    Rig *hurried = open_overflowing(settings);
    rig_expect(hurried,
               rig_train(hurried, 3) && snapshot_restore(&hurried->engine, start, &hurried->error));
    rig_expect(hurried, rig_train(hurried, UPDATES * (int)hurried->engine.settings->accumulate));
    expect_same_snapshots(hurried, scaled);
    snapshot_free(start);
    rig_close(hurried);
    rig_close(scaled);
}

static void an_update_that_overflows_is_skipped_wholly(void **state)
{
    (void)state;
    check_skipping("optimizer=adamw weight_decay=0.5 ema=0.7 verify=on");
    check_skipping("optimizer=sgd clip_norm=0.5 accumulate=2 verify=on");
    check_skipping("optimizer=muon clip_norm=0.5 graph=off");
}

static void the_scale_doubles_after_an_interval_without_overflow(void **state)
{
    (void)state;
    Rig *rig = open_in("fp16", "");
    Position *position = &rig->engine.position;
    position->loss_scale = 4;
    position->calm_updates = SCALE_GROWTH_INTERVAL - 2;
    rig_expect(rig, rig_train(rig, 1));
    assert_true(position->loss_scale == 4);
    rig_expect(rig, rig_train(rig, 3));
    assert_true(position->loss_scale == 8);
    assert_int_equal(position->calm_updates, 2);
    assert_int_equal(position->skipped_updates, 0);
    rig_close(rig);
}

static void an_overflow_that_is_pending_does_not_reach_another_precision(void **state)
{
    (void)state;
    Rig *rig = open_overflowing("accumulate=2");
    rig_expect(rig, rig_train(rig, 1));
    float *pending = rig_read(rig, STATE_ACCUMULATED);
    assert_false(floats_are_finite(pending, rig->job.model.store.trainable_floats));
    free(pending);
    Snapshot *snapshot = snapshot_of(rig);
    assert_true(snapshot_is_finite(snapshot));
    snapshot_free(snapshot);

    rig_edit(rig, "precision=fp32");
    rig_expect(rig, rig_train(rig, 2));
    assert_int_equal(rig->engine.position.updates, 1);
    assert_int_equal(rig->engine.position.skipped_updates, 1);
    snapshot = snapshot_of(rig);
    assert_true(snapshot_is_finite(snapshot));
    snapshot_free(snapshot);
    rig_close(rig);
}

static long kernels_in_a_step(const char *precision, const char *settings)
{
    Rig *rig = open_in(precision, settings);
    rig_expect(rig, rig_train(rig, 2));
    standin.reset();
    rig_expect(rig, rig_train(rig, UPDATES));
    struct standin_counters counters = standin_counters();
    rig_close(rig);
    assert_int_equal(counters.graph_launches, UPDATES);
    assert_int_equal(counters.kernel_launches, 0);
    assert_int_equal(counters.blocking_copies + counters.synchronisations, 0);
    return counters.executed_kernels / UPDATES;
}

static void scaling_waits_for_nothing_and_shares_its_launch_with_clipping(void **state)
{
    (void)state;
    assert_int_equal(kernels_in_a_step("fp16", ""), kernels_in_a_step("bf16", "") + 1);
    assert_int_equal(kernels_in_a_step("fp16", "clip_norm=1"),
                     kernels_in_a_step("bf16", "clip_norm=1"));
}

/* As in an imported `mask * -1e9`, for which YAML has no spelling. */
static void multiply_by_huge_constant(Graph *graph)
{
    for (Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op == &op_map && node->attributes.function == FUNCTION_MULTIPLY) {
            node->inputs[1] = NULL;
            node->attributes.loops.operands[1] = (Access){0};
            node->attributes.constants[1] = -1e9f;
        }
    }
}

static void a_huge_constant_stays_finite(void **state)
{
    (void)state;
    Subject cancelling = {
        "layers: [{type: linear, units: 9, name: a}, {type: multiply, name: b, from: [a, a]},\n"
        "  {type: subtract, name: c, from: [b, b]}, {type: add, from: [a, c]},\n"
        "  {type: linear, units: auto}]\n",
        subject.dataset};
    Rig *rig = rig_new(cancelling, "precision=fp16 batch_size=8", false);
    multiply_by_huge_constant(&rig->job.model.graph);
    rig_expect(rig, rig_start(rig) && rig_train(rig, 1));
    assert_true(isfinite(rig->losses[0]));
    rig_close(rig);
}

static void the_host_converts_every_number_both_ways(void **state)
{
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        float value = fp16_widen((uint16_t)bits);
        assert_true(isnan(value) ? isnan(fp16_widen(fp16_truncate(value)))
                                 : fp16_truncate(value) == bits);
    }
    assert_true(fp16_widen(0x7bff) == FP16_LARGEST && fp16_widen(1) == 0x1p-24f);
    assert_true(isinf(fp16_widen(fp16_truncate(2 * FP16_LARGEST))));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_update_that_overflows_is_skipped_wholly),
        RIG_TEST(the_scale_doubles_after_an_interval_without_overflow),
        RIG_TEST(an_overflow_that_is_pending_does_not_reach_another_precision),
        RIG_TEST(scaling_waits_for_nothing_and_shares_its_launch_with_clipping),
        RIG_TEST(a_huge_constant_stays_finite),
        cmocka_unit_test(the_host_converts_every_number_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
