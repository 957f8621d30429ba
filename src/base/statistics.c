#include "base/statistics.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <string.h>

enum {
    STRETCHES = 6,
    SHORTEST_STRETCH = 2,
};

/* Student's t, two-sided at 95%, with one degree of freedom fewer than there are stretches. */
#define STRETCHES_CRITICAL_VALUE 2.571

/* Two processes that run the same steps differ by up to about this share, however steady each is,
 * since their memory and their threads lie differently. */
#define PROCESS_MARGIN 0.05

static int ascending(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

double statistics_quantile(double *values, int count, double share)
{
    if (count == 0) {
        return NAN;
    }
    qsort(values, (size_t)count, sizeof *values, ascending);
    double position = share * (count - 1);
    int below = (int)position;
    return values[below] +
           (position - below) * (values[smaller(below + 1, count - 1)] - values[below]);
}

/* A spell can last as long as a whole measurement, which its length then does nothing to average
 * out. So the deviation is that of one stretch, and not of their mean. */
double statistics_noise(const double *times, int count)
{
    if (count < STRETCHES * SHORTEST_STRETCH) {
        return NAN;
    }
    double *sorted = memory_new((size_t)count, sizeof *sorted);
    memcpy(sorted, times, (size_t)count * sizeof *sorted);
    double levels[STRETCHES];
    double mean = 0;
    for (int i = 0; i < STRETCHES; i++) {
        Range stretch = range_share(count, i, STRETCHES, 1);
        int length = (int)(stretch.end - stretch.begin);
        levels[i] = log(statistics_quantile(sorted + stretch.begin, length, 0.5));
        mean += levels[i] / STRETCHES;
    }
    free(sorted);

    double squares = 0;
    for (int i = 0; i < STRETCHES; i++) {
        squares += pow(levels[i] - mean, 2);
    }
    return sqrt(squares / (STRETCHES - 1));
}

double statistics_margin(double first_noise, double second_noise)
{
    return exp(hypot(STRETCHES_CRITICAL_VALUE * hypot(first_noise, second_noise), PROCESS_MARGIN));
}

/* Student's t, two-sided at 99%. */
static double critical_value(int degrees)
{
    static const double table[] = {63.66, 9.925, 5.841, 4.604, 4.032,
                                   3.707, 3.499, 3.355, 3.250, 3.169};
    return degrees <= COUNT_OF(table) ? table[degrees - 1] : 2.576 + 5.9 / degrees;
}

Speedup statistics_speedup(const double *before, const double *after, int pairs)
{
    double mean = 0;
    for (int i = 0; i < pairs; i++) {
        mean += log(before[i] / after[i]) / pairs;
    }
    if (pairs < 2) {
        return (Speedup){exp(mean), 0, INFINITY};
    }

    double squares = 0;
    for (int i = 0; i < pairs; i++) {
        squares += pow(log(before[i] / after[i]) - mean, 2);
    }
    double margin = critical_value(pairs - 1) * sqrt(squares / (pairs - 1) / pairs);
    return (Speedup){exp(mean), exp(mean - margin), exp(mean + margin)};
}

bool speedup_is_gain(Speedup speedup)
{
    return speedup.low > 1 && speedup.ratio >= SMALLEST_GAIN;
}
