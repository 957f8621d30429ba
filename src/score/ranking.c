#include "score/ranking.h"

#include "base/numbers.h"

enum {
    DIGIT_BITS = 8,
    DIGIT_VALUES = 1 << DIGIT_BITS,
    DIGITS = 4, /* an even number, so that the keys end where they began */
};

static uint32_t digit_of(uint32_t key, int digit)
{
    return (key >> (digit * DIGIT_BITS)) & (DIGIT_VALUES - 1);
}

/* By digits, since qsort() would take longer than a small model's whole validation. */
static void sort_keys(uint32_t *keys, int64_t count, uint32_t *scratch)
{
    uint32_t places[DIGITS][DIGIT_VALUES] = {0};
    for (int64_t i = 0; i < count; i++) {
        for (int digit = 0; digit < DIGITS; digit++) {
            places[digit][digit_of(keys[i], digit)]++;
        }
    }
    for (int digit = 0; digit < DIGITS; digit++) {
        uint32_t start = 0;
        for (int value = 0; value < DIGIT_VALUES; value++) {
            uint32_t size = places[digit][value];
            places[digit][value] = start;
            start += size;
        }
        const uint32_t *from = digit % 2 == 0 ? keys : scratch;
        uint32_t *to = digit % 2 == 0 ? scratch : keys;
        for (int64_t i = 0; i < count; i++) {
            to[places[digit][digit_of(from[i], digit)]++] = from[i];
        }
    }
}

static uint32_t *positives_of(const Ranking *ranking)
{
    return ranking->keys + ranking->room - ranking->positives;
}

void ranking_sort(Ranking *ranking, uint32_t *scratch)
{
    sort_keys(ranking->keys, ranking->negatives, scratch);
    sort_keys(positives_of(ranking), ranking->positives, scratch);
}

double ranking_area(const Ranking *ranking)
{
    const uint32_t *negatives = ranking->keys;
    const uint32_t *positives = positives_of(ranking);
    int64_t below = 0;
    int64_t not_above = 0;
    int64_t half_wins = 0;
    for (int64_t i = 0; i < ranking->positives; i++) {
        while (not_above < ranking->negatives && negatives[not_above] <= positives[i]) {
            not_above++;
        }
        bool has_ties = not_above > 0 && negatives[not_above - 1] == positives[i];
        below = has_ties ? below : not_above;
        while (has_ties && negatives[below] < positives[i]) {
            below++;
        }
        half_wins += below + not_above;
    }
    double pairs = (double)ranking->positives * (double)ranking->negatives;
    return ranking->has_nan ? NAN : (double)half_wins / 2 / pairs;
}

/* How many of some sorted keys are at least `least`. */
static double count_from(const uint32_t *keys, int64_t count, int64_t least)
{
    Range range = {0, count};
    while (range.begin < range.end) {
        int64_t middle = (range.begin + range.end) / 2;
        if (keys[middle] < least) {
            range.begin = middle + 1;
        } else {
            range.end = middle;
        }
    }
    return (double)(count - range.begin);
}

/* The curve crosses a group of ties in a straight line. */
double ranking_found_at(const Ranking *ranking, double mistaken)
{
    int64_t negatives = ranking->negatives;
    double wanted = mistaken * (double)negatives;
    int64_t threshold = ranking->keys[larger(negatives - 1 - (int64_t)wanted, 0)];
    double false_above = count_from(ranking->keys, negatives, threshold + 1);
    double false_tied = count_from(ranking->keys, negatives, threshold) - false_above;
    double true_above = count_from(positives_of(ranking), ranking->positives, threshold + 1);
    double true_tied =
        count_from(positives_of(ranking), ranking->positives, threshold) - true_above;
    double found = true_above + true_tied * (wanted - false_above) / false_tied;
    return mistaken < 1 ? found / (double)ranking->positives : 1;
}
