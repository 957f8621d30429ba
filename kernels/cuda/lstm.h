/* A small LSTM: its recurrence, and the products around it. Activations have 32 or 16 bits. The
 * weights, the state and all that is saved are fp32 in every precision. */
#ifndef CUDA_LSTM_H
#define CUDA_LSTM_H

#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ON_CHIP_MAX_HIDDEN = 64,
    ON_CHIP_MAX_INPUTS = 16, /* whose products the forward kernel takes by itself */
    LSTM_PRODUCTS_MAX_INPUTS = 1024,
};

typedef struct {
    int batch;
    int steps;
    int hidden;
    int stride; /* of the output and its gradient */
    int inputs; /* I */
    int input_stride;
    bool narrow;
    const void *input;          /* (B, T, input_stride) */
    const float *input_weight;  /* (4 U, I) */
    const float *hidden_weight; /* (4 U, U) */
    float *gates;    /* (B, T, 4 U); the input's products, which the gates then replace */
    float *cells;    /* (B, T, U) */
    float *previous; /* (B, T, U); the output of the step before, unpadded */

    /* Forward. */
    const float *input_bias;  /* (4 U) */
    const float *hidden_bias; /* (4 U) */
    void *output;             /* (B, T, S) */

    /* Backward. */
    const void *output_gradient; /* (B, T, S) */
    float *gate_gradients;       /* (B, T, 4 U) */
} Recurrence;

/* A block for each sequence, with the hidden weights in its registers throughout. With more than
 * ON_CHIP_MAX_INPUTS, the input's products must be in `gates` already. */
cudaError_t launch_recurrence_forward(Queue queue, const Recurrence *recurrence);
cudaError_t launch_recurrence_backward(Queue queue, const Recurrence *recurrence);

cudaError_t launch_lstm_input_products(Queue queue, const Recurrence *recurrence);

/* Each is shaped like what it is the gradient of. */
typedef struct {
    void *input;         /* or NULL */
    float *input_weight; /* NULL if no parameter's is wanted */
    float *hidden_weight;
    float *input_bias;
    float *hidden_bias;
    ColumnScratch scratch; /* of lstm_gradient_scratch_bytes() */
} LstmGradients;

size_t lstm_gradient_scratch_bytes(Extent input, int hidden);

/* All of them from the gates' gradients, in one launch. */
cudaError_t launch_lstm_gradients(Queue queue, const Recurrence *recurrence,
                                  const LstmGradients *gradients);

#ifdef __cplusplus
}
#endif

#endif
