#include "graph/parameters.h"

#include "base/step.h"

#include <stdlib.h>
#include <string.h>

#define UNKNOWN_DEVIATION 0.1f

int store_find(const ParameterStore *store, const char *name)
{
    for (int i = 0; i < store->count; i++) {
        if (text_equal(store->parameters[i].name, name)) {
            return i;
        }
    }
    for (int i = 0; i < store->alias_count; i++) {
        if (text_equal(store->aliases[i].name.text, name)) {
            return store->aliases[i].parameter;
        }
    }
    return NO_PARAMETER;
}

int store_own_count(const ParameterStore *store)
{
    return store->count - 2 * store->adapter_count;
}

/* Returns where the next would go. */
static int64_t place(ParameterStore *store, StateKind state, bool frozen, int64_t offset)
{
    for (int i = 0; i < store->count; i++) {
        Parameter *parameter = &store->parameters[i];
        if (parameter->state == state && parameter->frozen == frozen) {
            parameter->offset = offset;
            offset += round_up(parameter->size, PARAMETER_ALIGNMENT);
            store->weight_count += parameter_weight_count(parameter);
        }
    }
    return offset;
}

void store_lay_out(ParameterStore *store)
{
    store->trainable_floats = place(store, STATE_PARAMETERS, false, 0);
    store->parameter_floats = place(store, STATE_PARAMETERS, true, store->trainable_floats);
    store->statistic_floats = place(store, STATE_STATISTICS, false, 0);
    store->statistic_floats = place(store, STATE_STATISTICS, true, store->statistic_floats);
}

int64_t store_floats(const ParameterStore *store, StateKind kind)
{
    switch (kind) {
    case STATE_PARAMETERS:
        return store->parameter_floats;
    case STATE_OPTIMIZER:
        return OPTIMIZER_MOMENTS * store->trainable_floats;
    case STATE_STATISTICS:
        return store->statistic_floats;
    default:
        return store->trainable_floats;
    }
}

void store_free(ParameterStore *store)
{
    for (int i = 0; i < store->count; i++) {
        block_free(&store->parameters[i].given);
    }
    free(store->parameters);
    free(store->aliases);
    free(store->adapters);
    *store = (ParameterStore){0};
}

Label dimensions_label(const int64_t *dimensions, int rank)
{
    Label label = {"["};
    for (int i = 0; i < rank; i++) {
        TEXT_APPEND(label.text, "%s%lld", i ? ", " : "", (long long)dimensions[i]);
    }
    TEXT_APPEND(label.text, "]");
    return label;
}

bool parameter_trains(const Parameter *parameter)
{
    return parameter->state == STATE_PARAMETERS && !parameter->frozen;
}

bool parameter_is_constant(const Parameter *parameter)
{
    return parameter->state == STATE_PARAMETERS && parameter->frozen;
}

bool parameter_is_counter(const Parameter *parameter)
{
    return parameter->state == STATE_STATISTICS && parameter->rank == 0;
}

int64_t parameter_weight_count(const Parameter *parameter)
{
    return parameter->state == STATE_PARAMETERS && parameter->kind == PARAMETER_WEIGHT
               ? parameter->size
               : 0;
}

Type parameter_type(const Parameter *parameter)
{
    Type type = {.scalar = SCALAR_FLOAT, .layout = parameter->layout, .rank = parameter->rank};
    for (int i = 0; i < parameter->rank; i++) {
        type.axes[i].size = parameter->dimensions[i];
    }
    return type;
}

Parameter parameter_as_filed(const Parameter *parameter)
{
    Parameter filed = *parameter;
    if (parameter->is_transposed) {
        filed.dimensions[0] = parameter->dimensions[1];
        filed.dimensions[1] = parameter->dimensions[0];
    }
    return filed;
}

int64_t parameter_position(const Parameter *parameter, int64_t index)
{
    if (parameter->layout == LAYOUT_ROW_MAJOR) {
        return index;
    }
    int64_t channels = parameter->dimensions[1];
    int64_t pixels = 1;
    for (int axis = 2; axis < parameter->rank; axis++) {
        pixels *= parameter->dimensions[axis];
    }
    int64_t filter = index / (channels * pixels);
    int64_t channel = index / pixels % channels;
    return (filter * pixels + index % pixels) * channels + channel;
}

float *weights_of(Weights weights, const Parameter *parameter)
{
    if (weights.frozen && parameter_is_constant(parameter)) {
        return weights.frozen + (parameter->offset - weights.frozen_offset);
    }
    float *buffer = parameter->state == STATE_PARAMETERS ? weights.parameters : weights.statistics;
    return buffer + parameter->offset;
}

static float initial_value(Fill fill, uint32_t key, uint32_t index)
{
    switch (fill.kind) {
    case FILL_UNIFORM:
        return random_between(key, index, -fill.amount, fill.amount);
    case FILL_NORMAL:
        return fill.amount * random_normal(key, index);
    case FILL_RANGE:
        return (float)index;
    case FILL_UNKNOWN:
        return UNKNOWN_DEVIATION * random_normal(key, index);
    default:
        return fill.amount;
    }
}

void store_initialise_one(const ParameterStore *store, int index, uint32_t seed, Weights weights)
{
    const Parameter *parameter = &store->parameters[index];
    float *values = weights_of(weights, parameter);
    const float *given = parameter->given.data;
    uint32_t key = random_key(seed, STREAM_WEIGHTS, (uint64_t)index);

#pragma omp parallel for if (parameter->size > 100000)
    for (int64_t i = 0; i < parameter->size; i++) {
        values[i] = given ? given[i] : initial_value(parameter->fill, key, (uint32_t)i);
    }
    if (parameter->zero_row > 0) {
        int64_t width = parameter->size / parameter->dimensions[0];
        memset(values + (parameter->zero_row - 1) * width, 0, (size_t)width * sizeof *values);
    }
}

void store_initialise(const ParameterStore *store, uint32_t seed, Weights weights)
{
    for (int i = 0; i < store->count; i++) {
        store_initialise_one(store, i, seed, weights);
    }
}

void store_disturb_constants(const ParameterStore *store, uint32_t seed, Weights weights)
{
    for (int i = 0; i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        if (parameter->fill.kind != FILL_CONSTANT || parameter->rank == 0) {
            continue;
        }
        uint32_t key = random_key(seed, STREAM_DATA, (uint64_t)i);
        for (uint32_t at = 0; at < parameter->size; at++) {
            weights_of(weights, parameter)[at] += random_between(key, at, -0.4f, 0.4f);
        }
    }
}
