/* Copies images into a frame of another size. The conventions are those of cuda/kernels.h. */
#ifndef CUDA_REFRAME_H
#define CUDA_REFRAME_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What does not fit is cut off, and what is not covered is zero. The shapes' channels include any
 * padding, and need not be whole packets. */
typedef struct {
    int batch;
    Shape from;
    Shape to;
    int top; /* where the source's corner goes; these may be negative */
    int left;
    const void *source; /* (B, H, W, S) */
    void *result;       /* (B, H', W', S') */
} Reframing;

cudaError_t launch_reframe(Queue queue, const Reframing *reframing);

#ifdef __cplusplus
}
#endif

#endif
