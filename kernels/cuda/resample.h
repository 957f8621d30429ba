/* Resampling and adaptive max pooling. A sequence is an image of width 1. */
#ifndef CUDA_RESAMPLE_H
#define CUDA_RESAMPLE_H

#include "base/resampling.h"
#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Either direction; going backward the tables are transposed. They are in device memory. */
typedef struct {
    int batch;
    Shape from;
    Shape to;
    int stride;
    TapTable down;
    TapTable across;
    float fill;         /* where there is no tap */
    const void *source; /* (B, H, W, S) */
    void *result;       /* (B, H', W', S) */
} ResampledImages;

cudaError_t launch_resample(Queue queue, const ResampledImages *images);

typedef struct {
    int batch;
    Shape input;
    Shape output;
    int stride;
    const void *source; /* (B, H, W, S); going backward, (B, H', W', S) */
    void *result;       /* (B, H', W', S); going backward, (B, H, W, S) */
    int32_t *places;    /* (B, H', W', S); the pixel of its sample where each maximum was */
} AdaptiveMaxima;

cudaError_t launch_adaptive_maxpool(Queue queue, Pass pass, const AdaptiveMaxima *pool);

#ifdef __cplusplus
}
#endif

#endif
