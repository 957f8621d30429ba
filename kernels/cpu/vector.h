/* The widest vector of the instruction set that this file is being compiled for.
 *
 * Every source in this folder is compiled once for each instruction set, with KERNEL_SET naming it.
 * Comparisons are written so that a NaN passes through. */
#ifndef KERNELS_CPU_VECTOR_H
#define KERNELS_CPU_VECTOR_H

#include "base/numbers.h"

#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__) || defined(BF16_EMULATED)
#define LANES 16
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX2__)
#define LANES 8
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LANES 4
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#endif

#ifndef KERNEL_SET
#define KERNEL_SET baseline
#endif
#define PASTE_NAME(name, set) name##_##set
#define EXPAND_NAME(name, set) PASTE_NAME(name, set)
#define IN_THIS_SET(name) EXPAND_NAME(name, KERNEL_SET)

#ifdef BF16_EMULATED
/* Its speed does not matter, and so it compiles in a fraction of the time. */
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

#if defined(BF16_EMULATED)
#define UNROLLED
#elif defined(__clang__)
/* Given a count, clang unrolls before inlining has made the bounds constant, and the sums spill. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Integers __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef uint16_t Shorts __attribute__((vector_size(LANES * sizeof(uint16_t))));

#ifdef __clang__
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, order)
#else
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (Integers){order})
#endif

enum {
    LINE_FLOATS = 16,
    SECOND_LEVEL_CACHE = 2, /* to __builtin_prefetch() */
};

INLINE Vector splat(float value)
{
    return value - (Vector){0};
}

INLINE Vector load(const float *from)
{
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

INLINE void store(float *to, Vector vector)
{
    memcpy(to, &vector, sizeof vector);
}

/* Stores past the caches, which saves reading the line first. `to` must be aligned to a vector, and
 * end_streaming() must come before another thread reads it. */
INLINE void store_streaming(float *to, Vector vector)
{
#if defined(__AVX512F__)
    _mm512_stream_ps(to, vector);
#elif defined(__AVX2__) && LANES == 8
    _mm256_stream_ps(to, vector);
#else
    store(to, vector);
#endif
}

INLINE void end_streaming(void)
{
#if defined(__AVX2__)
    _mm_sfence();
#endif
}

#if LANES == 8
INLINE __m256i first_lanes(int64_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

/* The first `count` lanes, or all if there are that many. The rest load as zero. */
INLINE Vector load_some(const float *from, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        return load(from);
    }
#if LANES == 16 && !defined(BF16_EMULATED)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, first_lanes(count));
#elif LANES == 4
    return (Vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#else
    Vector vector = {0};
    memcpy(&vector, from, (size_t)count * sizeof(float));
    return vector;
#endif
}

INLINE void store_some(float *to, Vector vector, int64_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, vector);
        return;
    }
#if LANES == 16 && !defined(BF16_EMULATED)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), vector);
#elif LANES == 8
    _mm256_maskstore_ps(to, first_lanes(count), vector);
#else
    for (int64_t lane = 0; lane < count; lane++) {
        to[lane] = vector[lane];
    }
#endif
}

/* `condition` is the result of comparing vectors. */
INLINE Vector choose(Integers condition, Vector yes, Vector no)
{
    return (Vector)((condition & (Integers)yes) | (~condition & (Integers)no));
}

INLINE Vector at_least(Vector x, float low)
{
#if LANES == 16 && !defined(BF16_EMULATED)
    return _mm512_max_ps(splat(low), x);
#elif LANES == 8
    return _mm256_max_ps(splat(low), x);
#else
    return choose(x < low, splat(low), x);
#endif
}

INLINE Vector at_most(Vector x, float high)
{
#if LANES == 16 && !defined(BF16_EMULATED)
    return _mm512_min_ps(splat(high), x);
#elif LANES == 8
    return _mm256_min_ps(splat(high), x);
#else
    return choose(x > high, splat(high), x);
#endif
}

/* ReLU's derivative: the gradient where the output was positive. */
INLINE Vector gated(Vector gradient, Vector output)
{
#if LANES == 16 && !defined(BF16_EMULATED)
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(output, splat(0), _CMP_NLE_UQ), gradient);
#else
    return (Vector)(~(output <= 0) & (Integers)gradient);
#endif
}

INLINE float lane_sum(Vector vector)
{
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        sum += vector[lane];
    }
    return sum;
}

INLINE void transpose_vectors(Vector rows[LANES])
{
    UNROLLED
    for (int stage = 1; stage < LANES; stage *= 2) {
        Vector zipped[LANES];
        UNROLLED
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = SHUFFLE(rows[i], rows[i + LANES / 2], ZIP_HIGH);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++) {
            rows[i] = zipped[i];
        }
    }
}

#endif
