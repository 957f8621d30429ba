/* Sums of gradients over ranks, started a bucket at a time while the backward pass goes on. */
#ifndef PROGRAM_BUCKETS_H
#define PROGRAM_BUCKETS_H

#include "program/program.h"

/* Adds all_reduce nodes, and await_ranks, to a step's graph that has yet to get its update. Buckets
 * go by the parameters alone, so they are the same on every rank and for every batch. */
void buckets_add(Graph *graph, const ParameterStore *store, ProgramKey key);

#endif
