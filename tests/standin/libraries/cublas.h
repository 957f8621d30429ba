/* What cuBLASLt shares with cuBLAS: a product of column-major matrices. */
#ifndef STANDIN_CUBLAS_H
#define STANDIN_CUBLAS_H

#include "../runtime/loading.h"
#include "operands.h"

#include <cublas_v2.h>

enum {
    CUBLAS_WORKSPACE_ALIGNMENT = 256
};

/* One matrix as the caller gave it. `rows` and `columns` are those of op(matrix). */
struct argument {
    const char *name;
    const void *data;
    cudaDataType type;
    cublasOperation_t operation;
    int rows;
    int columns;
    int leading;
    long long stride; /* from one matrix of a batch to the next */
};

/* What the calls have in common. */
struct request {
    const char *call;
    struct argument a;
    struct argument b;
    struct argument c;
    int count;
    const void *alpha;
    const void *beta;
    cublasComputeType_t compute;
    cublasGemmAlgo_t algorithm;
};

/* Each tensor is the transpose of op(matrix), so that packed it is op(matrix) column by column. Its
 * second axis counts through a batch. */
struct product {
    const char *call;
    struct tensor a;
    struct tensor b;
    struct tensor c;
    float alpha;
    float beta;
    bool tf32;
    struct workspace workspace;
};

/* Refuses sizes, types and scalars that the manual does not allow. */
cublasStatus_t product_describe(struct request request, cublasMath_t math, struct product *product);

/* op(A) op(B), packed as C is, for the caller to free. */
float *product_sums(const struct product *product);

struct code product_code(const struct product *product);
double product_nanoseconds(const struct product *product);

/* The manual wants a workspace for each stream. It is a violation if another has used this one. */
void product_claim_workspace(const struct product *product, cudaStream_t stream);

#endif
