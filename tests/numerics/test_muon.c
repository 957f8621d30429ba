/* Muon on the CPU's threads, and across a snapshot. */
#include "diagnose/selftest.h"
#include "engine/snapshot.h"
#include "graph/cases.h"
#include "setups.h"

/* A tall matrix and a wide one that the whole team shares, and two that threads take alone. */
static const OpCase large_and_small = {
    "large and small",
    "{type: linear, units: 2701}, {type: linear, units: 50}, {type: linear, units: 33}, "
    "{type: linear, units: 33}",
    VECTOR(49),
    .batch = 2,
    .train = "loss: mse, optimizer: muon, clip_norm: 1, no_decay: vectors",
};

static void any_team_agrees_with_the_reference(void **state __attribute__((unused)))
{
    for (int threads = 1; threads <= MAX_TEST_THREADS; threads++) {
        Settings flags = setup_apply((Setup){"cpu", "", "", threads});
        SelftestRun run;
        Error error;
        Discrepancy worst;
        require(selftest_open_op(&run, &large_and_small, &flags, &error) &&
                    selftest_check_op(&run, &op_update, &worst, &error),
                &error);
        if (!discrepancy_is_tolerable(&worst)) {
            fail_msg("with %d threads, %s", threads, worst.subject.text);
        }
        selftest_close(&run);
    }
}

static Snapshot *after_a_step(Engine *engine)
{
    Error error;
    require(engine_step(engine, NULL, &error) && engine_drain(engine, &error), &error);
    assert_true(engine_take(engine, &(Outcome){0}));
    engine_next_epoch(engine);
    Snapshot *snapshot = snapshot_take(engine, &error);
    require(snapshot != NULL, &error);
    return snapshot;
}

static void going_back_past_another_optimizer_repeats_the_step(void **state __attribute__((unused)))
{
    Settings flags = setup_apply((Setup){"cpu", "", "", MAX_TEST_THREADS});
    SelftestRun run;
    Error error;
    require(settings_set_named(&flags, "mode", "deterministic", &error) &&
                selftest_open_op(&run, &large_and_small, &flags, &error),
            &error);
    Snapshot *start = after_a_step(&run.engine);
    Snapshot *first = after_a_step(&run.engine);
    run.job.settings.optimizer = OPTIMIZER_SGD;
    snapshot_free(after_a_step(&run.engine));
    require(snapshot_restore(&run.engine, start, &error), &error);
    Snapshot *again = after_a_step(&run.engine);

    assert_memory_not_equal(first->block.data, start->block.data, first->block.bytes);
    assert_memory_equal(first->block.data, again->block.data, first->block.bytes);
    snapshot_free(start);
    snapshot_free(first);
    snapshot_free(again);
    selftest_close(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_team_agrees_with_the_reference),
        cmocka_unit_test(going_back_past_another_optimizer_repeats_the_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
