/* The launchers of map, reduce and noise. Each is one kernel, which writes all of its result. */
#ifndef CUDA_MAP_H
#define CUDA_MAP_H

#include "base/sweep.h"
#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* (R, S), of either type in any precision. One without a batch is a single unpadded row. */
typedef struct {
    void *data;
    Extent extent; /* all zero for a constant */
    bool narrow;
} AnyTensor;

/* The target is zero wherever the sweep does not reach. */
typedef struct {
    Sweep sweep;
    AnyTensor tensors[SWEEP_TENSORS];
    bool saturates; /* a finite result beyond fp16 becomes FP16_HUGE, with its sign; but no sum does
                     */
    ColumnScratch scratch; /* with sweep_scratch_bytes() of partial sums */
} SweepWork;

/* It looks at no address. */
size_t sweep_scratch_bytes(const SweepWork *work, bool narrow);
cudaError_t launch_sweep(Queue queue, const SweepWork *work);

/* A reduction that is no plain sum. Without their padding, the tensors are of O outer places, a
 * count of N and I inner places. */
typedef struct {
    Reduction reduction;
    Fold fold;
    bool forward;
    AnyTensor input;    /* (O, N, I); not read going backward through running totals */
    AnyTensor gradient; /* (O, I), or for running totals (O, N, I); not read going forward */
    AnyTensor result;   /* like the gradient; going backward, like the input */
} Folding;

cudaError_t launch_folding(Queue queue, const Folding *folding);

typedef struct {
    const StepState *state;
    int stream;
    Distribution distribution;
    AnyTensor result;
    int per_sample; /* elements; 0 if it has no batch */
} Noise;

cudaError_t launch_noise(Queue queue, const Noise *noise);

#ifdef __cplusplus
}
#endif

#endif
