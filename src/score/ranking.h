/* How well one number tells positive cases from negative ones: the ROC curve and the area under it.
 * Both are exact, and a tie counts as half right. */
#ifndef SCORE_RANKING_H
#define SCORE_RANKING_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* It starts with no cases, and borrows room for all of them. */
typedef struct {
    uint32_t *keys; /* the negatives' from the start, and the positives' from the end */
    int64_t room;
    int64_t negatives;
    int64_t positives;
    bool has_nan;
} Ranking;

/* An integer that sorts as the number does. */
static inline uint32_t ranking_key(float confidence)
{
    const uint32_t sign = 0x80000000U;
    uint32_t bits = 0;
    memcpy(&bits, &confidence, sizeof bits);
    return bits > sign ? ~bits : bits | sign; /* -0 is 0 */
}

static inline void ranking_add(Ranking *ranking, float confidence, bool is_positive)
{
    ranking->positives += is_positive;
    ranking->negatives += !is_positive;
    int64_t place = is_positive ? ranking->room - ranking->positives : ranking->negatives - 1;
    ranking->keys[place] = ranking_key(confidence);
    ranking->has_nan |= isnan(confidence);
}

static inline bool ranking_has_both(const Ranking *ranking)
{
    return ranking->positives > 0 && ranking->negatives > 0;
}

/* `scratch` has as much room as the ranking. */
void ranking_sort(Ranking *ranking, uint32_t *scratch);

/* These need it sorted, and to have both kinds of case. The second is the curve: the share of the
 * positives that is found when this share of the negatives is mistaken for them. */
double ranking_area(const Ranking *ranking);
double ranking_found_at(const Ranking *ranking, double mistaken);

#endif
