/* A whole model in double precision. It interprets a step's graph as it is before anything is left
 * out or fused, so it checks those as well as the back ends. It is for small models: memory that
 * cannot be had aborts the process. */
#ifndef DIAGNOSE_REFERENCE_H
#define DIAGNOSE_REFERENCE_H

#include "graph/interpreter.h"
#include "graph/model.h"
#include "ops/ops.h"

typedef struct {
    const Samples *samples;
    int count;
    StepInputs inputs; /* but for the update */
    bool training;
} ReferenceBatch;

typedef struct {
    const Model *model;
    const float *class_weights;
    double *state[STATE_KIND_COUNT]; /* laid out as a back end's */

    /* Of the last batch. */
    Graph graph;
    Interpreter interpreter;
    const Node *loss;
} Reference;

/* With zeroed state. `class_weights` may be NULL. */
void reference_open(Reference *reference, const Model *model, const float *class_weights);
void reference_close(Reference *reference);

/* Returns the loss. Training moves the running statistics. */
double reference_forward(Reference *reference, const ReferenceBatch *batch);

/* Sets the gradients, after a forward pass. */
void reference_backward(Reference *reference);

const double *reference_outputs(const Reference *reference);

/* What the last batch would score with these outputs. */
double reference_metric(const Reference *reference, const double *outputs);

#endif
