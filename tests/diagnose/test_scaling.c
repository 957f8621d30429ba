/* The rules for stragglers and for batches that are too small, on made-up reports of ranks. */
#include "base/memory.h"
#include "base/random.h"
#include "diagnose/bottleneck.h"
#include "diagnose/compare.h"
#include "diagnose/scaling.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
    MOST_RANKS = 64,
    SEEDS = 200,
};

/* Every sample takes 1 ms, and the step is the slowest rank's work and `communication_ms`. */
typedef struct {
    int ranks;
    int batch;
    int reports;
    int slow_rank;
    double slowness; /* 0.5 is half as long again */
    double noise;
    double communication_ms;
    uint32_t seed;
    GpuEvent *slow_gpu;
} Scene;

static void add_report(EventList *reports, Scene scene)
{
    RankState ranks[MOST_RANKS];
    double longest = 0;
    for (int i = 0; i < scene.ranks; i++) {
        bool is_slow = i == scene.slow_rank;
        int share = scene.batch / scene.ranks + (i < scene.batch % scene.ranks);
        uint32_t draw = (uint32_t)(reports->count * MOST_RANKS + i);
        double luck = exp(scene.noise * random_normal(random_mix(scene.seed), draw));
        ranks[i] = (RankState){.host = is_slow ? "node7" : "node1",
                               .device = is_slow ? "cuda:3" : "cuda:0",
                               .steps = 10,
                               .batch_size = share,
                               .work_ms = share * luck * (is_slow ? 1 + scene.slowness : 1),
                               .gpu = is_slow ? scene.slow_gpu : NULL};
        longest = fmax(longest, ranks[i].work_ms);
    }
    for (int i = 0; i < scene.ranks; i++) {
        ranks[i].step_ms = longest + scene.communication_ms;
        ranks[i].waiting_ms = ranks[i].step_ms - ranks[i].work_ms;
    }
    event_list_add(reports, &(Event){EVENT_RANKS, .ranks = {{ranks, scene.ranks}}});
}

static EventList reports_of(Scene scene)
{
    EventList reports = {0};
    while (reports.count < scene.reports) {
        add_report(&reports, scene);
    }
    return reports;
}

static Phrase straggler_in(Scene scene)
{
    EventList reports = reports_of(scene);
    Phrase finding = scaling_straggler(&reports);
    event_list_free(&reports);
    return finding;
}

static Phrase small_batch_in(Scene scene, int64_t train_samples)
{
    EventList reports = reports_of(scene);
    Settings settings = settings_default();
    settings.batch_size = scene.batch;
    Phrase finding = scaling_small_batch(&reports, &settings, train_samples);
    event_list_free(&reports);
    return finding;
}

static void a_straggler_is_named_with_what_its_gauges_show(void **state)
{
    (void)state;
    GpuEvent gpu = {.throttled_by = {(const char *[]){"heat"}, 1},
                    .other_processes = some_integer(2)};
    Scene scene = {8, 256, .reports = 4, .slow_rank = 3, .slowness = 0.4, .slow_gpu = &gpu};
    assert_string_equal(straggler_in(scene).text,
                        "rank 3 (node7, cuda:3) is a straggler: its work takes 40% longer than the "
                        "others', and they wait for it; throttled by heat; 2 other processes on "
                        "its GPU");
    scene.reports = 2;
    assert_string_equal(straggler_in(scene).text, "");
    scene.reports = 0;
    assert_string_equal(straggler_in(scene).text, "");
}

static void a_larger_share_makes_no_straggler(void **state)
{
    (void)state;
    assert_string_equal(straggler_in((Scene){4, 5, .reports = 4}).text, "");
    assert_string_equal(straggler_in((Scene){4, 1, .reports = 4, .slowness = 1}).text, "");
    assert_non_null(strstr(straggler_in((Scene){4, 5, .reports = 4, .slowness = 0.5}).text,
                           "rank 0 (node7, cuda:3) is a straggler: its work takes 50% longer"));
}

static void noise_makes_no_straggler_and_hides_none(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= MOST_RANKS; ranks *= 2) {
        int false_alarms = 0;
        int found = 0;
        for (uint32_t seed = 1; seed <= SEEDS; seed++) {
            Scene scene = {ranks, 32 * ranks, 10, .slow_rank = 1, .noise = 0.1, .seed = seed};
            false_alarms += *straggler_in(scene).text != '\0';
            scene.slowness = 0.5;
            found += text_starts_with(straggler_in(scene).text, "rank 1 ");
        }
        assert_in_range(false_alarms, 0, SEEDS / 100);
        assert_in_range(found, SEEDS - SEEDS / 100, SEEDS);
    }
}

static void a_small_batch_gets_the_size_that_would_help(void **state)
{
    (void)state;
    Scene scene = {8, 16, .reports = 3, .communication_ms = 3};
    assert_string_equal(small_batch_in(scene, 60000).text,
                        "a batch of 16 is too small for 8 ranks: communication and overhead take "
                        "60% of the step; try fewer ranks, batch_size = 256, or accumulate = 16 to "
                        "sum gradients less often");
    assert_non_null(strstr(small_batch_in(scene, 100).text, "batch_size = 64, or accumulate = 4"));
    assert_true(text_has_suffix(small_batch_in(scene, 20).text, "step; try fewer ranks"));
    scene.batch = 256;
    assert_string_equal(small_batch_in(scene, 60000).text, "");
    assert_string_equal(small_batch_in((Scene){8, 5, .reports = 1}, 60000).text,
                        "a batch of 5 is too small for 8 ranks: it leaves 3 without a sample; try "
                        "fewer ranks, or batch_size = 8 at the least");
}

static void waiting_for_a_straggler_is_not_put_down_to_the_batch(void **state)
{
    (void)state;
    Scene scene = {8, 256, .reports = 4, .slow_rank = 5, .slowness = 3, .communication_ms = 1};
    assert_string_equal(small_batch_in(scene, 60000).text, "");
}

/* A step of 1 ms, whose sums move more bytes than its layer does. */
static ProfileEvent profile_with(LayerProfile layers[2], double communication_ms)
{
    layers[0] =
        (LayerProfile){.name = "fc", .ms = 1 - communication_ms, .flops = 6e7, .bytes = 1e5};
    layers[1] = (LayerProfile){
        .name = "communication", .ms = communication_ms, .bytes = 1e8, .is_communication = true};
    return (ProfileEvent){.step_ms = 1,
                          .device_ms = 1,
                          .ranks = some_integer(4),
                          .phases.ms[PHASE_FORWARD] = some_number(layers[0].ms),
                          .phases.ms[PHASE_COMMUNICATION] = some_number(communication_ms),
                          .layers = {layers, 2}};
}

static void communication_is_a_bound_of_its_own(void **state)
{
    (void)state;
    LayerProfile layers[2];
    CeilingsEvent ceilings = {1e11, 1e10};
    ProfileEvent profile = profile_with(layers, 0.4);
    assert_string_equal(bottleneck_find(&profile, 0, NULL, &ceilings).bound, "communication");
    profile = profile_with(layers, 0.2);
    assert_string_equal(bottleneck_find(&profile, 0, NULL, &ceilings).evidence.text,
                        "all the time goes to products; the step does 60GFLOP/s on each rank, "
                        "60% of the ceiling");
}

static void a_comparison_flags_ranks_and_shows_their_cost(void **state)
{
    (void)state;
    LayerProfile layers[2];
    ProfileEvent shared = profile_with(layers, 0.4);
    ProfileEvent alone = {.phases.ms[PHASE_FORWARD] = some_number(1)};
    BenchEvent older = {"m", "d", "cpu", 0, "default", "fp32", .step_ms = 1, .profile = &alone};
    BenchEvent newer = older;
    newer.ranks = 1;
    assert_true(measurements_are_alike(&older, &newer));

    newer.ranks = 4;
    newer.profile = &shared;
    Event *event = measurements_compare(&older, &newer);
    assert_false(measurements_are_alike(&older, &newer));
    assert_int_equal(event->compare.unlike.count, 1);
    assert_string_equal(event->compare.unlike.items[0].what, "ranks");
    assert_int_equal(event->compare.phases.count, 2);
    event_free(event);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_straggler_is_named_with_what_its_gauges_show),
        cmocka_unit_test(a_larger_share_makes_no_straggler),
        cmocka_unit_test(noise_makes_no_straggler_and_hides_none),
        cmocka_unit_test(a_small_batch_gets_the_size_that_would_help),
        cmocka_unit_test(waiting_for_a_straggler_is_not_put_down_to_the_batch),
        cmocka_unit_test(communication_is_a_bound_of_its_own),
        cmocka_unit_test(a_comparison_flags_ranks_and_shows_their_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
