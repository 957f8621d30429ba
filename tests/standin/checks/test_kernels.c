/* Right kernels give right numbers on the stand-in, and each planted flaw is caught. */
#include "kernels.h"
#include "support.h"

enum {
    BLOCKS = 3,
    COUNT = BLOCKS * SUM_THREADS,
    LAUNCHES = 4, /* enough for every order of threads */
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

enum {
    MANY_BLOCKS = 32
};

static void take_tickets(unsigned *tickets)
{
    unsigned *counter = device_bytes(&(unsigned){0}, sizeof *counter);
    unsigned *device = device_bytes(NULL, MANY_BLOCKS * sizeof *device);
    assert_ok(launch_take_tickets(test_stream, MANY_BLOCKS, counter, device));
    download_bytes(tickets, device, MANY_BLOCKS * sizeof *device);

    uint64_t taken = 0;
    for (int block = 0; block < MANY_BLOCKS; block++) {
        assert_in_range(tickets[block], 0, MANY_BLOCKS - 1);
        taken |= 1ULL << tickets[block];
    }
    assert_int_equal(taken, (1ULL << MANY_BLOCKS) - 1);
    download_bytes(&taken, counter, sizeof *counter);
    assert_int_equal(taken, 0);
}

/* This must be the program's first check, since it knows the first launch's order. */
static void blocks_are_shuffled_anew_and_alike_in_every_process(void **state)
{
    (void)state;
    static const unsigned START_OF_FIRST[] = {20, 13, 9, 21};
    unsigned first[MANY_BLOCKS];
    unsigned second[MANY_BLOCKS];
    take_tickets(first);
    take_tickets(second);
    assert_memory_not_equal(first, second, sizeof first);
    assert_memory_equal(first, START_OF_FIRST, sizeof START_OF_FIRST);
}

/* Run forward or in reverse, an end block comes last and the total is right. */
static void relying_on_the_order_of_blocks_gives_wrong_numbers(void **state)
{
    (void)state;
    static const float ZEROS[MANY_BLOCKS];
    float *total = device_floats(NULL, 1);
    int wrong = 0;
    for (int launch = 0; launch < LAUNCHES; launch++) {
        float *values = device_floats(ZEROS, MANY_BLOCKS);
        assert_ok(launch_hasty_total(test_stream, MANY_BLOCKS, values, total));
        assert_in_range(download_one(total), 2, MANY_BLOCKS);
        wrong += download_one(total) != MANY_BLOCKS;
    }
    assert_true(wrong > 0);
}

static void a_wrong_kernel_shrinks_what_its_first_block_writes(void **state)
{
    (void)state;
    standin_wrong_kernel("shuffles");
    assert_int_equal(wrong_sums(FLAW_NONE), 0);
    standin_wrong_kernel("block_sums");
    assert_int_equal(wrong_sums(FLAW_NONE), SUM_THREADS);
    standin_wrong_kernel(NULL);
    assert_int_equal(wrong_sums(FLAW_NONE), 0);

    reset_with("STANDIN_WRONG_KERNEL", "add");
    float values[] = {1, 1, 1, 1, 1, 1, 1, 1};
    static const float EXPECTED[] = {3, 1.5F, 0.75F, 3, 6, 6, 6, 6};
    float *device = device_floats(values, 8);
    assert_ok(launch_add(test_stream, (dim3){2, 1, 1}, (dim3){4, 1, 1}, device, 5));
    download(values, device, 8);
    assert_memory_equal(values, EXPECTED, sizeof values);
}

static void a_wrong_kernel_keeps_its_tickets_sound(void **state)
{
    (void)state;
    unsigned tickets[MANY_BLOCKS];
    standin_wrong_kernel("take_tickets");
    take_tickets(tickets);
}

static void a_kernel_is_described_without_running(void **state)
{
    (void)state;
    struct cudaFuncAttributes attributes;
    assert_ok(describe_add(&attributes));
    assert_int_equal(attributes.maxThreadsPerBlock, 1024);
    assert_int_equal(attributes.binaryVersion, 90);
    assert_int_equal(counters().kernel_launches, 0);
    assert_int_equal(cudaFuncGetAttributes(&attributes, &ONE), cudaErrorInvalidDeviceFunction);
    assert_int_equal(cudaFuncGetAttributes(&attributes, NULL), cudaErrorInvalidDeviceFunction);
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

enum {
    LARGE_SHARE = 200 * 1024, /* of an H100's 227 KB */
    MULTIPROCESSORS = 132,
};

static cudaError_t rotate(struct rotation rotation, float *sums)
{
    float values[MULTIPROCESSORS + 1];
    for (int index = 0; index <= MULTIPROCESSORS; index++) {
        values[index] = index;
    }
    float *on_device = device_floats(values, MULTIPROCESSORS + 1);
    const cudaError_t status = launch_rotation(
        test_stream, rotation, device_floats(values, MULTIPROCESSORS + 1), on_device);
    download(sums, on_device, BLOCKS);
    return status;
}

static void wait_in_an_ordinary_launch(void)
{
    rotate((struct rotation){BLOCKS, LARGE_SHARE, LARGE_SHARE, false, false}, (float[BLOCKS]){0});
}

static void leave_before_the_grid_waits(void)
{
    rotate((struct rotation){BLOCKS, LARGE_SHARE, LARGE_SHARE, true, true}, (float[BLOCKS]){0});
}

static void a_cooperative_grid_waits_and_keeps_its_shared_memory(void **state)
{
    (void)state;
    float sums[BLOCKS];
    assert_ok(rotate((struct rotation){BLOCKS, LARGE_SHARE, LARGE_SHARE, true, false}, sums));
    assert_memory_equal(sums, ((float[]){1 + 2, 2 + 3, 3 + 1}), sizeof sums);
    assert_dies(wait_in_an_ordinary_launch, "not cooperative");
    assert_dies(leave_before_the_grid_waits, "divergent barrier");
}

static void a_cooperative_grid_must_fit_the_card(void **state)
{
    (void)state;
    float sums[BLOCKS];
    assert_int_equal(rotate((struct rotation){MULTIPROCESSORS + 1, 16, 16, true, false}, sums),
                     cudaErrorCooperativeLaunchTooLarge);
    assert_int_equal(rotate((struct rotation){BLOCKS, LARGE_SHARE, 16, true, false}, sums),
                     cudaErrorInvalidValue);
    assert_int_equal(rotate((struct rotation){BLOCKS, 16, 2 * LARGE_SHARE, true, false}, sums),
                     cudaErrorInvalidValue);
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        CHECK(blocks_are_shuffled_anew_and_alike_in_every_process),
        CHECK(relying_on_the_order_of_blocks_gives_wrong_numbers),
        CHECK(a_wrong_kernel_shrinks_what_its_first_block_writes),
        CHECK(a_wrong_kernel_keeps_its_tickets_sound),
        CHECK(a_kernel_is_described_without_running),
        CHECK(missing_barriers_give_wrong_numbers),
        CHECK(shared_memory_starts_poisoned_in_every_block),
        CHECK(every_thread_of_an_awkward_grid_runs_once),
        CHECK(shuffles_stay_within_their_width),
        CHECK(launch_limits_hold),
        CHECK(divergence_is_fatal),
        CHECK(a_cooperative_grid_waits_and_keeps_its_shared_memory),
        CHECK(a_cooperative_grid_must_fit_the_card),
        CHECK(stray_accesses_are_fatal),
    };
    return cmocka_run_group_tests_name("stand-in kernels", checks, NULL, NULL);
}
