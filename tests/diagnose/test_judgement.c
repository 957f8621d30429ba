/* The statistics and the rules for bottlenecks, on given timings, and that trials leave no trace.
 */
#include "base/statistics.h"
#include "diagnose/bottleneck.h"
#include "diagnose/doctor.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ROUNDS = 12
};

/* 5% noise on a machine whose speed also drifts by a factor of two. */
static Speedup noisy_speedup(uint32_t seed, double truth)
{
    double before[ROUNDS];
    double after[ROUNDS];
    for (uint32_t i = 0; i < ROUNDS; i++) {
        double drift = 1 + (double)i / ROUNDS;
        before[i] = drift * exp(0.05 * random_normal(random_mix(seed), 2 * i));
        after[i] = drift * exp(0.05 * random_normal(random_mix(seed), 2 * i + 1)) / truth;
    }
    return statistics_speedup(before, after, ROUNDS);
}

static void noise_is_seldom_a_gain_and_a_real_gain_is_found(void **state)
{
    (void)state;
    int false_gains = 0;
    int found = 0;
    int covered = 0;
    for (uint32_t seed = 1; seed <= 1000; seed++) {
        Speedup real = noisy_speedup(seed, 1.2);
        false_gains += speedup_is_gain(noisy_speedup(seed, 1));
        found += speedup_is_gain(real);
        covered += real.low < 1.2 && 1.2 < real.high;
    }
    assert_in_range(false_gains, 0, 12);
    assert_in_range(found, 990, 1000);
    assert_in_range(covered, 975, 999);
}

static void a_small_or_unrepeated_gain_is_none(void **state)
{
    (void)state;
    assert_false(
        speedup_is_gain(statistics_speedup((double[]){1.02, 1.02, 1.02}, (double[]){1, 1, 1}, 3)));
    assert_false(speedup_is_gain(statistics_speedup((double[]){5}, (double[]){1}, 1)));
    assert_float_equal(statistics_quantile((double[]){4, 1, 3, 2}, 4, 0.5), 2.5, 1e-9);
}

static void a_clear_loss_is_called_slower(void **state)
{
    (void)state;
    assert_string_equal(doctor_outcome(&(AdviceEvent){.speedup_high = 0.6}).text, "slower");
    assert_string_equal(doctor_outcome(&(AdviceEvent){.speedup_high = 1.1}).text, "no gain");
    assert_string_equal(doctor_outcome(&(AdviceEvent){.speedup_high = INFINITY}).text, "unclear");
    assert_string_equal(doctor_outcome(&(AdviceEvent){.speedup = 2, .gain = true}).text, "2.00x");
}

static void a_bound_on_every_layer_is_put_in_words(void **state)
{
    (void)state;
    LayerProfile layer = {.ms = 1, .flops = 2e6, .bytes = 8e6};
    ProfileEvent profile = {.step_ms = 1, .device_ms = 1, .layers = {&layer, 1}};
    Bottleneck bottleneck = bottleneck_find(&profile, 0, NULL, &(CeilingsEvent){1e11, 1e10});
    assert_true(text_starts_with(bottleneck.evidence.text,
                                 "all the time goes to layers that wait for memory"));
}

static Event *parse(EventKind kind, const char *fields)
{
    json_t *record = json_loads(fields, 0, NULL);
    json_object_set_new(record, "event", json_string(event_name(kind)));
    Event *event = record ? event_from_json(record) : event_new(kind);
    json_decref(record);
    return event;
}

/* A step of 1 ms on a device with ceilings of 100 GFLOP/s and 10 GB/s. */
static void expect_bound(const char *expected, double flops, double bytes, double data_ms,
                         double device_ms, const char *epoch, const char *gpu)
{
    LayerProfile layer = {.ms = 1, .flops = flops, .bytes = bytes};
    ProfileEvent profile = {.step_ms = 1,
                            .device_ms = device_ms,
                            .batch_size = 1,
                            .phases.ms[PHASE_DATA] = some_number(data_ms),
                            .layers = {&layer, 1}};
    Event *times = parse(EVENT_EPOCH, epoch);
    Event *gauges = parse(EVENT_GPU, gpu);
    Bottleneck bottleneck =
        bottleneck_find(&profile, number_or_nan(times->epoch.val_seconds) / times->epoch.seconds,
                        &gauges->gpu, &(CeilingsEvent){1e11, 1e10});
    assert_string_equal(bottleneck.bound, expected);
    event_free(times);
    event_free(gauges);
}

static void each_bound_is_recognised(void **state)
{
    (void)state;
    expect_bound("arithmetic", 8e7, 1e6, 0, 1, "", "");
    expect_bound("memory traffic", 2e6, 8e6, 0, 1, "", "");
    expect_bound("overhead", 1e6, 1e4, 0, 1, "", "");
    expect_bound("overhead", 8e7, 1e6, 0, 0.5, "", "");
    expect_bound("data", 8e7, 1e6, 0.5, 1, "", "");
    expect_bound("validation", 8e7, 1e6, 0, 1, "{\"seconds\": 10, \"val_seconds\": 6}", "");
    expect_bound("a shared device", 8e7, 1e6, 0, 1, "", "{\"other_processes\": 1}");
    expect_bound("a throttled device", 8e7, 1e6, 0, 1, "",
                 "{\"throttled_by\": [\"heat\"], \"megahertz\": 900, \"megahertz_limit\": 1980}");
}

static Snapshot *train(bool with_trials)
{
    Error error;
    Settings flags = settings_default();
    assert_true(settings_set_named(&flags, "device", "cpu", &error) &&
                settings_set_named(&flags, "mode", "deterministic", &error) &&
                settings_set_named(&flags, "accumulate", "3", &error));
    Job *job = NEW(Job);
    Engine *engine = NEW(Engine);
    assert_true(job_open(job, "bn-mlp", NULL, &flags, &error) &&
                engine_open(engine, job, (Progress){0}, ENGINE_INSISTS, &error) &&
                job_load(job, (Progress){0}, false, &error) && engine_load(engine, NULL, &error));

    Event *(*const examinations[])(Engine *, double, Error *) = {doctor_examine, sweep_batch_size,
                                                                 sweep_learning_rate};
    for (int step = 0; step < 8; step++) {
        assert_true(trial_step(engine, NULL, &(Outcome){0}, &error));
        if (with_trials && step < COUNT_OF(examinations)) {
            Event *findings = trial_aside(engine, examinations[step], 0.3, &error);
            assert_non_null(findings);
            event_free(findings);
        }
    }
    Snapshot *snapshot = snapshot_take(engine, &error);
    engine_close(engine);
    job_free(job);
    free(engine);
    free(job);
    return snapshot;
}

static void trials_in_the_middle_change_nothing(void **state)
{
    (void)state;
    Snapshot *plain = train(false);
    Snapshot *examined = train(true);
    assert_int_equal(examined->position.steps, 8);
    assert_int_equal(plain->block.bytes, examined->block.bytes);
    assert_memory_equal(plain->block.data, examined->block.data, plain->block.bytes);
    snapshot_free(plain);
    snapshot_free(examined);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_seldom_a_gain_and_a_real_gain_is_found),
        cmocka_unit_test(a_small_or_unrepeated_gain_is_none),
        cmocka_unit_test(a_clear_loss_is_called_slower),
        cmocka_unit_test(a_bound_on_every_layer_is_put_in_words),
        cmocka_unit_test(each_bound_is_recognised),
        cmocka_unit_test(trials_in_the_middle_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
