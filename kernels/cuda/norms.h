/* The norms' launchers. An absent weight is 1 and an absent bias 0; a gradient that is not wanted
 * is NULL. */
#ifndef CUDA_NORMS_H
#define CUDA_NORMS_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    BATCHNORM_SAVED_ROWS = 2,
    BATCHNORM_COEFFICIENT_ROWS = 3,
};

/* Batchnorm with the addition and ReLU around it. */
typedef struct {
    Extent extent;
    bool by_batch;
    bool tracks; /* it moves the running statistics, and any counter */
    bool relu;
    float momentum;
    float epsilon;
    const void *input;   /* (R, S) */
    const void *addend;  /* (R, S); to the output, or backward to the gradient; or NULL */
    void *result;        /* (R, S); going backward it may be NULL */
    const float *weight; /* (C) */
    float *saved;        /* (BATCHNORM_SAVED_ROWS, S) */
    float *coefficients; /* (BATCHNORM_COEFFICIENT_ROWS, S) */
    ColumnScratch scratch;

    /* Forward. */
    const float *bias;       /* (C) */
    float *running_mean;     /* (C) */
    float *running_variance; /* (C) */
    float *batches_tracked;  /* (1) */

    /* Backward. */
    const void *gradient;   /* (R, S) */
    const void *gate;       /* (R, S); the ReLU's output */
    void *gated_gradient;   /* (R, S); NULL if nothing else needs it */
    float *weight_gradient; /* (C) */
    float *bias_gradient;   /* (C) */
} Batchnorm;

cudaError_t launch_batchnorm_forward(Queue queue, const Batchnorm *norm);
cudaError_t launch_batchnorm_backward(Queue queue, const Batchnorm *norm);

typedef struct {
    float mean;
    float inverse_deviation;
} RowMoments;

typedef struct {
    Extent extent;
    float epsilon;
    bool root_mean_square; /* the mean is taken to be 0 */
    const void *input;     /* (R, S) */
    const float *weight;   /* (C) */
    const float *bias;     /* (C), or NULL */
    const void *gradient;  /* (R, S), going backward */
    RowMoments *moments;   /* (R), which the forward pass writes */
    void *result;          /* (R, S) */

    /* In the weights' pass. */
    float *weight_gradient; /* (C) */
    float *bias_gradient;   /* (C), or NULL */
    ColumnScratch scratch;
} Layernorm;

cudaError_t launch_layernorm(Queue queue, Pass pass, const Layernorm *norm);

enum {
    GROUPNORM_SAVED_ROWS = 2,
    GROUPNORM_COEFFICIENT_ROWS = 2,
};

typedef struct {
    int batch;
    Extent sample; /* with the rows of just one */
    int groups;
    float epsilon;
    const void *input;   /* (R, S) */
    const float *weight; /* (C) */
    const float *bias;   /* (C) */
    void *result;        /* (R, S) */
    float *saved;        /* (B, GROUPNORM_SAVED_ROWS, S) */
    float *partials;     /* groupnorm_partials_bytes() of them */

    /* Backward. */
    const void *gradient;   /* (R, S) */
    float *coefficients;    /* (B, GROUPNORM_COEFFICIENT_ROWS, S) */
    float *weight_gradient; /* (C) */
    float *bias_gradient;   /* (C) */
} Groupnorm;

size_t groupnorm_partials_bytes(Extent sample, int batch, bool narrow);
cudaError_t launch_groupnorm_forward(Queue queue, const Groupnorm *norm);
cudaError_t launch_groupnorm_backward(Queue queue, const Groupnorm *norm);

#ifdef __cplusplus
}
#endif

#endif
