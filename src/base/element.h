/* Numbers as array files store them. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
    ELEMENT_UNSIGNED,
    ELEMENT_SIGNED,
    ELEMENT_FLOAT,
    ELEMENT_BFLOAT,
} ElementKind;

typedef struct {
    ElementKind kind;
    int bytes; /* 1, 2, 4 or 8 */
    bool big_endian;
} ElementFormat;

/* Element `index` of an array, which need not be aligned. */
double element_read(ElementFormat format, const uint8_t *array, int64_t index);

/* An unsigned integer of up to eight bytes. */
uint64_t element_bits(const uint8_t *bytes, int count, bool big_endian);

static inline float bf16_widen(uint16_t narrow)
{
    uint32_t bits = (uint32_t)narrow << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint16_t bf16_truncate(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(bits >> 16);
}

#define FP16_LARGEST 65504.0f

/* Stands for a constant that is only meant to be huge, and leaves room to add something to it. */
#define FP16_HUGE 32768.0f

float fp16_widen(uint16_t narrow);

/* Towards zero, but a number beyond FP16_LARGEST becomes infinite. */
uint16_t fp16_truncate(float value);

#endif
