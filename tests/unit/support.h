/* What the unit tests share: cmocka, scratch files, and checks on errors. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H

#include "base/file.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* A group's set-up and tear-down, for tests that use scratch files. */
int scratch_open(void **state);
int scratch_close(void **state);
Path scratch_path(const char *name);

/* A small file, put together in memory. */
typedef struct {
    uint8_t data[8192];
    size_t size;
} Bytes;

void bytes_add(Bytes *bytes, const void *data, size_t size);
void bytes_add_text(Bytes *bytes, const char *text);
void bytes_add_integer(Bytes *bytes, uint64_t value, int size, bool big_endian);
Path bytes_save(const Bytes *bytes, const char *name);

static inline void expect_success(bool succeeded, const Error *error)
{
    if (!succeeded) {
        fail_msg("%s", error->text);
        abort();
    }
}

/* The call failed as the user's to fix, with one line that holds `text`. */
void expect_refusal(bool succeeded, const Error *error, const char *text);

#endif
