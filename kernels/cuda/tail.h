/* The launcher of a tail: a bias, max pooling, an activation and dropout, in one pass. Going
 * backward, another activation may come before the pooling. Any of them may be absent. */
#ifndef CUDA_TAIL_H
#define CUDA_TAIL_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Extent input; /* these two are the forward pass's */
    Extent output;
    Movement pool; /* with no `places` if there is none; its source and result are the tail's */
    Curve curve;
    Dropout dropout; /* with no `state` if there is none; its tensors are not used */

    /* Forward. */
    const float *bias; /* (C) */
    void *pooled;      /* like the output; takes the activation's input; or NULL */
    void *activated;   /* likewise, for the dropout's */

    /* Backward. What is kept is as op_activation_kept() says. */
    const void *kept; /* like the output */
    Curve earlier_curve;
    const void *earlier_kept; /* like the input */
    float *bias_gradient;     /* (C) */
    ColumnScratch scratch;
} Tail;

cudaError_t launch_tail(Queue queue, const Tail *tail);

#ifdef __cplusplus
}
#endif

#endif
