/* The kernels around the products of Muon's Newton-Schulz steps. Each serves M matrices of one
 * shape, whose shorter side is N. Their copies are fp32 or narrow, as the queue says, and have rows
 * of whole packets. */
#ifndef CUDA_MUON_H
#define CUDA_MUON_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MUON_PARTIAL_SUMS = 64
};

typedef struct {
    const StepState *state;
    const HiddenMatrix *matrices; /* (M) */
    int count;                    /* M */
    Extent extent;                /* of one */
    const float *directions;      /* all of the second moments */
    float *parameters;
    float *squares; /* (M, MUON_PARTIAL_SUMS) */
    void *copies;   /* (M, R, S) */
} MuonMatrices;

/* Copies the directions, each scaled to a norm of 1. */
cudaError_t launch_muon_start(Queue queue, const MuonMatrices *matrices);

/* Moves the parameters along the copies. */
cudaError_t launch_muon_finish(Queue queue, const MuonMatrices *matrices);

/* Replaces each Gram matrix by its polynomial. */
typedef struct {
    Extent extent;        /* M N rows of N channels */
    void *grams;          /* (M, N, S) */
    const float *squares; /* (M, N, S); each Gram matrix times itself */
} MuonPolynomial;

cudaError_t launch_muon_polynomial(Queue queue, const MuonPolynomial *polynomial);

#ifdef __cplusplus
}
#endif

#endif
