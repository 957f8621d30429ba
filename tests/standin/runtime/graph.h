/* A captured graph: work in one order that its dependencies allow, with its arguments frozen. */
#ifndef STANDIN_GRAPH_H
#define STANDIN_GRAPH_H

#include "work.h"

#include <cuda_runtime_api.h>

struct graph {
    long references; /* its handle, its executables and its queued launches */
    size_t work_count;
    struct work *work[]; /* owned */
};

/* An empty graph with one reference. */
struct graph *graph_create(size_t capacity);
void graph_release(struct graph *graph);

/* Passes the caller's reference to a new handle. */
cudaGraph_t graph_publish(struct graph *graph);

#endif
