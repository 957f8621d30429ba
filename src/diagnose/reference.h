/* A whole model in double precision. It walks the model's layers and knows nothing of programs, so
 * it checks the compiler as well as the back ends. It is for small models: memory that cannot be
 * had aborts the process. */
#ifndef DIAGNOSE_REFERENCE_H
#define DIAGNOSE_REFERENCE_H

#include "model/model.h"
#include "reference/reference.h"

typedef struct {
    const Samples *samples;
    int count;
    StepInputs inputs; /* but for the update */
    bool training;
} ReferenceBatch;

typedef struct {
    const Model *model;
    const float *class_weights;
    /* Laid out as a back end's. The gradients include those of frozen tensors. */
    double *state[STATE_KIND_COUNT];

    /* Of the last batch. */
    ReferenceBatch batch;
    Variable *values; /* the model's input, then each layer's output */
    double **tapes;
    double *targets;
    double margin; /* how near a ReLU or a maximum came to deciding otherwise */
} Reference;

/* With zeroed state. `class_weights` may be NULL. */
void reference_open(Reference *reference, const Model *model, const float *class_weights);
void reference_close(Reference *reference);

/* Returns the loss. Training moves the running statistics. */
double reference_forward(Reference *reference, const ReferenceBatch *batch);

/* Sets the gradients. It may follow each forward pass once. */
void reference_backward(Reference *reference);

/* Moves the parameters and the optimizer's state along the gradient in the given buffer. */
void reference_descend(Reference *reference, const Descent *descent, StateKind gradient);

const double *reference_outputs(const Reference *reference);
Supervision reference_supervision(const Reference *reference);

#endif
