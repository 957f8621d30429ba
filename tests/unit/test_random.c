/* Random numbers and computed permutations. Bounds are about five standard deviations. */
#include "base/random.h"
#include "support.h"

TEST(a_permutation_visits_everything_once)
{
    static const uint32_t sizes[] = {1, 2, 3, 255, 256, 257, 511, 513, 4097, 60000};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        Permutation permutation = permutation_make(sizes[i], random_key(1, STREAM_SHUFFLE, i));
        bool *seen = memory_new(sizes[i], sizeof *seen);
        for (uint32_t position = 0; position < sizes[i]; position++) {
            uint32_t member = permutation_at(permutation, position);
            assert_true(member < sizes[i] && !seen[member]);
            seen[member] = true;
        }
        free(seen);
    }
    assert_int_equal(permutation_at((Permutation){0}, 12345), 12345);
    assert_true(permutation_at(permutation_make(2000000000, 7), 1999999999) < 2000000000);
}

TEST(every_pair_is_as_likely_to_come_first)
{
    enum {
        SIZE = 9,
        PAIRS = SIZE * (SIZE - 1),
        EXPECTED = 1000
    };
    int counts[SIZE][SIZE] = {0};
    for (int epoch = 0; epoch < PAIRS * EXPECTED; epoch++) {
        Permutation permutation = permutation_make(SIZE, random_key(0, STREAM_SHUFFLE, epoch));
        counts[permutation_at(permutation, 0)][permutation_at(permutation, 1)]++;
    }
    for (int cell = 0; cell < SIZE * SIZE; cell++) {
        if (cell / SIZE != cell % SIZE) {
            assert_in_range(counts[cell / SIZE][cell % SIZE], EXPECTED - 160, EXPECTED + 160);
        }
    }
}

TEST(batches_of_sorted_data_are_mixed)
{
    enum {
        SIZE = 60000,
        BATCH = 100,
        BATCHES = SIZE / BATCH
    };
    Permutation permutation = permutation_make(SIZE, random_key(0, STREAM_SHUFFLE, 0));
    double variance = 0;
    for (uint32_t first = 0; first < SIZE; first += BATCH) {
        int in_first_half = 0;
        for (uint32_t i = first; i < first + BATCH; i++) {
            in_first_half += permutation_at(permutation, i) < SIZE / 2;
        }
        variance += pow(in_first_half - BATCH / 2.0, 2) / BATCHES;
    }
    assert_true(fabs(variance / (BATCH / 4.0) - 1) < 0.3);
}

TEST(numbers_have_their_moments_and_streams_are_unrelated)
{
    enum {
        COUNT = 250000
    };
    uint32_t key = random_key(0, STREAM_DROPOUT, 0);
    uint32_t next_key = random_key(0, STREAM_DROPOUT, 1);
    double mean = 0;
    double variance = 0;
    double with_neighbour = 0;
    double with_next_stream = 0;
    for (uint32_t i = 0; i < COUNT; i++) {
        double value = random_normal(key, i);
        mean += value / COUNT;
        variance += value * value / COUNT;
        with_neighbour += value * random_normal(key, i + 1) / COUNT;
        with_next_stream += value * random_normal(next_key, i) / COUNT;
    }
    assert_true(fabs(mean) < 0.01 && fabs(variance - 1) < 0.015);
    assert_true(fabs(with_neighbour) < 0.01 && fabs(with_next_stream) < 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_permutation_visits_everything_once),
        cmocka_unit_test(every_pair_is_as_likely_to_come_first),
        cmocka_unit_test(batches_of_sorted_data_are_mixed),
        cmocka_unit_test(numbers_have_their_moments_and_streams_are_unrelated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
