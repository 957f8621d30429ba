/* The arithmetic of cublasLtMatmul: D = epilogue(alpha op(A) op(B) + beta C). */
#ifndef STANDIN_LT_EPILOGUE_H
#define STANDIN_LT_EPILOGUE_H

#include "cublas.h"

enum lt_activation {
    LT_NO_ACTIVATION,
    LT_RELU,
    LT_GELU,
    LT_GELU_DERIVATIVE,
};

enum lt_bias {
    LT_NO_BIAS,
    LT_ADDS_BIAS,
    LT_SUMS_A,
    LT_SUMS_B,
};

struct lt_epilogue {
    enum lt_activation activation;
    enum lt_bias bias;
    bool has_auxiliary; /* the GELU's input, which its derivative reads */
};

struct lt_matmul {
    struct product product; /* whose C is only read */
    struct lt_epilogue epilogue;
    struct tensor d;
    struct tensor bias; /* these two have no numbers if the epilogue has no use for them */
    struct tensor auxiliary;
};

/* False for a value that is invalid or not modelled. */
bool lt_epilogue_decode(uint32_t value, struct lt_epilogue *epilogue);

/* For a task whose payload is an lt_matmul. */
void lt_matmul_run(const void *payload);

#endif
