/* How often each token is drawn, against the probabilities that the options leave. */
#include "base/numbers.h"
#include "generate/sampling.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum {
    TOKENS = 6,
    DRAWS = 20000,
    DEVIATIONS = 4,
};

static const double chances[TOKENS] = {0.1, 0.05, 0.4, 0, 0.3, 0.15};

static int32_t draw_one(Sampling sampling, uint32_t draw)
{
    float logits[TOKENS];
    for (int id = 0; id < TOKENS; id++) {
        logits[id] = (float)(log(chances[id]) + 90);
    }
    TokenChance room[TOKENS];
    return sampling_draw(sampling, draw, logits, TOKENS, room);
}

static void expect_shares(Sampling sampling, const double weights[TOKENS])
{
    int counts[TOKENS] = {0};
    for (uint32_t draw = 0; draw < DRAWS; draw++) {
        counts[draw_one(sampling, draw)]++;
    }
    double total = 0;
    for (int id = 0; id < TOKENS; id++) {
        total += weights[id];
    }
    for (int id = 0; id < TOKENS; id++) {
        double share = weights[id] / total;
        if (fabs(counts[id] - DRAWS * share) > DEVIATIONS * sqrt(DRAWS * share * (1 - share))) {
            fail_msg("token %d came %d times, not about %.0f", id, counts[id], DRAWS * share);
        }
    }
}

static void temperature_is_a_power_of_the_probabilities(void **state __attribute__((unused)))
{
    expect_shares((Sampling){1, .top_p = 1}, chances);
    expect_shares((Sampling){0.5, .top_p = 1}, (double[]){0.01, 0.0025, 0.16, 0, 0.09, 0.0225});
    expect_shares((Sampling){0, .top_p = 1}, (double[]){0, 0, 1, 0, 0, 0});
    expect_shares((Sampling){1e-300, .top_p = 1}, (double[]){0, 0, 1, 0, 0, 0});
}

static void top_k_keeps_so_many(void **state __attribute__((unused)))
{
    expect_shares((Sampling){1, .top_k = 1, .top_p = 1}, (double[]){0, 0, 1, 0, 0, 0});
    expect_shares((Sampling){1, .top_k = 3, .top_p = 1}, (double[]){0, 0, 0.4, 0, 0.3, 0.15});
    expect_shares((Sampling){1, .top_k = 100, .top_p = 1}, chances);
}

static void top_p_keeps_the_token_that_reaches_it(void **state __attribute__((unused)))
{
    expect_shares((Sampling){1, .top_p = 0}, (double[]){0, 0, 1, 0, 0, 0});
    expect_shares((Sampling){1, .top_p = 0.8}, (double[]){0, 0, 0.4, 0, 0.3, 0.15});
    /* Of what top-k leaves, two tokens have 0.82. */
    expect_shares((Sampling){1, .top_k = 3, .top_p = 0.8}, (double[]){0, 0, 0.4, 0, 0.3, 0});
}

static void another_seed_draws_otherwise(void **state __attribute__((unused)))
{
    int differences = 0;
    for (uint32_t draw = 0; draw < 100; draw++) {
        differences += draw_one((Sampling){1, .top_p = 1, .seed = 1}, draw) !=
                       draw_one((Sampling){1, .top_p = 1, .seed = 2}, draw);
    }
    assert_true(differences > 50);
}

static void logits_that_are_not_finite_give_no_token(void **state __attribute__((unused)))
{
    const float logits[][2] = {{0, NAN}, {NAN, 0}, {0, INFINITY}, {-INFINITY, -INFINITY}};
    TokenChance room[2];
    for (int i = 0; i < COUNT_OF(logits); i++) {
        assert_int_equal(sampling_draw((Sampling){1, .top_p = 1}, 0, logits[i], 2, room), -1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(temperature_is_a_power_of_the_probabilities),
        cmocka_unit_test(top_k_keeps_so_many),
        cmocka_unit_test(top_p_keeps_the_token_that_reaches_it),
        cmocka_unit_test(another_seed_draws_otherwise),
        cmocka_unit_test(logits_that_are_not_finite_give_no_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
