/* The nodes that back ends run as sweeps (base/sweep.h). */
#ifndef OPS_SWEEPS_H
#define OPS_SWEEPS_H

#include "base/sweep.h"
#include "graph/graph.h"

typedef struct {
    Sweep sweep;
    const Value *values[SWEEP_TENSORS]; /* NULL for a constant */
} NodeSweep;

/* Any pass of a map, or of a reduce that is a sum or a mean. */
bool op_is_sweep(const Node *node);

/* Simplified, over so many samples if the node's result has a batch. */
NodeSweep op_sweep(const Node *node, int samples);

#endif
