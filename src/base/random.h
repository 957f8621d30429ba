/* Counter-based random numbers: a value depends only on a key and a counter.
 *
 * There is no state to share, save or split between threads, and host and device agree. The hash
 * uses 32-bit multiplications only, so loops over it vectorise. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include "base/numbers.h"

#include <math.h>

/* What a key is for. Stored runs depend on these values. */
typedef enum {
    STREAM_WEIGHTS = 1,
    STREAM_DROPOUT = 2,
    STREAM_SHUFFLE = 3,
    STREAM_SPLIT = 4,
    STREAM_DATA = 5,
    STREAM_AUGMENT = 6,
    STREAM_TOKENS = 7,
} RandomStream;

PORTABLE uint32_t random_mix(uint32_t bits)
{
    bits = (bits ^ (bits >> 16)) * 0x7feb352dU;
    bits = (bits ^ (bits >> 15)) * 0x846ca68bU;
    return bits ^ (bits >> 16);
}

/* 32 random bits. They also serve as the key of a further stream. */
PORTABLE uint32_t random_bits(uint32_t key, uint32_t counter)
{
    return random_mix(random_mix(counter + key) ^ (key * 0x9e3779b9U));
}

PORTABLE uint32_t random_key(uint32_t seed, RandomStream stream, uint64_t index)
{
    uint32_t key = random_bits(random_mix(seed + 0x632be5abU), (uint32_t)stream);
    return random_bits(random_bits(key, (uint32_t)(index >> 32)), (uint32_t)index);
}

/* Uniform in [0, 1), in steps of 2^-24. */
PORTABLE float random_uniform(uint32_t key, uint32_t counter)
{
    return (float)(int32_t)(random_bits(key, counter) >> 8) * (1.0f / 16777216.0f);
}

PORTABLE float random_between(uint32_t key, uint32_t counter, float low, float high)
{
    return low + (high - low) * random_uniform(key, counter);
}

/* Standard normal, by the Box-Muller transform. */
PORTABLE float random_normal(uint32_t key, uint32_t counter)
{
    float radius = sqrtf(-2.0f * logf(1.0f - random_uniform(key, counter)));
    return radius * cosf(6.2831853f * random_uniform(~key, counter));
}

/* A random permutation of [0, size) that is computed, not stored. Size 0 is the identity, or
 * else the one that is listed. */
typedef struct {
    uint32_t size;
    uint32_t bits;
    uint32_t key;
    const uint32_t *listed; /* in the memory of whoever reads it; or NULL */
} Permutation;

PORTABLE Permutation permutation_make(uint32_t size, uint32_t key)
{
    /* Halves of fewer than four bits would mix poorly. */
    Permutation permutation = {size, 8, key, NULL};
    while (((uint64_t)1 << permutation.bits) < size) {
        permutation.bits++;
    }
    return permutation;
}

/* One pass of a Feistel network over the next power of two. */
PORTABLE uint32_t permutation_scramble(Permutation permutation, uint32_t value)
{
    uint32_t low_bits = permutation.bits / 2;
    uint32_t low_mask = (1U << low_bits) - 1;
    uint32_t high_mask = (1U << (permutation.bits - low_bits)) - 1;
    uint32_t low = value & low_mask;
    uint32_t high = value >> low_bits;

    for (uint32_t round = 0; round < 3; round++) {
        uint32_t key = permutation.key + round * 0x9e3779b9U;
        low ^= random_mix(high + key) & low_mask;
        high ^= random_mix(low ^ ~key) & high_mask;
    }
    return high << low_bits | low;
}

PORTABLE uint32_t permutation_at(Permutation permutation, uint32_t position)
{
    if (permutation.size == 0) {
        return permutation.listed ? permutation.listed[position] : position;
    }
    do {
        position = permutation_scramble(permutation, position);
    } while (position >= permutation.size);
    return position;
}

#endif
