/* Reverse-mode differentiation. This is the only chain rule in nntui; each op's gradient rule only
 * says which backward nodes it has, and what they read. */
#ifndef GRAPH_TAPE_H
#define GRAPH_TAPE_H

#include "graph/op.h"

typedef struct {
    const Graph *forward; /* whose nodes are differentiated, and must not move */
    const ParameterStore *store;
    const OpType *add; /* to sum the gradients of a value that has several readers */
    bool training;
    const Value *output;
    const Value *output_gradient;
} Differentiation;

/* Appends backward nodes to a graph that borrows the forward graph's values. They leave the
 * gradient of each parameter that trains in the state. */
void tape_differentiate(Graph *graph, const Differentiation *request);

/* ---- For gradient rules ---- */

typedef struct {
    Pass pass;
    Range of;                             /* the primal's inputs whose gradients it gives */
    const Value *reads[MAX_OPERANDS - 1]; /* one fewer for each result past the first */
} Derivative;

/* Adds a backward node for the node being differentiated, unless none of those gradients is wanted.
 * It has an output for all of those inputs that have no batch, or for none of them. */
void tape_derive(Tape *tape, Derivative derivative);

/* The gradient of one of its inputs is its output's, as it is. */
void tape_pass_through(Tape *tape, int input);

#endif
