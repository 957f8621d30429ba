/* A linear layer for a single row. */
#ifndef KERNELS_CPU_MATVEC_H
#define KERNELS_CPU_MATVEC_H

#include "cpu/kernels.h"

typedef struct {
    int64_t inputs;       /* I */
    const float *source;  /* (I) */
    const float *weights; /* (O, I) */
    int64_t row;          /* floats from one of their rows to the next */
    const float *bias;    /* (O), or NULL */
    float *result;        /* (O) */
} Matvec;

struct MatvecKernels {
    void (*multiply)(const Matvec *product, Range outputs);
};

#endif
