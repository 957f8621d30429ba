/* Products by cuBLASLt, which finishes each result before it stores it. */
#ifndef BACKEND_CUDA_CUBLAS_LT_H
#define BACKEND_CUDA_CUBLAS_LT_H

#include "backend/cuda/gpu.h"

#include <cublasLt.h>

/* Every address is a multiple of PACKET_BYTES. The last three are of the result's type, and the
 * matrices among them have its shape and stride. */
typedef struct {
    Gemm gemm;
    cublasLtEpilogue_t epilogue;
    const void *addend; /* or NULL */
    void *bias;         /* or that bias's gradient, if the epilogue has either */
    void *gelu_input;   /* if the epilogue writes or reads it */
} LtProduct;

/* Needs no address. False, with nothing said, if cuBLASLt has no algorithm for it. */
bool lt_choose(const Gpu *gpu, const LtProduct *product, cublasLtMatmulAlgo_t *algorithm);

bool lt_multiply(const Gpu *gpu, const LtProduct *product, const cublasLtMatmulAlgo_t *algorithm,
                 Error *error);

#endif
