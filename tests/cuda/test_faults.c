/* What happens when memory runs out, a capture fails or the device faults. */
#include "tests/cuda/rig.h"

#include <stdlib.h>

enum {
    STEPS = 2
};

static void assert_names_the_sizes(const Rig *rig)
{
    assert_int_equal(rig->error.kind, ERROR_MEMORY);
    assert_contains(rig->error.text, " needs ");
    assert_contains(rig->error.text, " is free");
}

static void any_allocation_may_fail_at_the_start(void **state)
{
    (void)state;
    int streamed = 0;
    bool reached = true;
    for (long nth = 1; reached; nth++) {
        Rig *rig = rig_new(subject_images, "", false);
        standin.reset();
        standin.fail_allocation(nth);
        if (rig_start(rig) && rig_train(rig, 1)) {
            reached = standin_counters().allocations >= nth;
            assert_int_equal(rig->engine.backend->device.must_stream, reached);
            streamed += reached;
        } else {
            assert_names_the_sizes(rig);
        }
        assert_int_equal(standin_counters().refusals, 0);
        rig_close(rig);
    }
    assert_int_equal(streamed, 2 * PART_COUNT);
}

/* Returns whether the edit got as far as the allocation that fails. */
static bool try_larger_batch(Subject subject, const char *settings, long nth,
                             const Rig *undisturbed)
{
    Rig *rig = rig_open(subject, settings);
    Label old_size = text_label("batch_size=%d", (int)rig->job.settings.batch_size);
    rig_expect(rig, rig_train(rig, STEPS));

    rig_edit(rig, "batch_size=10");
    long before = standin_counters().allocations;
    standin.fail_allocation(nth);
    bool fits = engine_make_ready(&rig->engine, &rig->error) != NULL;
    bool reached = standin_counters().allocations - before >= nth;
    standin.fail_allocation(0);
    assert_int_equal(fits, !reached);
    if (!fits) {
        assert_names_the_sizes(rig);
    }

    rig_edit(rig, old_size.text);
    rig_expect(rig, engine_make_ready(&rig->engine, &rig->error) && rig_train(rig, STEPS));
    assert_memory_equal(rig->losses, undisturbed->losses, sizeof rig->losses);
    rig_close(rig);
    return reached;
}

static void a_batch_that_does_not_fit_leaves_the_old_one_running(void **state)
{
    (void)state;
    const Subject subjects[] = {subject_images, subject_sequences};
    const char *settings = "batch_size=2 data_path=stream";
    for (int i = 0; i < COUNT_OF(subjects); i++) {
        Rig *undisturbed = rig_open(subjects[i], settings);
        rig_expect(undisturbed, rig_train(undisturbed, 2 * STEPS));
        long nth = 1;
        while (try_larger_batch(subjects[i], settings, nth, undisturbed)) {
            nth++;
        }
        assert_true(nth > 5);
        rig_close(undisturbed);
    }
}

static void samples_that_do_not_fit_are_streamed(void **state)
{
    (void)state;
    setenv("STANDIN_MEMORY_BYTES", "73554432", 1);
    standin.reset();
    unsetenv("STANDIN_MEMORY_BYTES");
    Rig *rig =
        rig_open((Subject){"bn-mlp", "{generator: quadratic, samples: 6000}"}, "batch_size=8");
    assert_contains(rig->notices, "streamed");
    rig_expect(rig, rig_train(rig, STEPS));
    assert_true(isfinite(rig->losses[STEPS - 1]));
    rig_close(rig);
}

static void a_failed_capture_falls_back_and_says_so(void **state)
{
    (void)state;
    Rig *captured = rig_open(subject_images, "");
    rig_expect(captured, rig_train(captured, STEPS));
    assert_string_equal(captured->notices, "");

    standin.reset();
    standin.fail_capture(true);
    Rig *eager = rig_open(subject_images, "");
    rig_expect(eager, rig_train(eager, STEPS));
    assert_contains(eager->notices, "without a CUDA graph");
    assert_int_equal(standin_counters().graph_launches, 0);
    assert_memory_equal(eager->losses, captured->losses, sizeof eager->losses);
    rig_close(eager);
    rig_close(captured);
}

static void a_fault_on_the_device_ends_the_run(void **state)
{
    (void)state;
    static const char *const variants[] = {"graph=on", "graph=off", "data_path=stream"};
    for (int i = 0; i < COUNT_OF(variants); i++) {
        Rig *rig = rig_open(subject_images, variants[i]);
        rig_expect(rig, rig_train(rig, 1));
        standin.fail_execute(7);
        assert_false(rig_train(rig, 3));
        assert_int_equal(rig->error.kind, ERROR_FAILED);
        assert_contains(rig->error.text, " failed: ");
        assert_contains(rig->error.text, "cudaError");

        /* Closing must work on a device that refuses everything, and then frees nothing. */
        rig_close(rig);
        standin.reset();
    }
}

static void an_engine_that_refuses_its_first_run_is_replaced(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_images, "");
    standin.fail_plans(1);
    rig_expect(rig, rig_train(rig, 1));
    assert_contains(rig->notices, "takes the place of conv-forward-");
    assert_true(isfinite(rig->losses[0]));
    rig_close(rig);
}

static void an_error_of_cudnn_names_the_layer_and_the_call(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_images, "graph=off");
    rig_expect(rig, rig_train(rig, 1));
    standin.fail_plans(1);
    assert_false(rig_train(rig, 1));
    assert_contains(rig->error.text, "layer ");
    assert_contains(rig->error.text, "cudnnBackendExecute failed: CUDNN_STATUS_EXECUTION_FAILED");
    rig_close(rig);
}

static void benchmark_mode_passes_over_an_engine_that_fails(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_images, "mode=benchmark");
    standin.fail_plans(1);
    rig_expect(rig, rig_train(rig, 1));
    rig_close(rig);
}

static void benchmark_mode_can_be_cancelled(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_images, "mode=benchmark");
    rig->cancels = true;
    assert_false(rig_train(rig, 1));
    assert_int_equal(rig->error.kind, ERROR_CANCELLED);
    rig_close(rig);
}

/* A device that has faulted keeps what was on it until the process ends. */
static int tear_down_after_fault(void **state)
{
    rig_forget_leftovers();
    return rig_tear_down(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(any_allocation_may_fail_at_the_start),
        RIG_TEST(a_batch_that_does_not_fit_leaves_the_old_one_running),
        RIG_TEST(samples_that_do_not_fit_are_streamed),
        RIG_TEST(a_failed_capture_falls_back_and_says_so),
        RIG_TEST(an_engine_that_refuses_its_first_run_is_replaced),
        RIG_TEST(an_error_of_cudnn_names_the_layer_and_the_call),
        RIG_TEST(benchmark_mode_passes_over_an_engine_that_fails),
        RIG_TEST(benchmark_mode_can_be_cancelled),
        cmocka_unit_test_setup_teardown(a_fault_on_the_device_ends_the_run, rig_set_up,
                                        tear_down_after_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
