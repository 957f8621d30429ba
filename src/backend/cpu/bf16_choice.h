/* Which products of a step in bf16 are rounded to it, and by whose code. The others keep their fp32
 * method, since bf16 would not make them quicker. */
#ifndef BACKEND_CPU_BF16_CHOICE_H
#define BACKEND_CPU_BF16_CHOICE_H

#include "backend/cpu/choice.h"
#include "backend/cpu/processor.h"

/* Puts the bf16 forms of the fp32 candidates before those. Returns how many there are in all. */
int bf16_add_candidates(const CpuKernels *kernels, Bf16Support support,
                        Choice candidates[MAX_CHOICES], int count);

/* Default mode's choice in bf16, from its choice in fp32. */
Choice bf16_choose(const CpuKernels *kernels, Bf16Support support, const Product *product,
                   Choice in_fp32);

/* Whether a product's tile, or its batch, has the rows to repay rounding its weights. */
bool bf16_has_rows(const Product *product);

#endif
