#include "ui/axis.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

#define TOLERANCE 1e-9
#define LARGEST_VALUE 1e100
#define LOWEST_RUNG 1e-12

/* This share of the values must get at least one part in OUTLIER_REACH of the height. */
#define BULK_SHARE 0.9
#define OUTLIER_REACH 3.0

double axis_round_step(double size)
{
    double power = pow(10, floor(log10(size)));
    double mantissa = size / power - TOLERANCE;
    return power * (mantissa <= 1 ? 1 : mantissa <= 2 ? 2 : mantissa <= 5 ? 5 : 10);
}

Axis axis_around(double low, double high, int ticks, bool is_log)
{
    low = is_log ? log10(fmax(low, 1 / LARGEST_VALUE)) : low;
    high = is_log ? log10(fmax(high, 1 / LARGEST_VALUE)) : high;
    low = fmin(fmax(low, -LARGEST_VALUE), LARGEST_VALUE);
    high = fmin(fmax(high, low), LARGEST_VALUE);
    if (high - low <= fmax(fabs(high) * 1e-6, 1 / LARGEST_VALUE)) {
        double margin = fabs(high) < 1 / LARGEST_VALUE ? 1 : fabs(high) / 100;
        low -= low == 0 ? 0 : margin;
        high += margin;
    }
    double step = axis_round_step((high - low) / (double)larger(ticks - 1, 1));
    step = is_log ? fmax(step, 1) : step;
    Axis axis = {step * floor(low / step + TOLERANCE), step * ceil(high / step - TOLERANCE), step,
                 is_log};
    axis.high = fmax(axis.high, axis.low + step);
    return axis;
}

Axis axis_between(double low, double high, int ticks)
{
    high = fmax(high, low + 1);
    return (Axis){low, high, axis_round_step(fmax((high - low) / (double)larger(ticks, 1), 1)),
                  false};
}

double axis_share(Axis axis, double value)
{
    double position = axis.is_log ? log10(fmax(value, 1 / LARGEST_VALUE)) : value;
    return (position - axis.low) / (axis.high - axis.low);
}

double axis_tick(Axis axis, int index)
{
    double position = axis.step * (ceil(axis.low / axis.step - TOLERANCE) + index);
    if (position > axis.high + axis.step * 1e-6) {
        return NAN;
    }
    return axis.is_log ? pow(10, position) : position + 0.0; /* never -0 */
}

Label axis_label(Axis axis, double value)
{
    static const struct {
        double size;
        const char *suffix;
    } units[] = {{1e9, "G"}, {1e6, "M"}, {1e3, "k"}};

    double reach = axis.is_log ? value : fmax(fabs(axis.low), fabs(axis.high));
    if (value == 0) {
        return text_label("0");
    }
    if (reach >= 1e12 || reach < 1e-3) {
        return text_label("%.3g", value);
    }
    for (int i = 0; i < COUNT_OF(units); i++) {
        if (reach >= units[i].size && (axis.is_log || reach >= 2 * units[i].size)) {
            return text_label("%.7g%s", value / units[i].size, units[i].suffix);
        }
    }
    int decimals = (int)fmax(0, ceil(-log10(axis.is_log ? value : axis.step) - TOLERANCE));
    return text_label("%.*f", decimals, value);
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

double axis_ceiling(double *highs, int count, double low)
{
    qsort(highs, (size_t)count, sizeof *highs, by_value);
    double bulk = highs[(int)(BULK_SHARE * (count - 1))];
    double reach = low + OUTLIER_REACH * (bulk > low ? bulk - low : fabs(low));
    return fmin(highs[count - 1], reach);
}

double ladder_step(double value, int direction)
{
    static const double rungs[] = {0.7, 1, 1.5, 2, 3, 5, 7, 10, 15};
    if (value < LOWEST_RUNG) {
        return direction > 0 ? LOWEST_RUNG : value;
    }
    double power = pow(10, floor(log10(value)));
    for (int i = 0; i < COUNT_OF(rungs); i++) {
        double rung = power * rungs[direction > 0 ? i : COUNT_OF(rungs) - 1 - i];
        if (direction * (rung / value - 1) > TOLERANCE) {
            return rung;
        }
    }
    return value;
}
