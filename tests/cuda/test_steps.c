/* What a step asks of the device, and what the back end tells about it. */
#include "tests/cuda/rig.h"

enum {
    STEADY_STEPS = 12
};

static const Subject *const subjects[] = {&subject_table, &subject_images, &subject_sequences};

/* The calls that steady steps make, while every setting that needs no other program changes. */
static struct standin_counters count_steady_steps(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    int steps_in_epoch = (int)divide_up(rig->job.dataset.train.count, rig->job.settings.batch_size);
    rig_expect(rig, rig_train(rig, steps_in_epoch + 1));

    standin.reset();
    rig_expect(rig, rig_submit(rig, STEADY_STEPS / 2));
    rig_edit(rig,
             "lr=0.002 momentum=0.3 weight_decay=0.1 dropout_scale=0.5 schedule=cosine warmup=0.1");
    rig_expect(rig, rig_train(rig, STEADY_STEPS / 2));
    struct standin_counters counters = standin_counters();
    rig_close(rig);

    assert_int_equal(counters.captures, 0);
    assert_int_equal(counters.allocations, 0);
    assert_int_equal(counters.blocking_copies, 0);
    assert_int_equal(counters.synchronisations, 0);
    return counters;
}

static void a_steady_step_is_one_graph_launch(void **state)
{
    (void)state;
    static const char *const variants[] = {"", "data_path=stream precision=bf16"};
    for (int i = 0; i < COUNT_OF(subjects) * COUNT_OF(variants); i++) {
        struct standin_counters counters =
            count_steady_steps(*subjects[i / COUNT_OF(variants)], variants[i % COUNT_OF(variants)]);
        assert_int_equal(counters.graph_launches, STEADY_STEPS);
        assert_int_equal(counters.kernel_launches, 0);
    }
}

static void an_eager_step_waits_for_nothing_either(void **state)
{
    (void)state;
    struct standin_counters counters = count_steady_steps(subject_images, "graph=off");
    assert_int_equal(counters.graph_launches, 0);
    assert_true(counters.kernel_launches > STEADY_STEPS);
}

/* Keeps `depth` steps in flight, each on a batch of its own, and notes their losses. */
static Rig *run_in_bursts(const char *settings, int depth, int steps)
{
    Rig *rig = rig_open(subject_table, settings);
    Backend *backend = rig->engine.backend;
    Program *program = rig_make_ready(rig);
    for (int step = 0; step < steps; step++) {
        StepInputs inputs = {.order.position = 4 * step, .update.rate = 0.01f};
        rig_expect(rig, backend->calls->submit(backend, program, &inputs,
                                               (RunOptions){.graph = true}, &rig->error));
        while ((step + 1) % depth == 0 && rig->loss_count <= step) {
            StepResult result;
            bool ready = false;
            rig_expect(rig, backend->calls->collect(backend, true, &result, &ready, &rig->error));
            assert_true(ready);
            rig->losses[rig->loss_count++] = result.loss;
        }
    }
    return rig;
}

static void many_steps_in_flight_each_get_their_own_batch(void **state)
{
    (void)state;
    static const char *const paths[] = {"batch_size=4", "batch_size=4 data_path=stream"};
    Rig *patient = run_in_bursts(paths[0], 1, 3 * MAX_STEPS_IN_FLIGHT);
    for (int i = 0; i < COUNT_OF(paths); i++) {
        Rig *hasty = run_in_bursts(paths[i], MAX_STEPS_IN_FLIGHT, 3 * MAX_STEPS_IN_FLIGHT);
        assert_memory_equal(hasty->losses, patient->losses, sizeof hasty->losses);
        rig_close(hasty);
    }
    rig_close(patient);
}

static void a_profile_times_each_region(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_images, "");
    const Program *program = NULL;
    rig_expect(rig, engine_step(&rig->engine, &program, &rig->error));
    int joined = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        const NodeReport *report = &program->reports[i];
        assert_true(*report->algorithm);
        assert_int_equal(report->milliseconds > 0, !report->joined);
        joined += report->joined;
    }
    assert_int_equal(joined, program->graph->node_count - program->region_count);
    assert_true(joined > 0);
    rig_close(rig);
}

static void each_lstm_gets_the_method_that_suits_its_size(void **state)
{
    (void)state;
    static const char *const expected[] = {"on chip", "persistent", "standard", "on chip"};
    Rig *rig = rig_open(subject_sequences, "");
    const Program *program = rig_make_ready(rig);
    for (int i = 0; i < COUNT_OF(expected); i++) {
        assert_contains(program->reports[1 + i].algorithm, expected[i]);
    }
    rig_close(rig);
}

static void streamed_samples_are_not_on_the_device(void **state)
{
    (void)state;
    Rig *rig = rig_open((Subject){"bn-mlp", "{generator: quadratic, samples: 4000}"},
                        "batch_size=4 data_path=stream");
    long samples_bytes = (long)dataset_bytes(&rig->job.dataset);
    const MemoryUse *memory = &rig->engine.backend->memory;
    long at_load = standin_counters().live_bytes;
    rig_expect(rig, rig_train(rig, 1));
    long streaming = standin_counters().live_bytes;
    assert_true((long)memory->data < samples_bytes / 100);

    rig_edit(rig, "data_path=resident");
    rig_expect(rig, rig_train(rig, 1));
    assert_int_equal(memory->data, samples_bytes);
    assert_true(standin_counters().live_bytes - at_load >= samples_bytes);

    rig_edit(rig, "data_path=stream");
    rig_expect(rig, rig_train(rig, 1));
    assert_int_equal(standin_counters().live_bytes, streaming);
    rig_close(rig);
}

static void the_device_describes_and_measures_itself(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_table, "");
    Backend *backend = rig->engine.backend;
    json_t *environment = json_object();
    backend->calls->describe(backend, environment);
    assert_contains(record_text(environment, "gpu"), "H100");
    assert_int_equal(json_object_size(json_object_get(environment, "libraries")), 4);
    json_decref(environment);

    Ceilings ceilings;
    rig_expect(rig,
               backend->calls->measure_ceilings(backend, (ProgramKey){0}, &ceilings, &rig->error));
    assert_true(isfinite(ceilings.flops_per_second) && ceilings.flops_per_second > 0);
    assert_true(isfinite(ceilings.bytes_per_second) && ceilings.bytes_per_second > 0);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_steady_step_is_one_graph_launch),
        RIG_TEST(an_eager_step_waits_for_nothing_either),
        RIG_TEST(many_steps_in_flight_each_get_their_own_batch),
        RIG_TEST(a_profile_times_each_region),
        RIG_TEST(each_lstm_gets_the_method_that_suits_its_size),
        RIG_TEST(streamed_samples_are_not_on_the_device),
        RIG_TEST(the_device_describes_and_measures_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
