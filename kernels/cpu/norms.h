/* The norms' kernels. Groupnorm uses batchnorm's, on one sample at a time. */
#ifndef KERNELS_CPU_NORMS_H
#define KERNELS_CPU_NORMS_H

#include "cpu/kernels.h"

/* What is fused with a norm. Forward, its output is added to and then activated. Backward, two
 * gradients are added and then taken back through the activation. */
typedef struct {
    Curve curve;         /* of kind ACTIVATION_NONE if there is no activation */
    bool keeps_output;   /* its derivative is worked out from its output, and not its input */
    const float *addend; /* (R, C), or NULL */

    /* Backward. */
    const float *gradient; /* (R, C) */
    const float *kept; /* (R, C); that output or input; NULL to work it out from the norm's input */
    float *passed_gradient; /* (R, C); takes the gradient of the norm's output; or NULL */
} NormNeighbours;

typedef struct {
    int channels;
    const float *input; /* (R, C) */
    const float *mean;  /* (C) */
    const float *scale; /* (C); weight / deviation */
    const float *bias;  /* (C) */
    NormNeighbours neighbours;
    float *result; /* (R, C) */
    bool streams;  /* what it writes is too large for the caches, and rows are whole lines */

    /* Backward: result = scale * gradient - offset - slope * (input - mean). */
    const float *offset; /* (C) */
    const float *slope;  /* (C) */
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
