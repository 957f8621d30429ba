/* IEEE 754's binary16: a sign, five bits of exponent and ten of fraction. */
#include "../include/standin_rounding.h"

#include <math.h>

enum {
    SIGN = 0x8000,
    NOT_A_NUMBER = 0x7fff,
    INFINITE = 0x7c00,
    FRACTION_BITS = 10,
    LEADING_ONE = 1 << FRACTION_BITS,
    DROPPED_BITS = 23 - FRACTION_BITS,
    EXPONENT_GAP = 127 - 15,
};

static const float FIRST_TO_OVERFLOW = 65520;
static const float SMALLEST_NORMAL = 0x1p-14F;
static const float SMALLEST = 0x1p-24F;

static uint32_t round_magnitude(float magnitude)
{
    if (magnitude >= FIRST_TO_OVERFLOW) {
        return INFINITE;
    }
    if (magnitude < SMALLEST_NORMAL) {
        return (uint32_t)lrintf(magnitude / SMALLEST);
    }
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += (1 << (DROPPED_BITS - 1)) - 1 + ((bits >> DROPPED_BITS) & 1);
    return (bits >> DROPPED_BITS) - (EXPONENT_GAP << FRACTION_BITS);
}

uint16_t standin_to_fp16(float value)
{
    if (isnan(value)) {
        return NOT_A_NUMBER;
    }
    return (uint16_t)(round_magnitude(fabsf(value)) | (signbit(value) ? SIGN : 0));
}

static float widen_magnitude(uint32_t narrow)
{
    if (narrow >= INFINITE) {
        return narrow == INFINITE ? INFINITY : NAN;
    }
    if (narrow < LEADING_ONE) {
        return (float)narrow * SMALLEST;
    }
    const uint32_t bits = (narrow + (EXPONENT_GAP << FRACTION_BITS)) << DROPPED_BITS;
    float magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return magnitude;
}

float standin_from_fp16(uint16_t narrow)
{
    const float magnitude = widen_magnitude(narrow & ~SIGN);
    return narrow & SIGN ? -magnitude : magnitude;
}
