/* The fusion that ends a model in training: linear layers, each perhaps with an activation; the
 * loss; and all their backward nodes. No value passes out of it but gradients: of its parameters,
 * and of its input. */
#ifndef PROGRAM_PERCEPTRON_H
#define PROGRAM_PERCEPTRON_H

#include "program/program.h"

enum {
    MAX_FUSED_LAYERS = 16
};

/* All but the first may be NULL. */
typedef struct {
    const Node *forward;
    const Node *activation;
    const Node *weights;
    const Node *backward;
} FusedLayer;

typedef struct {
    int length; /* 0 if there is no such run */
    const Node *loss;
    int layer_count;
    FusedLayer layers[MAX_FUSED_LAYERS];
} PerceptronFusion;

PerceptronFusion fusion_of_perceptron(const Program *program, int first);

#endif
