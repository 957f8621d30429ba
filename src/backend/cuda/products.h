/* What the rules for output layers, perceptrons and epilogues share with that for products. */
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

/* The same for the bias of a forward pass, as one row of its output. */
WeightCopy linear_plan_bias_copy(const Context *context, const Region *region, const Node *node);

/* Those of the convolution that the product amounts to. Its result is the region's. */
ProductOperands product_operands(const Context *context, const Region *region, const Node *node,
                                 WeightCopy copy);

/* The product of one pass of a linear layer, over so many rows. */
Gemm linear_gemm(const Context *context, const Node *node, ProductOperands operands, int rows);

#endif
