/* The plain path of a region that takes over a product's bias. */
#include "prepare/probe.h"

#include "ops/ops.h"

bool probe_add_borrowed_bias(Probe *probe, const Region *region)
{
    const Value *bias = region_borrowed_bias(region);
    if (!bias || region->lender->pass != PASS_FORWARD) {
        return true;
    }
    if (!probe_provide_inputs(probe, region->nodes)) {
        return false;
    }
    const float *biases = weights_of(probe->weights, model_parameter(probe->program->model, bias));
    const Value *source = region->nodes->inputs[0];
    double *numbers = array_of(&probe->plain, source);
    for (int64_t i = 0; i < count_of(&probe->plain, source); i++) {
        numbers[i] += biases[i % source->shape.channels];
    }
    return true;
}

/* A sample counts as often as it comes in the batch. */
static double *sum_columns(Probe *probe, const Value *value)
{
    const double *numbers = array_of(&probe->plain, value);
    int64_t size = shape_size(value->shape);
    double *sums = probe_array(probe, value->shape.channels);
    for (int64_t i = 0; i < count_of(&probe->plain, value); i++) {
        sums[i % value->shape.channels] += probe_repeats(probe, (int)(i / size)) * numbers[i];
    }
    return sums;
}

bool probe_compare_borrowed_gradient(Probe *probe, const Region *region)
{
    const Value *gradient = region_borrowed_bias(region);
    if (!gradient || region->lender->pass == PASS_FORWARD) {
        return true;
    }
    const Value *result = region->nodes[region->count - 1].outputs[0];
    interpreter_bind(&probe->plain, gradient, sum_columns(probe, result));
    return probe_compare_gradient(probe, region->lender, OPERAND_BIAS, false);
}
