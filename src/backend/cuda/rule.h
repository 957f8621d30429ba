/* An entry of the GPU's table: which nodes it matches, and how it plans and runs them. */
#ifndef BACKEND_CUDA_RULE_H
#define BACKEND_CUDA_RULE_H

#include "backend/cuda/context.h"
#include "program/arena.h"
#include "program/fusions.h"

/* Only `run`, and one of `op`, `match` and `claim`, are needed. */
struct Rule {
    /* It matches any one node of `op`; or with `match`, as many nodes as that returns. */
    const OpType *op;
    int (*match)(const Program *program, int first);

    /* In place of `match`, where a library has a say. */
    int (*claim)(const Context *context, int first);

    /* The region's zeroed plan starts with a RegionPlan, and has `plan_bytes` if that is more. */
    bool (*plan)(const Context *context, Region *region);
    size_t plan_bytes;

    /* Queues the region's work, and waits for nothing. */
    bool (*run)(const Context *context, const Region *region);

    /* Gives a library the addresses that it will run on, once the arena is there. */
    bool (*bind)(const Context *context, const Region *region);

    /* Times the other engines for the region's leader. */
    bool (*nominate)(const Context *context, const Region *region, Nominee *nominee);

    /* Frees what `plan` and `bind` took, even if they failed. */
    void (*release)(const Context *context, void *plan);
};

#endif
