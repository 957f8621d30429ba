/* The activations and other formulas of formulas.h, on vectors. A kernel that fuses one calls
 * curve_at() or curve_gradient(), best with a constant kind; EACH_CURVE lists the kinds. */
#ifndef KERNELS_CPU_CURVES_H
#define KERNELS_CPU_CURVES_H

#include "cpu/vector_math.h"

#include <float.h>
#include <math.h>

typedef Vector Real;
#define FORMULA INLINE

#define real_abs vector_abs
#define real_tanh vector_tanh
#define real_sigmoid vector_sigmoid
#define real_log1p_unit vector_log1p_unit
#define real_normal_share vector_normal_share
#define real_normal_density vector_normal_density

/* 0, 1, 2 and so on. */
INLINE Integers lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Integers lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* `size` must not be negative. */
INLINE Vector with_sign_of(Vector size, Vector x)
{
    return (Vector)((Integers)size | ((Integers)x & INT32_MIN));
}

/* These two square exp(x / 2), and so reach zero and infinity. */
INLINE Vector real_exp(Vector x)
{
    Vector root = vector_exp(0.5f * x);
    return root * root;
}

INLINE Vector real_expm1(Vector x)
{
    Exponential parts = exponential_parts(at_most(at_least(0.5f * x, -20), 80));
    Vector less_one = parts.power * parts.fraction + (parts.power - 1);
    return less_one * (less_one + 2);
}

/* x is a power of two times a number between the roots of a half and of two. */
INLINE Vector real_log(Vector x)
{
    const int32_t root_of_half = 0x3f3504f3;
    Integers is_tiny = x < FLT_MIN;
    Integers bits = (Integers)vector_abs(choose(is_tiny, x * 0x1p24f, x)) - root_of_half;
    Vector power = __builtin_convertvector((bits >> 23) - (is_tiny & 24), Vector);
    Vector near_one = (Vector)((bits & 0x7fffff) + root_of_half);
    Vector result = power * (float)M_LN2 + vector_log1p_unit(near_one - 1);
    Vector otherwise = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), result, otherwise);
}

INLINE Vector real_log1p(Vector x)
{
    return choose(vector_abs(x) < 0.4f, vector_log1p_unit(x), real_log(1 + x));
}

INLINE Vector real_sqrt(Vector x)
{
#if LANES == 16
    return _mm512_sqrt_ps(x);
#elif LANES == 8
    return _mm256_sqrt_ps(x);
#else
    return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

/* From 2^23 on, every float is whole. */
INLINE Vector real_round(Vector x)
{
    Vector size = vector_abs(x);
    return choose(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x), x);
}

INLINE Vector real_floor(Vector x)
{
    Vector nearest = real_round(x);
    return choose(nearest > x, nearest - 1, nearest);
}

/* The sum of terms[i] x^i. */
INLINE Vector polynomial(const float *terms, const int count, Vector x)
{
    Vector sum = splat(terms[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--) {
        sum = sum * x + terms[i];
    }
    return sum;
}

/* sin(x + quarters pi / 2), by Taylor's series about the nearest multiple of pi / 2. That is taken
 * off in three parts, which is exact enough only so far; the C library does the rest. */
static __attribute__((noinline, unused)) Vector shifted_sine(Vector x, int quarters)
{
    static const float sine[] = {1, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880};
    static const float cosine[] = {1, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800};
    const float reach = 8192;
    Integers is_near = vector_abs(x) <= reach;
    Vector turns = real_round(choose(is_near, x, splat(0)) * (float)M_2_PI);
    Vector r = x - turns * 1.5703125f - turns * 4.83751297e-4f - turns * 7.54978995e-8f;
    Integers quadrant = __builtin_convertvector(turns, Integers) + quarters;
    Vector value = choose((quadrant & 1) == 0, r * polynomial(sine, COUNT_OF(sine), r * r),
                          polynomial(cosine, COUNT_OF(cosine), r * r));
    value = choose((quadrant & 2) == 0, value, -value);

    if (lane_sum(choose(is_near, splat(0), splat(1))) > 0) {
        for (int lane = 0; lane < LANES; lane++) {
            value[lane] = is_near[lane] ? value[lane] : (quarters ? cosf : sinf)(x[lane]);
        }
    }
    return value;
}

#define real_sin(x) shifted_sine(x, 0)
#define real_cos(x) shifted_sine(x, 1)

/* By Taylor's series about the nearest of 0, 1 and infinity. */
INLINE Vector real_atan(Vector x)
{
    static const float terms[] = {1,          -1.0f / 3, 1.0f / 5,   -1.0f / 7, 1.0f / 9,
                                  -1.0f / 11, 1.0f / 13, -1.0f / 15, 1.0f / 17};
    Vector size = vector_abs(x);
    Integers is_small = size < (float)(M_SQRT2 - 1);
    Integers is_large = size > (float)(M_SQRT2 + 1);
    Vector r = choose(is_small, size, choose(is_large, -1 / size, (size - 1) / (size + 1)));
    Vector base = choose(is_small, splat(0), choose(is_large, splat(M_PI_2), splat(M_PI_4)));
    return with_sign_of(base + r * polynomial(terms, COUNT_OF(terms), r * r), x);
}

INLINE Vector real_erf(Vector x)
{
    static const float terms[] = {1,          -1.0f / 3,    1.0f / 10,  -1.0f / 42,
                                  1.0f / 216, -1.0f / 1320, 1.0f / 9360};
    Vector near_zero = (float)M_2_SQRTPI * x * polynomial(terms, COUNT_OF(terms), x * x);
    return choose(vector_abs(x) < 0.6f, near_zero, 2 * vector_normal_share(x * (float)M_SQRT2) - 1);
}

/* These two must be exact for whole numbers, and so are left to the C library. */
INLINE Vector real_pow(Vector base, Vector exponent)
{
    for (int lane = 0; lane < LANES; lane++) {
        base[lane] = powf(base[lane], exponent[lane]);
    }
    return base;
}

INLINE Vector real_fmod(Vector a, Vector b)
{
    for (int lane = 0; lane < LANES; lane++) {
        a[lane] = fmodf(a[lane], b[lane]);
    }
    return a;
}

#include "formulas.h"

#endif
