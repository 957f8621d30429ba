#include "base/element.h"

#include <math.h>
#include <string.h>

uint64_t element_bits(const uint8_t *bytes, int count, bool big_endian)
{
    uint64_t bits = 0;
    for (int i = 0; i < count; i++) {
        bits = bits << 8 | bytes[big_endian ? i : count - 1 - i];
    }
    return bits;
}

enum {
    FP16_SIGN = 0x8000,
    FP16_INFINITY = 0x7c00,
    FP16_NAN = 0x7e00,
    FP16_FIRST_NORMAL = 0x0400,
    FP16_MISSING_BITS = 13,           /* of a float's fraction */
    FP16_BIAS_GAP = (127 - 15) << 23, /* between a float's exponent and its own */
};

#define FP16_SMALLEST 0x1p-24f

float fp16_widen(uint16_t narrow)
{
    uint32_t rest = narrow & (FP16_SIGN - 1);
    float magnitude = (float)rest * FP16_SMALLEST;
    if (rest >= FP16_INFINITY) {
        magnitude = rest > FP16_INFINITY ? NAN : INFINITY;
    } else if (rest >= FP16_FIRST_NORMAL) {
        uint32_t bits = (rest << FP16_MISSING_BITS) + FP16_BIAS_GAP;
        memcpy(&magnitude, &bits, sizeof magnitude);
    }
    return narrow & FP16_SIGN ? -magnitude : magnitude;
}

uint16_t fp16_truncate(float value)
{
    float magnitude = fabsf(value);
    uint32_t rest = isnan(value) ? FP16_NAN : FP16_INFINITY;
    if (magnitude < FP16_FIRST_NORMAL * FP16_SMALLEST) {
        rest = (uint32_t)(magnitude / FP16_SMALLEST);
    } else if (magnitude <= FP16_LARGEST) {
        memcpy(&rest, &magnitude, sizeof rest);
        rest = (rest - FP16_BIAS_GAP) >> FP16_MISSING_BITS;
    }
    return (uint16_t)(signbit(value) ? rest | FP16_SIGN : rest);
}

static double from_single(uint32_t bits)
{
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double from_double(uint64_t bits)
{
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double from_signed(uint64_t bits, int bytes)
{
    switch (bytes) {
    case 1:
        return (int8_t)bits;
    case 2:
        return (int16_t)bits;
    case 4:
        return (int32_t)bits;
    default:
        return (double)(int64_t)bits;
    }
}

double element_read(ElementFormat format, const uint8_t *array, int64_t index)
{
    uint64_t bits = element_bits(array + index * format.bytes, format.bytes, format.big_endian);
    switch (format.kind) {
    case ELEMENT_UNSIGNED:
        return (double)bits;
    case ELEMENT_SIGNED:
        return from_signed(bits, format.bytes);
    case ELEMENT_BFLOAT:
        return bf16_widen((uint16_t)bits);
    default:
        if (format.bytes == 2) {
            return fp16_widen((uint16_t)bits);
        }
        return format.bytes == 4 ? from_single((uint32_t)bits) : from_double(bits);
    }
}
