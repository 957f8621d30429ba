/* Sums and maxima along rows, a block of rows at a time.
 *
 * Reducing one vector to a number is slow, and a short row has little else to do. So each row of a
 * block is reduced only to a vector, and those are then folded together into one, which has a lane
 * for each row. */
#ifndef KERNELS_CPU_ROW_BLOCKS_H
#define KERNELS_CPU_ROW_BLOCKS_H

#include "cpu/vector.h"

/* As many as stay in the first-level cache between passes, up to one for each lane. */
INLINE int block_rows(int width)
{
    const int cached_floats = 3072;
    return (int)clamped(cached_floats / width, 1, LANES);
}

/* The first `count` lanes of a vector, and `rest` in the others. */
INLINE Vector first_lanes_or(Vector vector, int count, float rest)
{
    Integers lanes;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = lane;
    }
    return count >= LANES ? vector : choose(lanes < count, vector, splat(rest));
}

typedef enum {
    FOLD_SUM,
    FOLD_LARGEST,
} RowFold;

/* It may drop a NaN. */
INLINE Vector vector_larger(Vector a, Vector b)
{
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#else
    return choose(a > b, a, b);
#endif
}

/* Lane i of the result combines all lanes of rows[i]. */
INLINE Vector fold_rows(const Vector rows[LANES], const RowFold fold)
{
    Vector folded[LANES / 2];
    const Vector *from = rows;
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++) {
            Vector low = SHUFFLE(from[i], from[i + half], ZIP_LOW);
            Vector high = SHUFFLE(from[i], from[i + half], ZIP_HIGH);
            folded[i] = fold == FOLD_SUM ? low + high : vector_larger(low, high);
        }
        from = folded;
    }
    return folded[0];
}

/* Runs a statement for each vector of a row. It sees `column`, and `lanes`, which is a constant for
 * all but a last, partial vector. */
#define FOR_EACH_VECTOR(width, ...)                                                                \
    do {                                                                                           \
        int column = 0;                                                                            \
        for (const int lanes = LANES; column + LANES <= (width); column += LANES) {                \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        if (column < (width)) {                                                                    \
            const int lanes = (width) % LANES;                                                     \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

#endif
