/* The kernel around matmul's batched products. */
#ifndef CUDA_MATMUL_H
#define CUDA_MATMUL_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Adds up fp32 matrices that lie (outer, kept, inner, rows, source_stride) over `outer` and
 * `inner`. With one term, it is a copy that changes their type and padding. */
typedef struct {
    const float *source;
    int source_stride;
    int outer;
    int kept;
    int inner;
    Extent matrix;       /* each of the result's */
    void *result;        /* (kept, rows, stride) */
    bool result_is_fp32; /* even when activations are narrow */
    bool adds;           /* to what the result holds */
} MatrixSum;

cudaError_t launch_matrix_sum(Queue queue, const MatrixSum *sum);

#ifdef __cplusplus
}
#endif

#endif
