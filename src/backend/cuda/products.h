/* What the output layer's rule shares with the rule for other products. */
#ifndef BACKEND_CUDA_PRODUCTS_H
#define BACKEND_CUDA_PRODUCTS_H

#include "backend/cuda/context.h"

/* Where a product finds its weights, or in their pass puts their gradient. */
typedef struct {
    bool exists; /* a padded or bf16 copy does */
    size_t offset;
} WeightCopy;

WeightCopy linear_plan_copy(const Context *context, const Region *region, const Node *node);
void *product_weights(const Context *context, const Node *node, WeightCopy copy);

/* The product of one pass of a linear layer, over so many rows. */
Gemm linear_gemm(const Context *context, const Node *node, ProductOperands operands, int rows);

#endif
