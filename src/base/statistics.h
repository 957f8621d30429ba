/* The arithmetic of noisy timings. Nothing here reads a clock. */
#ifndef BASE_STATISTICS_H
#define BASE_STATISTICS_H

#include <stdbool.h>

/* Sorts the values. NaN if there are none. */
double statistics_quantile(double *values, int count, double share);

/* How far the median of some times can be trusted, as a deviation of its logarithm; NaN if they are
 * too few. They must be in the order in which they were taken.
 *
 * Slow steps come in spells, so this is from how the medians of a few long stretches differ. */
double statistics_noise(const double *times, int count);

/* The factor, up or down, that gives a 95% interval to the ratio of two processes' medians. */
double statistics_margin(double first_noise, double second_noise);

typedef struct {
    double ratio;
    double low; /* a 99% interval; from one pair, 0 to infinity */
    double high;
} Speedup;

/* From times that were taken in pairs, close together, so that slow drifts cancel. */
Speedup statistics_speedup(const double *before, const double *after, int pairs);

#define SMALLEST_GAIN 1.03

/* Whether it is outside the noise, and large enough to matter. */
bool speedup_is_gain(Speedup speedup);

#endif
