/* The emulation of AMX computes, and faults, as Intel's manual says. */
#define BF16_EMULATED
#include "cpu/bf16/amx_instructions.h"
#include "setups.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SUMS,
    A,
    B,
    UNUSED,
};

/* Of bf16. */
enum {
    ONE = 0x3f80,
    MINUS_ONE = 0xbf80,
    TINY = 0x3080, /* 2 to the -30 */
    DENORMAL = 0x007f,
    VAST = 0x7180, /* 2 to the 100 */
};

/* For one sum of two pairs. */
static const AmxConfiguration fitting = {AMX_PALETTE, .row_bytes = {4, 8, 4}, .rows = {1, 1, 2}};

static float sum_of(float sum, const uint16_t a[4], const uint16_t b[4])
{
    amx_configure(&fitting);
    amx_load(SUMS, &sum, 0);
    amx_load(A, a, 0);
    amx_load(B, b, 2 * sizeof *b);
    amx_add_products(SUMS, A, B);
    amx_store(SUMS, &sum, 0);
    amx_release();
    return sum;
}

static void halves_are_summed_apart_and_then_added(void **state __attribute__((unused)))
{
    const uint16_t ones[] = {ONE, ONE, ONE, ONE};
    assert_true(sum_of(0, (uint16_t[]){ONE, TINY, MINUS_ONE, 0}, ones) == 0x1p-30f);
    assert_true(sum_of(0, (uint16_t[]){ONE, MINUS_ONE, TINY, 0}, ones) == 0);
    assert_true(sum_of(0x1p-30f, (uint16_t[]){ONE, MINUS_ONE, 0, 0}, ones) == 0x1p-30f);
    assert_true(sum_of(0, (uint16_t[]){DENORMAL, 0, 0, 0}, (uint16_t[]){VAST, 0, 0, 0}) == 0);
}

static void multiply(void)
{
    amx_add_products(SUMS, A, B);
}

static void multiply_a_tile_by_itself(void)
{
    amx_add_products(SUMS, A, A);
}

static void multiply_after_release(void)
{
    amx_release();
    multiply();
}

static void *multiply_here(void *nothing)
{
    multiply();
    return nothing;
}

static void multiply_on_another_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, multiply_here, NULL) == 0) {
        pthread_join(thread, NULL);
    }
}

static void zero_an_unused_tile(void)
{
    amx_zero(UNUSED);
}

static void load_sums(void)
{
    amx_load(SUMS, (float[2]){0}, 0);
}

static bool faults(AmxConfiguration configuration, void (*work)(void))
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        close(STDERR_FILENO);
        signal(SIGILL, _exit);
        amx_configure(&configuration);
        work();
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status) == SIGILL;
}

static AmxConfiguration with_tile(int tile, uint8_t rows, uint16_t row_bytes)
{
    AmxConfiguration configuration = fitting;
    configuration.rows[tile] = rows;
    configuration.row_bytes[tile] = row_bytes;
    return configuration;
}

static void a_bad_configuration_faults(void **state __attribute__((unused)))
{
    assert_false(faults(with_tile(UNUSED, AMX_ROWS, AMX_ROW_BYTES), amx_release));
    assert_true(faults(with_tile(UNUSED, AMX_ROWS + 1, AMX_ROW_BYTES), amx_release));
    assert_true(faults(with_tile(UNUSED, AMX_ROWS, AMX_ROW_BYTES + 4), amx_release));
    assert_true(faults(with_tile(UNUSED, 0, 4), amx_release));
    assert_true(faults(with_tile(AMX_TILES, 1, 4), amx_release));
    assert_true(faults((AmxConfiguration){.palette = AMX_PALETTE + 1}, amx_release));
    assert_true(faults((AmxConfiguration){AMX_PALETTE, .reserved[13] = 1}, amx_release));
}

static void a_tile_that_is_not_configured_faults(void **state __attribute__((unused)))
{
    assert_false(faults(fitting, multiply));
    assert_true(faults((AmxConfiguration){0}, multiply));
    assert_true(faults(fitting, multiply_after_release));
    assert_true(faults(fitting, multiply_on_another_thread));
    assert_true(faults(fitting, zero_an_unused_tile));
}

static void shapes_that_do_not_fit_fault(void **state __attribute__((unused)))
{
    assert_true(faults(with_tile(A, 2, 8), multiply));
    assert_true(faults(with_tile(A, 1, 4), multiply));
    assert_true(faults(with_tile(B, 2, 8), multiply));
    assert_true(faults(with_tile(A, 1, 4), multiply_a_tile_by_itself));
    assert_false(faults(with_tile(SUMS, 1, 8), load_sums));
    assert_true(faults(with_tile(SUMS, 1, 6), load_sums));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_are_summed_apart_and_then_added),
        cmocka_unit_test(a_bad_configuration_faults),
        cmocka_unit_test(a_tile_that_is_not_configured_faults),
        cmocka_unit_test(shapes_that_do_not_fit_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
