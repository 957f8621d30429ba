/* Numbers as array files store them. */
#ifndef BASE_ELEMENT_H
#define BASE_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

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

#endif
