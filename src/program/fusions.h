/* The runs of nodes that back ends fuse. They are matched here and nowhere else; a back end's table
 * says which of them it runs. */
#ifndef PROGRAM_FUSIONS_H
#define PROGRAM_FUSIONS_H

#include "graph/window.h"
#include "program/program.h"

/* A part that the run lacks is NULL. */
typedef struct {
    int length; /* 0 if there is no such run */
    const Node *main;
    const Node *add;
    const Node *activation;
} Fusion;

/* A linear layer or a convolution, in any pass. */
bool node_is_product(const Node *node);
bool node_is_convolution(const Node *node); /* transposed or not */

/* A linear layer's window is 1 x 1. A convolution's sequence is laid as an image of one row, which
 * is the same memory, since kernels and libraries work along rows. */
Geometry product_geometry(const Node *node);

/* Forward: batchnorm, then perhaps an addition, then perhaps a ReLU. Backward: perhaps a sum of
 * gradients and a ReLU's derivative, or only the latter; then batchnorm. */
Fusion fusion_of_batchnorm(const Program *program, int first);

/* A product, and perhaps the activation that alone takes its result. Going backward that is an
 * activation's derivative, unless a batchnorm would take it. */
Fusion fusion_of_product(const Program *program, int first);

/* An activation's derivative, and then the gradients of a product's weights and bias. */
Fusion fusion_of_bias_gradient(const Program *program, int first);

/* The same run without its activation. */
Fusion fusion_without_activation(Fusion product);

#endif
