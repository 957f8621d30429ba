/* Every tensor's numbers are held as packed floats, rounded to its type. See fusion.h. */
#include "fusion.h"

#include "../runtime/state.h"
#include "cudnn_handle.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    AXIS_ROW = 2,
    AXIS_COLUMN = 3,
};

struct run {
    const struct fusion *fusion;
    const struct bindings *bindings;
    float *results[MAX_FUSED_OPERATIONS];
};

const struct fusion *fusion_keep(const struct fusion *fusion)
{
    static const struct fusion *kept;
    struct fusion *copy = host_allocate(sizeof *copy);
    *copy = *fusion;
    copy->next = kept;
    kept = copy;
    return copy;
}

const struct binding *bindings_find(const struct bindings *bindings, int64_t unique_id)
{
    for (int index = 0; index < bindings->count; index++) {
        if (bindings->entries[index].unique_id == unique_id) {
            return &bindings->entries[index];
        }
    }
    return NULL;
}

static int64_t count_of(const struct described_tensor *tensor)
{
    return tensor->sizes[0] * tensor->sizes[1] * tensor->sizes[2] * tensor->sizes[3];
}

/* The element of `smaller` that stands for one of `whole`. Along each axis, one of its elements
 * stands for a run of neighbours: all of them, or the heads of a group. */
static int64_t shared_element(const struct described_tensor *whole,
                              const struct described_tensor *smaller, int64_t element)
{
    int64_t place = 0;
    int64_t stride = 1;
    for (int axis = TENSOR_RANK - 1; axis >= 0; axis--) {
        place += element % whole->sizes[axis] * smaller->sizes[axis] / whole->sizes[axis] * stride;
        element /= whole->sizes[axis];
        stride *= smaller->sizes[axis];
    }
    return place;
}

static void round_to(cudnnDataType_t data_type, float *values, int64_t count)
{
    const enum number_type type = number_type_for(data_type);
    for (int64_t index = 0; number_is_narrow(type) && index < count; index++) {
        values[index] = number_rounded(type, values[index]);
    }
}

/* For the caller to free; null for an absent input. */
static float *load_input(const struct run *run, const struct described_tensor *input)
{
    const int64_t count = count_of(input);
    if (count == 0) {
        return NULL;
    }
    for (int index = 0; index < run->fusion->count; index++) {
        if (run->results[index] &&
            run->fusion->operations[index].output.unique_id == input->unique_id) {
            return memcpy(floats_create(count), run->results[index], count * sizeof(float));
        }
    }
    const struct binding *binding = bindings_find(run->bindings, input->unique_id);
    if (!binding || binding->is_written) {
        violation("tensor %ld is read before it is made, which is not modelled", input->unique_id);
    }
    return binding->is_by_value ? memcpy(floats_create(1), &binding->value, sizeof(float))
                                : tensor_load(&binding->tensor, false);
}

/* ---- The four kinds of operation ---- */

/* Tensor cores multiply like with like, so a narrow factor narrows the other. */
static void multiply(const struct operation *operation, float **inputs, float *result)
{
    const struct described_tensor *left = &operation->inputs[0];
    const struct described_tensor *right = &operation->inputs[1];
    round_to(right->type, inputs[0], count_of(left));
    round_to(left->type, inputs[1], count_of(right));
    const struct described_tensor *output = &operation->output;
    const int64_t rows = output->sizes[AXIS_ROW];
    const int64_t columns = output->sizes[AXIS_COLUMN];
    for (int64_t first = 0; first < count_of(output); first += rows * columns) {
        const float *matrix = inputs[0] + shared_element(output, left, first);
        multiply_add(result + first, matrix_of(matrix, rows, left->sizes[AXIS_COLUMN]),
                     inputs[1] + shared_element(output, right, first), columns);
    }
}

/* False if the mode is not modelled. */
static bool apply(cudnnPointwiseMode_t mode, const float *operands, float *result)
{
    const float x = operands[0];
    const float b = operands[1];
    switch (mode) {
    case CUDNN_POINTWISE_IDENTITY:
    case CUDNN_POINTWISE_GEN_INDEX:
        *result = x;
        return true;
    case CUDNN_POINTWISE_ADD:
        *result = x + b;
        return true;
    case CUDNN_POINTWISE_SUB:
        *result = x - b;
        return true;
    case CUDNN_POINTWISE_MUL:
        *result = x * b;
        return true;
    case CUDNN_POINTWISE_DIV:
        *result = x / b;
        return true;
    case CUDNN_POINTWISE_EXP:
        *result = expf(x);
        return true;
    case CUDNN_POINTWISE_LOG:
        *result = logf(x);
        return true;
    case CUDNN_POINTWISE_CMP_GE:
        *result = x >= b;
        return true;
    case CUDNN_POINTWISE_BINARY_SELECT:
        *result = operands[2] != 0 ? x : b;
        return true;
    default:
        return false;
    }
}

static int64_t index_along(const struct described_tensor *tensor, int64_t axis, int64_t element)
{
    for (int inner = TENSOR_RANK - 1; inner > axis; inner--) {
        element /= tensor->sizes[inner];
    }
    return element % tensor->sizes[axis];
}

static void apply_to_each(const struct operation *operation, float **inputs, float *result)
{
    const struct described_tensor *output = &operation->output;
    for (int64_t element = 0; element < count_of(output); element++) {
        float operands[FUSION_INPUTS] = {0};
        for (int index = 0; index < FUSION_INPUTS && inputs[index]; index++) {
            operands[index] =
                inputs[index][shared_element(output, &operation->inputs[index], element)];
        }
        if (operation->mode == CUDNN_POINTWISE_GEN_INDEX) {
            operands[0] = index_along(output, operation->axis, element);
        }
        apply(operation->mode, operands, &result[element]);
    }
}

static void reduce(const struct operation *operation, const float *input, float *result)
{
    const bool adds = operation->reduction == CUDNN_REDUCE_TENSOR_ADD;
    for (int64_t element = 0; element < count_of(&operation->output); element++) {
        result[element] = adds ? 0 : -INFINITY;
    }
    for (int64_t element = 0; element < count_of(&operation->inputs[0]); element++) {
        float *total = &result[shared_element(&operation->inputs[0], &operation->output, element)];
        *total = adds ? *total + input[element] : fmaxf(*total, input[element]);
    }
}

static struct tensor laid_over(float *memory, const struct described_tensor *described)
{
    struct tensor tensor = {.data = memory, .type = NUMBER_FP32};
    memcpy(tensor.sizes, described->sizes, sizeof tensor.sizes);
    memcpy(tensor.strides, described->strides, sizeof tensor.strides);
    return tensor;
}

static int64_t extent_of(const struct described_tensor *tensor)
{
    int64_t extent = 1;
    for (int axis = 0; axis < TENSOR_RANK; axis++) {
        extent += (tensor->sizes[axis] - 1) * tensor->strides[axis];
    }
    return extent;
}

/* The same memory, seen by other sizes and strides. */
static void reshape(const struct operation *operation, const float *input, float *result)
{
    float *memory = floats_create(extent_of(&operation->inputs[0]) + extent_of(&operation->output));
    const struct tensor before = laid_over(memory, &operation->inputs[0]);
    const struct tensor after = laid_over(memory, &operation->output);
    tensor_store(&before, input, 1, 0);
    float *values = tensor_load(&after, false);
    memcpy(result, values, tensor_count(&after) * sizeof(float));
    free(values);
    free(memory);
}

/* ---- Graphs ---- */

bool operation_is_modelled(const struct operation *operation)
{
    switch (operation->type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return apply(operation->mode, (const float[FUSION_INPUTS]){1, 1}, &(float){0});
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return operation->reduction == CUDNN_REDUCE_TENSOR_ADD ||
               operation->reduction == CUDNN_REDUCE_TENSOR_MAX;
    default:
        return operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR ||
               operation->type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
    }
}

bool fusion_accumulates(const struct fusion *fusion)
{
    bool accumulates = false;
    for (int index = 0; index < fusion->count; index++) {
        const struct operation *operation = &fusion->operations[index];
        accumulates |= operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR &&
                       operation->output.type == CUDNN_DATA_FLOAT && !operation->output.is_virtual;
    }
    return accumulates;
}

double fusion_multiply_adds(const struct fusion *fusion)
{
    double total = 0;
    for (int index = 0; index < fusion->count; index++) {
        const struct operation *operation = &fusion->operations[index];
        if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
            total += (double)count_of(&operation->output) * operation->inputs[0].sizes[AXIS_COLUMN];
        }
    }
    return total;
}

static float *compute(const struct run *run, const struct operation *operation)
{
    float *inputs[FUSION_INPUTS];
    for (int index = 0; index < FUSION_INPUTS; index++) {
        inputs[index] = load_input(run, &operation->inputs[index]);
    }
    float *result = floats_create(count_of(&operation->output));
    switch (operation->type) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        multiply(operation, inputs, result);
        break;
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        apply_to_each(operation, inputs, result);
        break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        reduce(operation, inputs[0], result);
        break;
    default:
        reshape(operation, inputs[0], result);
        break;
    }
    round_to(operation->output.type, result, count_of(&operation->output));
    for (int index = 0; index < FUSION_INPUTS; index++) {
        free(inputs[index]);
    }
    return result;
}

void fusion_compute(const struct fusion *fusion, const struct bindings *bindings)
{
    struct run run = {.fusion = fusion, .bindings = bindings};
    for (int index = 0; index < fusion->count; index++) {
        const struct operation *operation = &fusion->operations[index];
        run.results[index] = compute(&run, operation);
        if (!operation->output.is_virtual) {
            tensor_store(&bindings_find(bindings, operation->output.unique_id)->tensor,
                         run.results[index], 1, 0);
        }
    }
    for (int index = 0; index < fusion->count; index++) {
        free(run.results[index]);
    }
}
