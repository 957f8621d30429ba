/* Convolutions through cuDNN's graph API: finding a plan in each mode, and running it. */
#ifndef BACKEND_CUDA_CONVOLUTION_H
#define BACKEND_CUDA_CONVOLUTION_H

#include "backend/cuda/engines.h"

typedef struct {
    ConvolutionProblem problem;
    const char *layer_name;
    double share_done;      /* for the progress of benchmark mode */
    double *tuning_seconds; /* which adds its cost here */
} ConvolutionRequest;

/* Layers and programs with the same problem share one plan. Returns NULL on failure. */
Convolution *convolution_acquire(Gpu *gpu, const ConvolutionRequest *request, Error *error);
void convolution_release(Gpu *gpu, Convolution *convolution);

OpReport convolution_report(const Convolution *convolution);

/* The forward pass's three tensors. A backward pass puts gradients in their places. */
typedef struct {
    void *input;
    void *weights;
    void *output;
} ProductOperands;

/* Returns NULL on failure, which convolution_unbind() accepts. */
Descriptor convolution_bind(ProductOperands operands, void *workspace, Error *error);
void convolution_unbind(Descriptor operands);

/* An engine that could be planned may still refuse its first run, and then the next is taken. */
bool convolution_run(const Gpu *gpu, Convolution *convolution, Descriptor operands, Error *error);

#endif
