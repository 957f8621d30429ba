/* Trades time for memory: the forward pass is cut into segments, only what crosses a cut is kept,
 * and each segment but the last runs again just before its backward nodes do. */
#ifndef PROGRAM_RECOMPUTE_H
#define PROGRAM_RECOMPUTE_H

#include "graph/op.h"

/* Rewrites a differentiated step's graph, whose backward nodes have their primals in `forward`.
 * Returns their new primals, which are to be freed after the graph. */
Node *recompute_activations(Graph *graph, const Graph *forward, int batch);

#endif
