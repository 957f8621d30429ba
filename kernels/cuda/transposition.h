/* Moves fp32 images between rows of channels and planes. */
#ifndef CUDA_TRANSPOSITION_H
#define CUDA_TRANSPOSITION_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int count;
    int rows;
    int columns;
    const float *source; /* (count, rows, columns) */
    float *result;       /* (count, columns, rows) */
} Transposition;

cudaError_t launch_transposition(Queue queue, const Transposition *transposition);

#ifdef __cplusplus
}
#endif

#endif
