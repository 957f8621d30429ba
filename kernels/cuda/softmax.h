/* Softmax and log-softmax along rows. */
#ifndef CUDA_SOFTMAX_H
#define CUDA_SOFTMAX_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Extent extent;
    bool logarithmic;
    const void *source; /* (R, S); the input, or going backward the output's gradient */
    const void *output; /* (R, S), going backward */
    void *result;       /* (R, S) */
} Softmax;

cudaError_t launch_softmax(Queue queue, Pass pass, const Softmax *softmax);

#ifdef __cplusplus
}
#endif

#endif
