/* Products whose operands are rounded to bf16 on their way to the multiplier. They take and give
 * fp32, and sum in it.
 *
 * The sources in bf16/ are compiled twice, with gemm.c: for AVX512-BF16 and AMX, and for any
 * processor with those instructions emulated. Both have 16 lanes, and take the same steps. */
#ifndef KERNELS_CPU_BF16_H
#define KERNELS_CPU_BF16_H

#include "cpu/kernels.h"

enum {
    BF16_SCRATCH_FLOATS = 160 * 1024 /* for each thread */
};

struct Bf16Kernels {
    /* B's panels are `panel_columns` wide. A's terms follow one another, or else its rows do. */
    void (*multiply)(const Gemm *gemm, int panel_columns, float *scratch);
    /* Gives these rows and columns of C. */
    void (*multiply_part)(const MatrixProduct *product, Range rows, Range columns, float *scratch);
};

extern const Bf16Kernels bf16_kernels_avx512bf16, bf16_kernels_emulated;
/* These round with AVX512-BF16 and multiply on AMX. The real ones need Linux's permission. */
extern const Bf16Kernels amx_kernels_avx512bf16, amx_kernels_emulated;

#endif
