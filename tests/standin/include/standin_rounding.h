/* Rounding from fp32 to the narrower formats, for kernels and libraries alike. NaN stays NaN. */
#ifndef STANDIN_ROUNDING_H
#define STANDIN_ROUNDING_H

#include <stdint.h>
#include <string.h>

/* To the nearest, with ties to even. */
static inline uint16_t standin_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (__builtin_isnan(value)) {
        return 0x7fff;
    }
    return (uint16_t)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

static inline float standin_from_bf16(uint16_t narrow)
{
    const uint32_t bits = (uint32_t)narrow << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#ifdef __cplusplus
extern "C" {
#endif

/* To the nearest, with ties to even, subnormal numbers, and infinity from 65,520 on. */
uint16_t standin_to_fp16(float value);
float standin_from_fp16(uint16_t narrow);

#ifdef __cplusplus
}
#endif

/* To ten bits of fraction: to the nearest, with ties away from zero. */
static inline float standin_round_to_tf32(float value)
{
    uint32_t bits;
    float rounded;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + 0x1000) & 0xffffe000;
    memcpy(&rounded, &bits, sizeof rounded);
    return __builtin_isnan(value) ? value : rounded;
}

#endif
