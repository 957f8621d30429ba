/* Small arithmetic shared by host and device code. */
#ifndef BASE_NUMBERS_H
#define BASE_NUMBERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Marks a header function that CUDA kernels call too. */
#ifdef __CUDACC__
#define PORTABLE static inline __host__ __device__
#else
#define PORTABLE static inline
#endif

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define KIBIBYTE ((size_t)1 << 10)
#define MEBIBYTE ((size_t)1 << 20)
#define GIBIBYTE ((size_t)1 << 30)

PORTABLE int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

PORTABLE int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

PORTABLE int64_t clamped(int64_t value, int64_t low, int64_t high)
{
    return larger(low, smaller(value, high));
}

PORTABLE int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

PORTABLE int64_t round_up(int64_t value, int64_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

/* The half-open range [begin, end). */
typedef struct {
    int64_t begin;
    int64_t end;
} Range;

/* Share `index` of `total` things cut into `shares`, with every cut at a multiple of `grain`. */
PORTABLE Range range_share(int64_t total, int64_t index, int64_t shares, int64_t grain)
{
    int64_t grains = divide_up(total, grain);
    Range range;
    range.begin = smaller(grains * index / shares * grain, total);
    range.end = smaller(grains * (index + 1) / shares * grain, total);
    return range;
}

#endif
