/* The forward pass, the loss and the backward pass of a few small linear layers, on chip. Its
 * arithmetic is fp32 in every precision, on the parameters as they lie in the state. */
#ifndef CUDA_PERCEPTRON_H
#define CUDA_PERCEPTRON_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PERCEPTRON_MAX_LAYERS = 16
};

typedef struct {
    int inputs;        /* I */
    int outputs;       /* O */
    Curve curve;       /* of kind ACTIVATION_NONE if there is no activation */
    bool keeps_output; /* its derivative is worked out from its output, and not its input */
    bool trains;
    bool passes_gradient;   /* to its input */
    const float *weight;    /* (O, I) */
    const float *bias;      /* (O), or NULL */
    float *weight_gradient; /* (O, I), if it trains */
    float *bias_gradient;   /* (O), or NULL */

    /* Set by perceptron_lay_out(). The first three count floats along a row in shared memory. */
    int input_place;
    int output_place;
    int kept_place;    /* of what the derivative needs, and later of the product's gradient */
    int first_partial; /* packet, among a block's partial gradients */
} PerceptronLayer;

typedef struct {
    LossRows loss;        /* without its outputs and their gradient, which stay on chip */
    const void *input;    /* (R, S) */
    void *input_gradient; /* (R, S), if the first layer passes one */
    int input_stride;
    float *partials; /* perceptron_partial_bytes() of them */
    int layer_count;
    PerceptronLayer layers[PERCEPTRON_MAX_LAYERS];

    /* Set by perceptron_lay_out(). */
    int row_floats;
    int gradient_place;  /* of the loss's */
    int partial_packets; /* of one block */

    /* Set by perceptron_divide(). */
    int tile_rows;
    int blocks;
} Perceptron;

/* Needs no address. False if too few rows would fit in shared memory. */
bool perceptron_lay_out(Perceptron *perceptron);

/* Shares the loss's rows out among no more blocks than the device holds at once. */
void perceptron_divide(Perceptron *perceptron, const struct cudaDeviceProp *device);

size_t perceptron_partial_bytes(const Perceptron *perceptron);

/* One launch; and a second if the partial gradients are too many for one block to add up. */
cudaError_t launch_perceptron(Queue queue, const Perceptron *perceptron);

#ifdef __cplusplus
}
#endif

#endif
