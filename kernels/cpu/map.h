/* The kernels of map and reduce. */
#ifndef KERNELS_CPU_MAP_H
#define KERNELS_CPU_MAP_H

#include "base/sweep.h"

typedef struct {
    const float *sources[SWEEP_SOURCES]; /* NULL for a constant */
    float *target;                       /* what the sweep does not reach is left alone */
    bool adds;                           /* to what is there, as a sweep that sums must */
} SweepTensors;

/* A reduction that is no plain sum, over O outer places, a count of N, and I inner places. */
typedef struct {
    Reduction reduction;
    Fold fold;
    bool forward;
    const float *input;    /* (O, N, I); going backward through running totals, NULL */
    const float *gradient; /* (O, I), or for running totals (O, N, I); going forward, NULL */
    float *result;         /* like the gradient; going backward, like the input */
} Folding;

struct MapKernels {
    void (*sweep)(const Sweep *sweep, const SweepTensors *tensors);
};

struct FoldKernels {
    void (*fold)(const Folding *folding);
};

#endif
