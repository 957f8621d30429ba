/* The norms' kernels. Groupnorm uses batchnorm's, on one sample at a time. */
#ifndef KERNELS_CPU_NORMS_H
#define KERNELS_CPU_NORMS_H

#include "cpu/kernels.h"

/* Rows of a batchnorm layer, with the operations around it that ride along. */
typedef struct {
    int channels;
    const float *input; /* (R, C) */
    const float *mean;  /* (C) */
    const float *scale; /* (C); weight / deviation */

    const float *bias;   /* (C) */
    const float *addend; /* (R, C); to the result, or backward to the gradient */
    bool relu;
    float *result; /* (R, C) */

    const float *gradient; /* (R, C) */
    const float *gate;     /* (R, C); the ReLU's output, or NULL */
    float *gated_gradient; /* (R, C); keeps the gradient after addend and gate; or NULL */
    const float *offset;   /* (C); result = scale * gradient - offset - slope * (input - mean) */
    const float *slope;    /* (C) */
} Normalisation;

/* These add to `sums`, which is (2, C). */
struct BatchnormKernels {
    /* Sums of (input - mean) and of its square; `mean` need only be near the true one. */
    void (*add_moments)(const Normalisation *norm, Range rows, double *sums);
    void (*normalise)(const Normalisation *norm, Range rows);
    /* Sums of the gradient and of gradient * (input - mean). */
    void (*add_gradient_sums)(const Normalisation *norm, Range rows, double *sums);
    void (*input_gradient)(const Normalisation *norm, Range rows);
};

typedef struct {
    float mean;
    float inverse_deviation;
} RowMoments;

typedef struct {
    int64_t rows; /* R */
    int width;    /* C */
    float epsilon;
    bool root_mean_square; /* the mean is taken to be 0 */
    const float *input;    /* (R, C) */
    const float *weight;   /* (C), or NULL */
    const float *bias;     /* (C), or NULL */
    const float *gradient; /* (R, C), going backward */
    RowMoments *moments;   /* (R), which the forward pass writes */
    float *result;         /* (R, C); in the weights' pass, (2, C) sums to add to */
} LayernormRows;

struct LayernormKernels {
    void (*passes[PASS_COUNT])(const LayernormRows *rows);
};

#endif
