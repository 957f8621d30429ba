/* The choice of a smaller team, on a made-up machine. */
#include "backend/cpu/crowding.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

/* One thread takes 2 ms a step. Returns the share of ten seconds' steps that ran on one. */
static double share_alone(Crowding *crowding, double pair_seconds, double pair_cores)
{
    double alone = 0;
    for (double elapsed = 0; elapsed < 10;) {
        double seconds = crowding->limit ? 0.002 : pair_seconds;
        alone += crowding->limit ? seconds : 0;
        elapsed += seconds;
        crowding_observe(crowding, 2, 64, seconds, seconds * (crowding->limit ? 1 : pair_cores));
    }
    return alone / 10;
}

static void the_team_follows_the_neighbours(void **state)
{
    (void)state;
    Crowding crowding = {0};
    assert_true(share_alone(&crowding, 0.001, 2) == 0);
    assert_true(share_alone(&crowding, 0.010, 1.4) > 0.9);
    assert_true(share_alone(&crowding, 0.001, 2) < 0.35);
    assert_int_equal(crowding.limit, 0);

    /* Short of cores, but still faster together. */
    assert_true(share_alone(&crowding, 0.0014, 1.5) < 0.05);
}

static void a_hiccup_is_soon_forgotten(void **state)
{
    (void)state;
    Crowding crowding = {0};
    crowding_observe(&crowding, 2, 64, 0.2, 0.2);
    assert_int_equal(crowding.limit, 0);
    crowding_observe(&crowding, 2, 64, 0.2, 0.2);
    assert_int_equal(crowding.limit, 1);
    assert_true(share_alone(&crowding, 0.001, 2) < 0.05);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_team_follows_the_neighbours),
                                       cmocka_unit_test(a_hiccup_is_soon_forgotten)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
