/* The arithmetic of the register-tiled product. A term is a float; or with BF16_PAIRS, two bf16
 * numbers in a float's place, each of which meets its fellow in the other operand. */
#ifndef KERNELS_CPU_TERMS_H
#define KERNELS_CPU_TERMS_H

#include "cpu/bf16/pairs.h"

INLINE Vector splat_term(const float *term)
{
#ifdef BF16_PAIRS
    return splat_pair(term);
#else
    return splat(*term);
#endif
}

INLINE Vector add_terms(Vector sums, Vector a, Vector b)
{
#ifdef BF16_PAIRS
    return add_pair_products(sums, a, b);
#else
    return sums + a * b;
#endif
}

#endif
