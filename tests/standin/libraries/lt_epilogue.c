/* See lt_epilogue.h. */
#include "lt_epilogue.h"

#include "../runtime/state.h"

#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>

static const float GELU_SCALE = 0.7978845608F; /* the root of 2 / pi */
static const float GELU_CUBIC = 0.044715F;

static const struct {
    uint32_t value;
    struct lt_epilogue epilogue;
} EPILOGUES[] = {
    {CUBLASLT_EPILOGUE_DEFAULT, {LT_NO_ACTIVATION, LT_NO_BIAS, false}},
    {CUBLASLT_EPILOGUE_BIAS, {LT_NO_ACTIVATION, LT_ADDS_BIAS, false}},
    {CUBLASLT_EPILOGUE_RELU, {LT_RELU, LT_NO_BIAS, false}},
    {CUBLASLT_EPILOGUE_RELU_BIAS, {LT_RELU, LT_ADDS_BIAS, false}},
    {CUBLASLT_EPILOGUE_GELU, {LT_GELU, LT_NO_BIAS, false}},
    {CUBLASLT_EPILOGUE_GELU_BIAS, {LT_GELU, LT_ADDS_BIAS, false}},
    {CUBLASLT_EPILOGUE_GELU_AUX, {LT_GELU, LT_NO_BIAS, true}},
    {CUBLASLT_EPILOGUE_GELU_AUX_BIAS, {LT_GELU, LT_ADDS_BIAS, true}},
    {CUBLASLT_EPILOGUE_DGELU, {LT_GELU_DERIVATIVE, LT_NO_BIAS, true}},
    {CUBLASLT_EPILOGUE_BGRADA, {LT_NO_ACTIVATION, LT_SUMS_A, false}},
    {CUBLASLT_EPILOGUE_BGRADB, {LT_NO_ACTIVATION, LT_SUMS_B, false}},
};

bool lt_epilogue_decode(uint32_t value, struct lt_epilogue *epilogue)
{
    for (size_t i = 0; i < sizeof EPILOGUES / sizeof *EPILOGUES; i++) {
        if (EPILOGUES[i].value == value) {
            *epilogue = EPILOGUES[i].epilogue;
            return true;
        }
    }
    return false;
}

static float gelu_tanh(float x)
{
    return tanhf(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
}

static float gelu_slope(float x)
{
    const float tangent = gelu_tanh(x);
    return (1 + tangent + x * (1 - tangent * tangent) * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x)) /
           2;
}

static void store(const struct tensor *tensor, float *values, bool is_wrong)
{
    const int64_t count = tensor_count(tensor);
    if (is_wrong) {
        floats_spoil(values, count, floats_magnitude(values, count));
    }
    tensor_store(tensor, values, 1, 0);
}

/* What the activation takes. A zero beta does not read C. */
static float *sum_up(const struct lt_matmul *matmul)
{
    const struct product *product = &matmul->product;
    float *sums = product_sums(product);
    float *c = product->beta != 0 ? tensor_load(&product->c, false) : NULL;
    float *bias = matmul->epilogue.bias == LT_ADDS_BIAS ? tensor_load(&matmul->bias, false) : NULL;
    const int64_t count = tensor_count(&matmul->d);
    for (int64_t i = 0; i < count; i++) {
        sums[i] = product->alpha * sums[i] + (c ? product->beta * c[i] : 0) +
                  (bias ? bias[i % matmul->d.sizes[3]] : 0);
    }
    free(c);
    free(bias);
    return sums;
}

static void activate(const struct lt_matmul *matmul, float *values)
{
    const enum lt_activation activation = matmul->epilogue.activation;
    float *inputs =
        activation == LT_GELU_DERIVATIVE ? tensor_load(&matmul->auxiliary, false) : NULL;
    if (matmul->epilogue.has_auxiliary && !inputs) {
        store(&matmul->auxiliary, values, false);
    }
    const int64_t count = tensor_count(&matmul->d);
    for (int64_t i = 0; i < count; i++) {
        if (inputs) {
            values[i] *= gelu_slope(inputs[i]);
        } else if (activation == LT_GELU) {
            values[i] *= (1 + gelu_tanh(values[i])) / 2;
        } else if (activation == LT_RELU) {
            values[i] = fmaxf(values[i], 0);
        }
    }
    free(inputs);
}

/* Packed, op(A) is k columns of m numbers, and op(B) n columns of k. */
static void sum_factor(const struct lt_matmul *matmul)
{
    const bool is_a = matmul->epilogue.bias == LT_SUMS_A;
    const struct tensor *factor = is_a ? &matmul->product.a : &matmul->product.b;
    float *values = tensor_load(factor, matmul->product.tf32);
    float *sums = floats_create(tensor_count(&matmul->bias));
    const int64_t count = tensor_count(factor);
    for (int64_t i = 0; i < count; i++) {
        sums[is_a ? i % factor->sizes[3] : i / factor->sizes[3]] += values[i];
    }
    store(&matmul->bias, sums, state.controls.wrong_epilogue);
    free(values);
    free(sums);
}

static void write_zeros(const struct lt_matmul *matmul, bool sums)
{
    tensor_store(&matmul->d, NULL, 0, 0);
    if (sums) {
        tensor_store(&matmul->bias, NULL, 0, 0);
    }
    if (matmul->epilogue.has_auxiliary && matmul->epilogue.activation == LT_GELU) {
        tensor_store(&matmul->auxiliary, NULL, 0, 0);
    }
}

void lt_matmul_run(const void *payload)
{
    const struct lt_matmul *matmul = payload;
    const bool sums = matmul->epilogue.bias >= LT_SUMS_A;
    if (state.controls.skip >= STANDIN_SKIP_LARGE_KERNELS) {
        return;
    }
    workspace_scribble(matmul->product.workspace);
    if (state.controls.skip) {
        write_zeros(matmul, sums);
        return;
    }
    float *values = sum_up(matmul);
    activate(matmul, values);
    store(&matmul->d, values, state.controls.wrong_epilogue && !sums);
    free(values);
    if (sums) {
        sum_factor(matmul);
    }
}
