/* Dealing samples to the sides of a split. */
#include "data/deal.h"
#include "support.h"

#include <math.h>
#include <string.h>

enum {
    SAMPLES = 1000,
    FOLDS = 7,
};

/* Marks the samples that validate, and returns how many. Every sample must be listed once. */
static int deal_marks(const Deal *deal, bool validates[SAMPLES])
{
    uint32_t order[SAMPLES];
    int listings[SAMPLES] = {0};
    uint32_t trained = 0;
    Error error;
    assert_true(deal_samples(deal, order, &trained, &error));
    for (uint32_t i = 0; i < deal->count; i++) {
        assert_int_equal(++listings[order[i]], 1);
        validates[order[i]] = i >= trained;
    }
    return (int)(deal->count - trained);
}

static Deal plain_deal(uint32_t key)
{
    return (Deal){SAMPLES, .target_stride = 1, .key = key, .shuffles = true,
                  .validation_share = 0.2};
}

TEST(each_class_gives_its_share_and_a_lone_sample_trains)
{
    float classes[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        classes[i] = i == 0 ? 2 : (float)(i % 40 == 7);
    }
    for (uint32_t key = 0; key < 30; key++) {
        Deal deal = plain_deal(key);
        deal.targets = classes;
        deal.are_classes = true;
        bool validates[SAMPLES];
        assert_in_range(deal_marks(&deal, validates), 199, 201);
        int rare = 0;
        for (int i = 7; i < SAMPLES; i += 40) {
            rare += validates[i];
        }
        assert_in_range(rare, 4, 6);
        assert_false(validates[0]);
    }
}

TEST(each_tenth_of_the_values_gives_its_share_and_the_seed_chooses_which)
{
    float values[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        values[i] = expf(-0.01f * (float)i);
    }
    bool validates[2][SAMPLES];
    for (uint32_t key = 0; key < 2; key++) {
        Deal deal = plain_deal(key);
        deal.targets = values;
        deal_marks(&deal, validates[key]);
        int tenths[10] = {0};
        for (int i = 0; i < SAMPLES; i++) {
            tenths[i / 100] += validates[key][i];
        }
        for (int tenth = 0; tenth < 10; tenth++) {
            assert_int_equal(tenths[tenth], 20);
        }
    }
    assert_memory_not_equal(validates[0], validates[1], sizeof validates[0]);
}

TEST(every_sample_validates_in_one_fold_with_all_of_its_group)
{
    uint32_t groups[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        groups[i] = (uint32_t)sqrt(i * 7 % SAMPLES);
    }
    int folds_of_groups[SAMPLES] = {0};
    int validations[SAMPLES] = {0};
    for (int fold = 0; fold < FOLDS; fold++) {
        Deal deal = plain_deal(5);
        deal.groups = groups;
        deal.folds = FOLDS;
        deal.fold = fold;
        bool validates[SAMPLES];
        assert_in_range(deal_marks(&deal, validates), SAMPLES / FOLDS - 61, SAMPLES / FOLDS + 61);
        for (int i = 0; i < SAMPLES; i++) {
            validations[i] += validates[i];
            folds_of_groups[groups[i]] |= validates[i] << fold;
        }
    }
    for (int i = 0; i < SAMPLES; i++) {
        assert_int_equal(validations[i], 1);
        assert_int_equal(__builtin_popcount(folds_of_groups[groups[i]]), 1);
    }
}

TEST(no_side_stays_empty_and_too_few_groups_are_refused)
{
    uint32_t groups[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        groups[i] = i % 2;
    }
    Deal deal = plain_deal(1);
    deal.groups = groups;
    bool validates[SAMPLES];
    assert_int_equal(deal_marks(&deal, validates), SAMPLES / 2);

    uint32_t order[SAMPLES];
    uint32_t trained = 0;
    Error error;
    deal.folds = 3;
    assert_false(deal_samples(&deal, order, &trained, &error));
    assert_non_null(strstr(error.text, "needs 3 groups"));
}

TEST(unshuffled_folds_are_runs_of_neighbours)
{
    Deal deal = {SAMPLES, .folds = 4, .fold = 1};
    bool validates[SAMPLES];
    deal_marks(&deal, validates);
    for (int i = 0; i < SAMPLES; i++) {
        assert_int_equal(validates[i], i / 250 == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_class_gives_its_share_and_a_lone_sample_trains),
        cmocka_unit_test(each_tenth_of_the_values_gives_its_share_and_the_seed_chooses_which),
        cmocka_unit_test(every_sample_validates_in_one_fold_with_all_of_its_group),
        cmocka_unit_test(no_side_stays_empty_and_too_few_groups_are_refused),
        cmocka_unit_test(unshuffled_folds_are_runs_of_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
