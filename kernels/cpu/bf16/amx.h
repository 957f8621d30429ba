/* The product of two packed blocks of pairs on AMX. */
#ifndef KERNELS_CPU_BF16_AMX_H
#define KERNELS_CPU_BF16_AMX_H

#include "cpu/families.h"

#define amx_begin IN_THIS_SET(amx_begin)
#define amx_end IN_THIS_SET(amx_end)
#define amx_arrange_a IN_THIS_SET(amx_arrange_a)
#define amx_arrange_b IN_THIS_SET(amx_arrange_b)
#define amx_multiply IN_THIS_SET(amx_multiply)

/* Around each product, on its thread. oneDNN configures the same tiles in its own way, and a thread
 * that keeps them is slower to switch. */
void amx_begin(void);
void amx_end(void);

/* These make a freshly packed operand, which is the Gemm's, fit for amx_multiply(). It must have
 * room for a multiple of LANES lines and of LANES pairs. */
void amx_arrange_a(const Gemm *gemm, float *a);
void amx_arrange_b(const Gemm *gemm, float *b);

void amx_multiply(const Gemm *given);

#endif
