/* Any pass of a matmul node, as the matrix products that compute it. */
#ifndef OPS_MATMUL_H
#define OPS_MATMUL_H

#include "ops/ops.h"

/* Matrices that lie one after another in a value. Steps count its stored rows. */
typedef struct {
    const Value *value;
    int channels; /* in each stored row */
    bool transposed;
    int64_t group_step;  /* 0 if one matrix stands for all groups */
    int64_t sample_step; /* 0 if it has no batch */
} Matrices;

/* For each sample and group, result (rows, columns) = left (rows, depth) right (depth, columns).
 * The result is never transposed. Where a step of its is 0, it is the sum of those products. */
typedef struct {
    int64_t samples;
    int64_t groups;
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrices left;
    Matrices right;
    Matrices result;
} Products;

/* Groups and samples are merged into the rows or the depth wherever their layout allows. */
Products op_matmul_products(const Node *node, int64_t samples);

static inline int64_t matrices_row(const Matrices *matrices, int64_t sample, int64_t group)
{
    return sample * matrices->sample_step + group * matrices->group_step;
}

#endif
