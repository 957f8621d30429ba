/* Plain loops whose innermost is contiguous. See arithmetic.h. */
#include "arithmetic.h"

#include "../include/standin_rounding.h"
#include "../runtime/state.h"

#include <math.h>

enum {
    SPOILED_VALUES = 16,
    ROWS_AT_ONCE = 4, /* rows of `right` added in one pass over a row of the result */
    PANEL_ROWS = 64,  /* rows of `right` kept in the cache while every result row uses them */
};

bool number_is_narrow(enum number_type type)
{
    return type != NUMBER_FP32;
}

size_t number_bytes(enum number_type type)
{
    return number_is_narrow(type) ? sizeof(uint16_t) : sizeof(float);
}

static uint16_t to_narrow(enum number_type type, float value)
{
    return type == NUMBER_BF16 ? standin_to_bf16(value) : standin_to_fp16(value);
}

static float from_narrow(enum number_type type, uint16_t narrow)
{
    return type == NUMBER_BF16 ? standin_from_bf16(narrow) : standin_from_fp16(narrow);
}

float number_rounded(enum number_type type, float value)
{
    return number_is_narrow(type) ? from_narrow(type, to_narrow(type, value)) : value;
}

int64_t tensor_count(const struct tensor *tensor)
{
    return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2] * tensor->sizes[3];
}

struct tensor tensor_flat(void *data, enum number_type type, int64_t count)
{
    return (struct tensor){data, type, {1, 1, 1, count}, {0, 0, 0, 1}};
}

float *floats_create(int64_t count)
{
    return host_allocate(count * sizeof(float));
}

static int64_t row_count(const struct tensor *tensor)
{
    return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2];
}

static int64_t row_offset(const struct tensor *tensor, int64_t row)
{
    const int64_t *sizes = tensor->sizes;
    const int64_t *strides = tensor->strides;
    return row / sizes[2] / sizes[1] * strides[0] + row / sizes[2] % sizes[1] * strides[1] +
           row % sizes[2] * strides[2];
}

static float read_number(const struct tensor *tensor, int64_t offset)
{
    if (number_is_narrow(tensor->type)) {
        return from_narrow(tensor->type, ((const uint16_t *)tensor->data)[offset]);
    }
    return ((const float *)tensor->data)[offset];
}

static void write_number(const struct tensor *tensor, int64_t offset, float value)
{
    if (number_is_narrow(tensor->type)) {
        ((uint16_t *)tensor->data)[offset] = to_narrow(tensor->type, value);
    } else {
        ((float *)tensor->data)[offset] = value;
    }
}

float *tensor_load(const struct tensor *tensor, bool tf32)
{
    const struct tensor source = *tensor;
    const int64_t width = source.sizes[3];
    float *values = floats_create(tensor_count(&source));

    for (int64_t row = 0; row < row_count(&source); row++) {
        const int64_t start = row_offset(&source, row);
        for (int64_t column = 0; column < width; column++) {
            const float value = read_number(&source, start + column * source.strides[3]);
            values[row * width + column] = tf32 ? standin_round_to_tf32(value) : value;
        }
    }
    return values;
}

void tensor_store(const struct tensor *tensor, const float *values, float alpha, float beta)
{
    const struct tensor target = *tensor;
    const int64_t width = target.sizes[3];

    for (int64_t row = 0; row < row_count(&target); row++) {
        const int64_t start = row_offset(&target, row);
        for (int64_t column = 0; column < width; column++) {
            const int64_t offset = start + column * target.strides[3];
            const float fresh = values ? alpha * values[row * width + column] : 0;
            const float kept = beta != 0 ? beta * read_number(&target, offset) : 0;
            write_number(&target, offset, fresh + kept);
        }
    }
}

struct matrix matrix_of(const float *values, int64_t rows, int64_t columns)
{
    return (struct matrix){values, rows, columns, columns, 1};
}

struct matrix matrix_transposed(struct matrix matrix)
{
    return (struct matrix){matrix.values, matrix.columns, matrix.rows, matrix.column_stride,
                           matrix.row_stride};
}

/* sum += the `depth` rows of `right`, each weighted by the next of `weights`. */
__attribute__((target_clones("avx2", "default"))) static void
add_weighted_rows(float *restrict sum, const float *weights, int64_t weight_stride,
                  const float *restrict right, int64_t depth, int64_t columns)
{
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= depth; row += ROWS_AT_ONCE) {
        const float *weight = weights + row * weight_stride;
        const float *values = right + row * columns;
        for (int64_t column = 0; column < columns; column++) {
            float total = sum[column];
            for (int step = 0; step < ROWS_AT_ONCE; step++) {
                total += weight[step * weight_stride] * values[step * columns + column];
            }
            sum[column] = total;
        }
    }
    for (; row < depth; row++) {
        for (int64_t column = 0; column < columns; column++) {
            sum[column] += weights[row * weight_stride] * right[row * columns + column];
        }
    }
}

void multiply_add(float *result, struct matrix left, const float *right, int64_t columns)
{
    for (int64_t first = 0; first < left.columns; first += PANEL_ROWS) {
        const int64_t depth = left.columns - first < PANEL_ROWS ? left.columns - first : PANEL_ROWS;
        for (int64_t row = 0; row < left.rows; row++) {
            const float *weights = left.values + row * left.row_stride + first * left.column_stride;
            add_weighted_rows(result + row * columns, weights, left.column_stride,
                              right + first * columns, depth, columns);
        }
    }
}

void floats_add(float *sum, const float *values, int64_t count)
{
    for (int64_t index = 0; index < count; index++) {
        sum[index] += values[index];
    }
}

float floats_magnitude(const float *values, int64_t count)
{
    double squares = 0;
    for (int64_t index = 0; index < count; index++) {
        squares += isfinite(values[index]) ? (double)values[index] * values[index] : 0;
    }
    return squares > 0 ? sqrt(squares / count) : 1;
}

void floats_spoil(float *values, int64_t count, float error)
{
    for (int64_t index = 0; index < count && index < SPOILED_VALUES; index++) {
        values[index] += error;
    }
}
