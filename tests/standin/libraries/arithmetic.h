/*
 * The arithmetic behind every library call: gather strided operands into packed floats, multiply,
 * and scatter the result. Nothing here checks a range; operands.h does that at the call.
 */
#ifndef STANDIN_ARITHMETIC_H
#define STANDIN_ARITHMETIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TENSOR_RANK = 4
};

enum number_type {
    NUMBER_FP32,
    NUMBER_BF16,
    NUMBER_FP16,
};

/* Packed, its last dimension varies fastest. Strides are in elements. */
struct tensor {
    void *data;
    enum number_type type;
    int64_t sizes[TENSOR_RANK];
    int64_t strides[TENSOR_RANK];
};

/* Packed floats with any strides, so that a transpose is only a view. */
struct matrix {
    const float *values;
    int64_t rows;
    int64_t columns;
    int64_t row_stride;
    int64_t column_stride;
};

bool number_is_narrow(enum number_type type);
size_t number_bytes(enum number_type type);

/* What it becomes by being stored in that type. */
float number_rounded(enum number_type type, float value);

int64_t tensor_count(const struct tensor *tensor);
struct tensor tensor_flat(void *data, enum number_type type, int64_t count);

/* Zeroed, for the caller to free. */
float *floats_create(int64_t count);

/* Packed, for the caller to free. With `tf32`, fp32 values are rounded as a tensor core would. */
float *tensor_load(const struct tensor *tensor, bool tf32);

/* tensor = alpha * values + beta * tensor, where a zero beta does not read. Null values are zero.
 */
void tensor_store(const struct tensor *tensor, const float *values, float alpha, float beta);

struct matrix matrix_of(const float *values, int64_t rows, int64_t columns);
struct matrix matrix_transposed(struct matrix matrix);

/* result += left * right, where `right` and `result` are packed with `columns` columns. */
void multiply_add(float *result, struct matrix left, const float *right, int64_t columns);

void floats_add(float *sum, const float *values, int64_t count);

/* The root mean square of the finite values, or 1 if that is zero. */
float floats_magnitude(const float *values, int64_t count);

/* Plants a fault: adds `error` to the first 16 values, or to all if there are fewer. */
void floats_spoil(float *values, int64_t count, float error);

#endif
