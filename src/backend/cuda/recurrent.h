/* The ways to run one recurrent layer, or a stack of them, forward through time: our own on-chip
 * kernel for small LSTMs, and cuDNN's algorithms. */
#ifndef BACKEND_CUDA_RECURRENT_H
#define BACKEND_CUDA_RECURRENT_H

#include "backend/cuda/gpu.h"

typedef struct RecurrentLayer RecurrentLayer;

enum {
    RECURRENT_OPERANDS = OPERAND_HIDDEN_BIAS + 1,
    PIECES_FOR_A_GATE = 4, /* two matrices, each with a bias */
    MAX_PIECES = PIECES_FOR_A_GATE * MAX_GATES,
};

/* Part of one of the layer's parameters, and its place in a method's copy. */
typedef struct {
    int operand;
    Packing packing;
} RecurrentPiece;

/* Each is (B, S), and may be NULL: zero if it is read, and not wanted if it is written. */
typedef struct {
    void *first_hidden;
    void *first_cell;
    void *final_cell;
} RecurrentStates;

typedef struct {
    void *input;
    void *output;
    void *input_gradient; /* NULL if nothing wants it */
    void *output_gradient;
    void *weights; /* these two are the method's copies, if it takes any */
    void *weight_gradients;
    char *saved;
    char *workspace;
    float *parameters[RECURRENT_OPERANDS]; /* by operand, for a method that takes none */
    float *gradients[RECURRENT_OPERANDS];
    RecurrentStates states;
    RecurrentStates state_gradients;
} RecurrentOperands;

typedef struct {
    const char *name;
    const char *engine; /* for rulings */
    bool stacks;        /* it can run several levels at once */

    /* Goes by the sizes and options alone: the layer has no device or queue yet. */
    bool (*applies)(const RecurrentLayer *layer);

    /* Sets the sizes of the memory that it needs. */
    bool (*describe)(RecurrentLayer *layer, Error *error);
    bool (*forward)(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error);
    bool (*backward)(const RecurrentLayer *layer, const RecurrentOperands *operands, Error *error);

    /* Lists one level's pieces of its copy, gate by gate; NULL if it takes none. */
    bool (*lay_out)(const RecurrentLayer *layer, int level, RecurrentPiece *pieces, Error *error);
} RecurrentMethod;

/* NULL under a method that does not use cuDNN. */
typedef struct {
    cudnnDropoutDescriptor_t dropout;
    cudnnRNNDescriptor_t network;
    cudnnRNNDataDescriptor_t input;
    cudnnRNNDataDescriptor_t output;
    cudnnTensorDescriptor_t state;
} RecurrentDescriptors;

struct RecurrentLayer {
    const RecurrentMethod *method;
    const Gpu *gpu;
    unsigned *tickets; /* for sums down columns */
    CellKind cell;
    int levels; /* a stack has the input of its bottom one, and the output of its top one */
    int steps;
    ProgramKey key;
    Queue queue;
    size_t element_bytes;
    Extent input;
    Extent output;
    bool has_bias;
    bool has_states; /* any of the RecurrentStates */
    bool goes_backward;
    bool trains;

    size_t weight_bytes;
    size_t saved_bytes;
    size_t forward_workspace_bytes;
    size_t backward_workspace_bytes;

    RecurrentDescriptors descriptors;
};

static inline size_t recurrent_bytes(const RecurrentLayer *layer, Extent extent)
{
    return (size_t)extent.rows * extent.stride * layer->element_bytes;
}

extern const RecurrentMethod lstm_on_chip;
extern const RecurrentMethod recurrent_persistent;
extern const RecurrentMethod recurrent_standard;

/* Destroys whichever of cuDNN's descriptors a layer has. */
void recurrent_forget_descriptors(RecurrentLayer *layer);

#endif
