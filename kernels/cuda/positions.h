/* Learned and rotary positions. A sample's first is the step's `cached_tokens`. */
#ifndef CUDA_POSITIONS_H
#define CUDA_POSITIONS_H

#include "base/rotary.h"
#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Extent extent;
    int steps;  /* T */
    int length; /* L */
    const StepState *state;
    const void *source; /* (B, T, S); for the weights' pass, the output's gradient */
    float *table;       /* (L, C); for that pass, its gradient */
    void *result;       /* (B, T, S) */
} Positions;

cudaError_t launch_positions(Queue queue, Pass pass, const Positions *positions);

typedef struct {
    Extent extent;
    int steps; /* T */
    bool turns_back;
    const StepState *state;
    const void *source; /* (B, T, S) */
    void *result;       /* likewise */
    Frequencies frequencies;
} Turning;

cudaError_t launch_rotary(Queue queue, const Turning *turning);

#ifdef __cplusplus
}
#endif

#endif
