/* VCVTNE2PS2BF16 and VDPBF16PS as Intel's manual defines them, but for which of several NaNs is
 * passed on. */
#include "cpu/bf16/pairs.h"

#include "base/element.h"

#include <float.h>
#include <math.h>

enum {
    HALF_BITS = 16,
    UNDER_HALF_A_PLACE = 0x7fff,
    QUIET_BIT = 0x40,
};

INLINE float flushed(float value)
{
    return fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

INLINE uint16_t narrowed(float value)
{
    uint32_t bits;
    memcpy(&bits, &(float){flushed(value)}, sizeof bits);
    if (isnan(value)) {
        return (uint16_t)(bits >> HALF_BITS | QUIET_BIT);
    }
    uint32_t is_odd = bits >> HALF_BITS & 1;
    return (uint16_t)((bits + UNDER_HALF_A_PLACE + is_odd) >> HALF_BITS);
}

Halves narrow_vectors(Vector first, Vector second)
{
    Halves halves = {0};
    for (int lane = 0; lane < LANES; lane++) {
        halves[lane] = narrowed(first[lane]);
        halves[LANES + lane] = narrowed(second[lane]);
    }
    return halves;
}

/* A double holds the product exactly, and is so wide that rounding the sum twice does no harm. */
INLINE float add_product(float sum, uint16_t a, uint16_t b)
{
    double product = (double)flushed(bf16_widen(a)) * flushed(bf16_widen(b));
    return flushed((float)(flushed(sum) + product));
}

Vector add_pair_products(Vector sums, Vector a, Vector b)
{
    Halves left = (Halves)a;
    Halves right = (Halves)b;
    for (int lane = 0; lane < LANES; lane++) {
        float sum = add_product(sums[lane], left[2 * lane + 1], right[2 * lane + 1]);
        sums[lane] = add_product(sum, left[2 * lane], right[2 * lane]);
    }
    return sums;
}
