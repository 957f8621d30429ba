/* silu(gate) up, element by element. */
#ifndef KERNELS_CPU_SWIGLU_H
#define KERNELS_CPU_SWIGLU_H

#include "cpu/kernels.h"

typedef struct {
    int64_t count;
    const float *gate;
    const float *up;
    float *output; /* going backward, its gradient */

    /* Going backward. Either may be NULL. */
    float *gate_gradient;
    float *up_gradient;
} Swiglu;

struct SwigluKernels {
    void (*forward)(const Swiglu *swiglu);
    void (*backward)(const Swiglu *swiglu);
};

#endif
