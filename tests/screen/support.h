/* cmocka, and records written as text. */
#ifndef TESTS_SCREEN_SUPPORT_H
#define TESTS_SCREEN_SUPPORT_H

#include "run/history.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* The text is JSON with single quotes. */
void feed(History *history, const char *format, ...) PRINTF_LIKE(2);

/* One step of 64 samples. */
void feed_step(History *history, int step, double loss, double samples_per_second);

#endif
