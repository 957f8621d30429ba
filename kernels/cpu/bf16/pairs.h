/* Vectors whose lanes each hold two bf16 numbers, and the two instructions that make and multiply
 * them. A pair is moved as a float, and never computed with as one. */
#ifndef KERNELS_CPU_BF16_PAIRS_H
#define KERNELS_CPU_BF16_PAIRS_H

#include "cpu/vector.h"

typedef uint16_t Halves __attribute__((vector_size(sizeof(Vector))));

#if defined(__AVX512BF16__) && !defined(BF16_EMULATED)

/* All of `first` and then all of `second`, rounded to nearest even. Denormals become zeros. */
INLINE Halves narrow_vectors(Vector first, Vector second)
{
    return (Halves)_mm512_cvtne2ps_pbh(second, first);
}

/* Each sum gains the product of its lane's upper halves, and then that of the lower ones. Each
 * addition is rounded, and denormals count as zeros. */
INLINE Vector add_pair_products(Vector sums, Vector a, Vector b)
{
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}

#else

Halves narrow_vectors(Vector first, Vector second);
Vector add_pair_products(Vector sums, Vector a, Vector b);

#endif

INLINE Vector splat_pair(const float *pair)
{
    int32_t bits;
    memcpy(&bits, pair, sizeof bits);
    return (Vector)(bits + (Integers){0});
}

#endif
