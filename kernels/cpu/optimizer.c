/* Parameter updates over the flat buffers. The formulas are in base/update.h. */
#include "base/update.h"
#include "cpu/families.h"

INLINE void update_with(const Optimizer optimizer, const Update *update, Range range)
{
    UpdateRule rule = update->rule;
    rule.optimizer = optimizer;
    float scale = update->gradient_scale;
    float *parameters = update->parameters;
    const float *gradients = update->gradients;
    float *first = update->first_moments;
    float *second = update->second_moments;

#pragma omp simd
    for (int64_t i = range.begin; i < range.end; i++) {
        float gradient = gradients[i] * scale;
        parameters[i] =
            optimizer == OPTIMIZER_MUON
                ? update_direction(rule, parameters[i], gradient, first + i, second + i)
                : update_parameter(rule, parameters[i], gradient, first + i, second + i);
    }
}

static void update_range(const Update *update, Range range)
{
    switch (update->rule.optimizer) {
    case OPTIMIZER_SGD:
        update_with(OPTIMIZER_SGD, update, range);
        break;
    case OPTIMIZER_ADAM:
        update_with(OPTIMIZER_ADAM, update, range);
        break;
    case OPTIMIZER_ADAMW:
        update_with(OPTIMIZER_ADAMW, update, range);
        break;
    case OPTIMIZER_RMSPROP:
        update_with(OPTIMIZER_RMSPROP, update, range);
        break;
    case OPTIMIZER_MUON:
        update_with(OPTIMIZER_MUON, update, range);
        break;
    }
}

static void accumulate(const float *gradients, float share, float *mean, Range range)
{
#pragma omp simd
    for (int64_t i = range.begin; i < range.end; i++) {
        mean[i] = update_running_mean(mean[i], gradients[i], share);
    }
}

static double sum_of_squares(const float *values, Range range)
{
    enum {
        STRIP = 4096 /* floats summed in single precision before moving to double */
    };
    double total = 0;
    for (int64_t first = range.begin; first < range.end; first += STRIP) {
        Vector squares = splat(0);
        for (int64_t i = first; i < smaller(first + STRIP, range.end); i += LANES) {
            squares += load(values + i) * load(values + i);
        }
        total += lane_sum(squares);
    }
    return total;
}

static void add_scaled(Scaled a, Scaled b, float *sum, Range range)
{
    for (int64_t i = range.begin; i < range.end; i += LANES) {
        int64_t lanes = range.end - i;
        Vector first = a.factor * load_some(a.values + i, lanes);
        store_some(sum + i, first + b.factor * load_some(b.values + i, lanes), lanes);
    }
}

const OptimizerKernels optimizer_kernels = {
    .update = update_range,
    .accumulate = accumulate,
    .sum_of_squares = sum_of_squares,
    .add_scaled = add_scaled,
};
