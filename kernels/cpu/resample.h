/* Resampling and adaptive max pooling, of one sample. A sequence is an image of width 1. */
#ifndef KERNELS_CPU_RESAMPLE_H
#define KERNELS_CPU_RESAMPLE_H

#include "base/resampling.h"
#include "cpu/kernels.h"

/* Either direction; going backward the tables are transposed. */
typedef struct {
    Shape from;
    Shape to;
    TapTable down;
    TapTable across;
    float fill;          /* where there is no tap */
    const float *source; /* (H, W, C) */
    float *result;       /* (H', W', C) */
    float *line;         /* (W, C); scratch */
} ResampledImage;

typedef struct {
    Shape input;
    Shape output;
    const float *source; /* (H, W, C); going backward, (H', W', C) */
    float *result;       /* (H', W', C); going backward, (H, W, C) */
    int32_t *places;     /* (H', W', C); the pixel where each maximum was */
} AdaptiveMaxima;

struct ResampleKernels {
    void (*resample)(const ResampledImage *image);
    void (*take_maxima)(const AdaptiveMaxima *pool);
    void (*return_to_maxima)(const AdaptiveMaxima *pool);
};

#endif
