/* Softmax and log-softmax along rows. */
#ifndef KERNELS_CPU_SOFTMAX_H
#define KERNELS_CPU_SOFTMAX_H

#include "cpu/kernels.h"

typedef struct {
    int64_t rows; /* R */
    int width;    /* C */
    bool logarithmic;
    const float *source; /* (R, C); the input, or going backward the output's gradient */
    const float *output; /* (R, C), going backward */
    float *result;       /* (R, C) */
} SoftmaxRows;

struct SoftmaxKernels {
    void (*forward)(const SoftmaxRows *rows);
    void (*backward)(const SoftmaxRows *rows);
};

#endif
