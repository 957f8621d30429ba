/* Right kernels give right numbers on the stand-in, and each planted flaw is caught. */
#include "kernels.h"
#include "support.h"

enum {
    BLOCKS = 3,
    COUNT = BLOCKS * SUM_THREADS,
    LAUNCHES = 4, /* enough for every order of threads and blocks */
};

static const dim3 ONE = {1, 1, 1};

/* Atop the same inputs, so stale shared memory would hold the right answer were it not poisoned. */
static int wrong_sums(enum flaw flaw)
{
    float values[COUNT];
    for (int index = 0; index < COUNT; index++) {
        values[index] = index % SUM_THREADS;
    }
    float *device = device_floats(values, COUNT);
    assert_ok(launch_block_sums(test_stream, BLOCKS, device, flaw));
    download(values, device, COUNT);

    int wrong = 0;
    for (int index = 0; index < COUNT; index++) {
        wrong += values[index] != SUM_THREADS * (SUM_THREADS - 1) / 2.0F;
    }
    return wrong;
}

static void missing_barriers_give_wrong_numbers(void **state)
{
    (void)state;
    for (int launch = 0; launch < LAUNCHES; launch++) {
        assert_int_equal(wrong_sums(FLAW_NONE), 0);
        assert_true(wrong_sums(FLAW_NO_BLOCK_BARRIER) > 0);
        assert_true(wrong_sums(FLAW_NO_WARP_BARRIER) > 0);
    }
}

static void shared_memory_starts_poisoned_in_every_block(void **state)
{
    (void)state;
    assert_int_equal(wrong_sums(FLAW_UNWRITTEN_SHARED), COUNT - SUM_THREADS);
}

static void every_thread_of_an_awkward_grid_runs_once(void **state)
{
    (void)state;
    enum {
        THREADS = 2 * 3 * 2 * 5 * 3 * 7
    };
    float values[THREADS] = {0};
    float *device = device_floats(values, THREADS);
    assert_ok(launch_add(test_stream, (dim3){2, 3, 2}, (dim3){5, 3, 7}, device, 1));
    download(values, device, THREADS);
    for (int index = 0; index < THREADS; index++) {
        assert_near(values[index], 1, 0);
    }
}

static void shuffles_stay_within_their_width(void **state)
{
    (void)state;
    float results[32][4];
    float *device = device_bytes(NULL, sizeof results);
    assert_ok(launch_shuffles(test_stream, device));
    download(results[0], device, sizeof results / sizeof **results);

    static const float LANE_9[] = {11, 9, 11, 12};
    static const float LANE_14[] = {11, 12, 14, 11};
    assert_memory_equal(results[9], LANE_9, sizeof LANE_9);
    assert_memory_equal(results[14], LANE_14, sizeof LANE_14);
}

static void launch_limits_hold(void **state)
{
    (void)state;
    const cudaError_t refused = cudaErrorInvalidConfiguration;
    assert_int_equal(launch_add(test_stream, ONE, (dim3){1025, 1, 1}, NULL, 0), refused);
    assert_int_equal(launch_add(test_stream, (dim3){0, 1, 1}, ONE, NULL, 0), refused);
    assert_int_equal(launch_add(test_stream, (dim3){1, 65536, 1}, ONE, NULL, 0), refused);
    assert_int_equal(cudaGetLastError(), refused);
    assert_ok(cudaGetLastError());
}

static enum flaw planted;

static void run_planted(void)
{
    wrong_sums(planted);
}

static void assert_flaw_dies(enum flaw flaw, const char *message)
{
    planted = flaw;
    assert_dies(run_planted, message);
}

static void divergence_is_fatal(void **state)
{
    (void)state;
    assert_flaw_dies(FLAW_EARLY_EXIT, "only 95 of 96 threads");
    assert_flaw_dies(FLAW_TWO_BARRIERS, "threads of one block wait at");
    assert_flaw_dies(FLAW_SHUFFLE_IN_BRANCH, "divergent warp");
}

static void pass_a_host_pointer(void)
{
    float values[SUM_THREADS] = {0};
    launch_block_sums(test_stream, 1, values, FLAW_NONE);
}

/* The kernel writes 128 values; an allocation is padded to a multiple of 64. */
static void overrun(size_t count)
{
    launch_shuffles(test_stream, device_floats(NULL, count));
    cudaStreamSynchronize(test_stream);
}

static void overrun_into_the_guard(void)
{
    overrun(64);
}

static void overrun_into_the_margin(void)
{
    overrun(124);
}

static void stray_accesses_are_fatal(void **state)
{
    (void)state;
    assert_dies(pass_a_host_pointer, "not in device or pinned memory");
    assert_dies(overrun_into_the_guard, "overran");
#ifdef __SANITIZE_ADDRESS__
    assert_dies(overrun_into_the_margin, "use-after-poison");
    assert_flaw_dies(FLAW_SHARED_OVERRUN, "kernels.cu");
#else
    assert_dies(overrun_into_the_margin, "overran");
#endif
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        CHECK(missing_barriers_give_wrong_numbers),
        CHECK(shared_memory_starts_poisoned_in_every_block),
        CHECK(every_thread_of_an_awkward_grid_runs_once),
        CHECK(shuffles_stay_within_their_width),
        CHECK(launch_limits_hold),
        CHECK(divergence_is_fatal),
        CHECK(stray_accesses_are_fatal),
    };
    return cmocka_run_group_tests_name("stand-in kernels", checks, NULL, NULL);
}
