/* The norms' launchers. An absent weight is 1 and an absent bias 0; a gradient that is not wanted
 * is NULL. */
#ifndef CUDA_NORMS_H
#define CUDA_NORMS_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What is fused with a norm. Forward, its output is added to and then activated. Backward, two
 * gradients are added and then taken back through the activation. */
typedef struct {
    Curve curve;        /* of kind ACTIVATION_NONE if there is no activation */
    bool keeps_output;  /* its derivative is worked out from its output, and not its input */
    const void *addend; /* (R, S), or NULL */
    uint8_t *gates;     /* for each packet, a bit for each lane that a ReLU lets through; or NULL */

    /* Backward. */
    const void *gradient; /* (R, S) */
    const void *kept; /* (R, S); that output or input; NULL to work it out from the norm's input */
    void *passed_gradient; /* (R, S); takes the gradient of the norm's output; or NULL */
} NormNeighbours;

enum {
    BATCHNORM_SAVED_ROWS = 2,
    BATCHNORM_COEFFICIENT_ROWS = 4,
};

/* A product's bias and an activation, which come before a norm. */
typedef struct {
    Curve curve; /* of kind ACTIVATION_NONE if there are none */

    /* Forward. */
    const void *source; /* (R, S) */
    const float *bias;  /* (C) */
    void *result;       /* (R, S); the norm's input */

    /* Backward, the norm's result is taken on back through them. */
    const void *kept;     /* (R, S); as op_activation_kept() says */
    float *bias_gradient; /* (C) */
} NormPrologue;

typedef struct {
    Extent extent;
    bool at_once; /* in one launch, which suits few rows, and has no neighbouring curve but ReLU */
    NormPrologue prologue; /* only then */
    bool by_batch;
    bool tracks; /* it moves the running statistics, and any counter */
    NormNeighbours neighbours;
    float momentum;
    float epsilon;
    const void *input;   /* (R, S) */
    void *result;        /* (R, S); going backward it may be NULL */
    const float *weight; /* (C) */
    const float *bias;   /* (C) */
    float *saved;        /* (BATCHNORM_SAVED_ROWS, S) */
    float *coefficients; /* (BATCHNORM_COEFFICIENT_ROWS, S) */
    ColumnScratch scratch;

    /* Forward. */
    float *running_mean;     /* (C) */
    float *running_variance; /* (C) */
    float *batches_tracked;  /* (1) */

    /* Backward. */
    float *weight_gradient; /* (C) */
    float *bias_gradient;   /* (C) */
} Batchnorm;

cudaError_t launch_batchnorm_forward(Queue queue, const Batchnorm *norm);
cudaError_t launch_batchnorm_backward(Queue queue, const Batchnorm *norm);

/* Max pooling after a batchnorm, whose windows leave no pixel out and have no dilation. The norm's
 * neighbours, which have no curve but ReLU, are the pooling's, and so is its result going forward.
 * Going backward, there is always a `passed_gradient`. */
typedef struct {
    Batchnorm norm;
    Movement pool; /* whose source is the norm's input; it has no result */
    Extent pooled;
    void *winners; /* like the pooled tensor: the inputs that give the maxima */
    ColumnScratch scratch;
} PooledBatchnorm;

cudaError_t launch_pooled_batchnorm(Queue queue, const PooledBatchnorm *work);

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
    NormNeighbours neighbours;
    float epsilon;
    const void *input;   /* (R, S) */
    const float *weight; /* (C) */
    const float *bias;   /* (C) */
    void *result;        /* (R, S) */
    float *saved;        /* (B, GROUPNORM_SAVED_ROWS, S) */
    float *partials;     /* groupnorm_partials_bytes() of them */

    /* Backward. */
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
