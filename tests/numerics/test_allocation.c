/* A steady step on the CPU allocates nothing. This program counts by replacing glibc's allocator,
 * which a sanitizer does too, so under one the test is skipped. */
#include "diagnose/selftest.h"
#include "setups.h"

#include <errno.h>
#include <stdatomic.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS 1
#else
#define COUNTS_ALLOCATIONS 0
#endif

static atomic_size_t allocated_bytes;

#if COUNTS_ALLOCATIONS
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    allocated_bytes += size;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocated_bytes += nmemb * size;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocated_bytes += size;
    return __libc_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    allocated_bytes += size;
    *memptr = __libc_memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
#endif

static size_t bytes_allocated_in_epoch(Engine *engine)
{
    size_t before = allocated_bytes;
    Error error;
    while (!engine_epoch_is_over(engine)) {
        require(engine_step(engine, NULL, &error), &error);
        for (Outcome outcome; engine_take(engine, &outcome);) {
        }
    }
    engine_next_epoch(engine);
    return allocated_bytes - before;
}

static void steady_steps_allocate_nothing(void **state __attribute__((unused)))
{
    if (!COUNTS_ALLOCATIONS) {
        skip();
    }
    Settings flags = setup_apply((Setup){"cpu", "", "direct", 2});
    int failures = 0;
    for (int i = 0; i < selftest_case_count; i++) {
        SelftestRun run;
        Error error;
        require(selftest_open(&run, &selftest_cases[i], &flags, &error), &error);
        assert_true(bytes_allocated_in_epoch(&run.engine) > 0);
        bytes_allocated_in_epoch(&run.engine);
        size_t bytes = bytes_allocated_in_epoch(&run.engine);
        if (bytes > 0) {
            fprintf(stderr, "%s allocates %zu bytes\n", selftest_cases[i].name, bytes);
            failures++;
        }
        selftest_close(&run);
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(steady_steps_allocate_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
