/* Where activations have 16 bits, some results of general arithmetic stay in fp32: those that may
 * leave their operands' range, such as powers, exponentials and sums, and whatever is worked out
 * from those. Their gradients follow, having their types.
 *
 * No node is added. A value that an op with a kernel of its own reads must fit 16 bits anyway, so
 * it is made in them. */
#ifndef PROGRAM_WIDENING_H
#define PROGRAM_WIDENING_H

#include "graph/model.h"

/* A model's forward graph, in which each wide value takes the place and the id of the model's. */
typedef struct Widening {
    Graph graph;
    Value *values; /* by id; only the wide ones are used */
} Widening;

/* NULL if no value is wide. The model must outlive it. */
Widening *widening_new(const Model *model);
void widening_free(Widening *widening);

#endif
