/* silu(gate) up, element by element. */
#ifndef CUDA_SWIGLU_H
#define CUDA_SWIGLU_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each tensor is (R, S). */
typedef struct {
    Extent extent;
    const void *gate;
    const void *up;
    void *output; /* going backward, its gradient */

    /* Going backward. Either may be NULL. */
    void *gate_gradient;
    void *up_gradient;
} Swiglu;

cudaError_t launch_swiglu(Queue queue, Pass pass, const Swiglu *swiglu);

#ifdef __cplusplus
}
#endif

#endif
