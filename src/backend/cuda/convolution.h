/* Convolutions through cuDNN's graph API: choosing a plan, timing others, and running it. */
#ifndef BACKEND_CUDA_CONVOLUTION_H
#define BACKEND_CUDA_CONVOLUTION_H

#include "backend/cuda/engines.h"

typedef struct Convolution Convolution;

/* The plans that some program uses. It starts zeroed, and is empty once each has been released. */
typedef struct {
    Convolution *first;
} ConvolutionCache;

/* Takes the `preferred` engine, which may be "", or else the heuristics' first. Layers and programs
 * with the same problem share one plan. Returns NULL on failure. */
Convolution *convolution_acquire(ConvolutionCache *cache, const Gpu *gpu,
                                 const ConvolutionProblem *problem, const char *preferred,
                                 Error *error);
void convolution_release(ConvolutionCache *cache, Convolution *convolution);

NodeReport convolution_report(const Convolution *convolution);

/* The forward pass's three tensors. A backward pass puts gradients in their places. */
typedef struct {
    void *input;
    void *weights;
    void *output;
} ProductOperands;

/* Returns NULL on failure, which engines_unbind() accepts. */
Descriptor convolution_bind(ProductOperands operands, void *workspace, Error *error);

bool convolution_run(const Gpu *gpu, const Convolution *convolution, Descriptor operands,
                     Error *error);

/* Times the heuristics' first few engines on scratch memory. */
bool convolution_nominate(const Gpu *gpu, const Convolution *convolution, Nominee *nominee,
                          Error *error);

#endif
