/* Transcendental functions on vectors, to within a few units in the last place. */
#ifndef KERNELS_CPU_VECTOR_MATH_H
#define KERNELS_CPU_VECTOR_MATH_H

#include "cpu/vector.h"

/* exp(x) = power * (1 + fraction) */
typedef struct {
    Vector power;
    Vector fraction;
} Exponential;

/* `x` must lie within the range where exp(x) is a normal float. */
INLINE Exponential exponential_parts(Vector x)
{
    const float log2_e = 1.44269504f;
    const float ln2_high = 0.693359375f;
    const float ln2_low = -2.12194440e-4f;
    /* Adding 1.5 * 2^23 rounds to an integer, which is then in the sum's low bits. */
    const float rounder = 12582912.0f;
    typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));

    Vector shifted = x * log2_e + rounder;
    Vector whole = shifted - rounder;
    Vector r = x - whole * ln2_high - whole * ln2_low;

    /* Taylor's series to r^7, in pairs so that the terms do not wait for each other. */
    Vector square = r * r;
    Vector low = r * (1.0f / 6) + 0.5f;
    Vector middle = r * (1.0f / 120) + 1.0f / 24;
    Vector high = r * (1.0f / 5040) + 1.0f / 720;
    Vector series = low + square * (middle + square * high);
    return (Exponential){(Vector)(((Bits)shifted + 127) << 23), r + square * series};
}

INLINE Vector vector_exp(Vector x)
{
    Exponential parts = exponential_parts(at_most(at_least(x, -87), 87));
    return parts.power * parts.fraction + parts.power;
}

INLINE Vector vector_tanh(Vector x)
{
    Exponential parts = exponential_parts(at_most(at_least(x + x, -20), 20));
    Vector less_one = parts.power * parts.fraction + (parts.power - 1);
    return less_one / (less_one + 2);
}

INLINE Vector vector_sigmoid(Vector x)
{
    return 1 / (1 + vector_exp(-x));
}

INLINE Vector vector_abs(Vector x)
{
    return (Vector)((Integers)x & INT32_MAX);
}

/* log(1 + x) for x from 0 to 1, by the series of 2 atanh(x / (2 + x)). */
INLINE Vector vector_log1p_unit(Vector x)
{
    Vector s = x / (2 + x);
    Vector series = splat(0);
    UNROLLED
    for (int power = 15; power >= 1; power -= 2) {
        series = series * (s * s) + 2.0f / (float)power;
    }
    return s * series;
}

/* The standard normal distribution function (Abramowitz and Stegun 7.1.26; error under 1e-7). */
INLINE Vector vector_normal_share(Vector x)
{
    Vector t = 1 / (1 + 0.3275911f * 0.70710678f * vector_abs(x));
    Vector series = t * 1.061405429f - 1.453152027f;
    series = ((series * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f;
    Vector tail = 0.5f * t * series * vector_exp(-0.5f * x * x);
    return choose(x < 0, tail, 1 - tail);
}

INLINE Vector vector_normal_density(Vector x)
{
    return 0.39894228f * vector_exp(-0.5f * x * x);
}

#endif
