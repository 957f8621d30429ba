/* Convolutions through cuDNN's graph API: choosing a plan, timing others, and running it. In fp32 a
 * plan may run on copies of the tensors in NCHW. */
#ifndef BACKEND_CUDA_CONVOLUTION_H
#define BACKEND_CUDA_CONVOLUTION_H

#include "backend/cuda/planes.h"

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

/* It starts zeroed. engines_unbind() frees the pack, even after a failure. */
typedef struct {
    Descriptor pack;
    StoredTensors stored;
} BoundOperands;

/* The workspace is as large as the report says. */
bool convolution_bind(const Convolution *convolution, ProductOperands operands, void *workspace,
                      BoundOperands *bound, Error *error);

/* cuDNN must be on the queue's stream. */
bool convolution_run(const Gpu *gpu, Queue queue, const Convolution *convolution,
                     const BoundOperands *operands, Error *error);

/* Times the heuristics' first few engines on scratch memory. */
bool convolution_nominate(const Gpu *gpu, const Convolution *convolution, Nominee *nominee,
                          Error *error);

#endif
