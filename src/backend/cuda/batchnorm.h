/* What the rules for batchnorms share. */
#ifndef BACKEND_CUDA_BATCHNORM_H
#define BACKEND_CUDA_BATCHNORM_H

#include "backend/cuda/norm_neighbours.h"

/* The start of each such rule's plan. */
typedef struct {
    RegionPlan region;
    BatchnormFusion fusion;
    NormValues values;
    bool has_gates; /* after the saved moments, and in place of a ReLU's output */
} BatchnormPlan;

/* Fills that in, and takes room for what the run's norms save and for the coefficients. */
void batchnorm_plan(const Context *context, Region *region, BatchnormFusion fusion);

/* That of the region which saved what this backward node reads. */
const BatchnormPlan *batchnorm_forward_plan(const Program *program, const Node *node);

/* A batch of the value's. */
double batchnorm_tensor_bytes(const Program *program, const Value *value);

/* What the run's neighbours read going backward, or read and write going forward, in one pass. */
double batchnorm_neighbours_bytes(const Program *program, const BatchnormPlan *plan);

/* A norm by itself, and the region's main one with what is fused with it. */
Batchnorm batchnorm_of_node(const Context *context, const Node *node);
Batchnorm batchnorm_of_region(const Context *context, const Region *region);

/* Where a norm may save more than its moments. */
void *batchnorm_after_moments(const Batchnorm *norm);

#endif
