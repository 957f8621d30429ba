/* An entry of the CPU's table: which nodes it matches, and how it plans and runs them.
 *
 * Nodes that treat each sample by itself run as *stages*. Neighbouring stages are joined into one
 * region, a chain, which takes a tile of samples from end to end while it is in cache. The others
 * are regions of their own, and divide their work as suits them. */
#ifndef BACKEND_CPU_RULE_H
#define BACKEND_CPU_RULE_H

#include "backend/cpu/choice.h"
#include "backend/cpu/step.h"
#include "ops/ops.h"
#include "program/arena.h"

typedef struct Rule Rule;
typedef struct StageCalls StageCalls;

typedef struct {
    const Rule *rule;
    int length;
} Match;

/* A program that is being prepared. */
typedef struct {
    const CpuKernels *kernels;
    const Program *program;
    const Choice *choices; /* by node, for products */
    const Match *matches;  /* by the node that each starts at */
    size_t *tile_offsets;  /* by value: where a chain keeps it in each thread's memory */
    Error *error;
} Planning;

/* The start of every region's plan. */
typedef struct {
    const Rule *rule;
    int threads;
} Plan;

struct Rule {
    /* It matches any one node of `op`; or with `match`, as many nodes as that returns. */
    const OpType *op;
    int (*match)(const Planning *planning, int first);

    /* Either it is a stage, */
    const StageCalls *stage;

    /* or a region, whose zeroed plan starts with a Plan and has `plan_bytes` if that is more.
     * `plan` and `release` may be NULL. */
    bool (*plan)(const Planning *planning, Region *region);
    bool (*run)(Step *step, const Region *region);
    void (*release)(void *plan);
    size_t plan_bytes;
};

static inline int step_threads(const Step *step, const Region *region)
{
    return step_limit_threads(step, ((const Plan *)region->plan)->threads);
}

#endif
