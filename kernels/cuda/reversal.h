/* Turning sequences round in time, for layers that only run forward through it. */
#ifndef CUDA_REVERSAL_H
#define CUDA_REVERSAL_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Extent extent;
    int steps;
    const void *source; /* (B, T, S) */
    void *result;       /* (B, T, S), apart from the source */
} Reversal;

cudaError_t launch_reversal(Queue queue, const Reversal *reversal);

#ifdef __cplusplus
}
#endif

#endif
