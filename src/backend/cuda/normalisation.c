/* Batchnorm, with the addition and ReLU around it. */
#include "backend/cuda/internal.h"

static Batchnorm either_way(const Context *context, const Region *region, BatchnormRun run)
{
    const Layer *layer = op_layer(context->program, run.norm);
    return (Batchnorm){
        .extent = context_extent(context, layer->input),
        .by_batch = program_normalises_by_batch(context->program, layer),
        .relu = run.relu != NULL,
        .momentum = layer->momentum,
        .epsilon = layer->epsilon,
        .addend = context_buffer(context, run.add, SLOT_ADDEND),
        .result = context_buffer(context, context_op(context, region, run.length - 1), SLOT_RESULT),
        .weight = context_tensor(context, run.norm, STATE_PARAMETERS, TENSOR_WEIGHT),
        .saved = context_buffer(context, run.norm, SLOT_SAVED),
        .coefficients = (float *)context_workspace(context, region),
        .scratch = context_column_scratch(context, region),
    };
}

static bool run_forward(const Context *context, const Region *region)
{
    BatchnormRun run = pattern_batchnorm(context->program, region->first_op);
    Batchnorm norm = either_way(context, region, run);
    norm.input = context_buffer(context, run.norm, SLOT_SOURCE);
    norm.bias = context_tensor(context, run.norm, STATE_PARAMETERS, TENSOR_BIAS);
    norm.running_mean = context_tensor(context, run.norm, STATE_STATISTICS, TENSOR_RUNNING_MEAN);
    norm.running_variance =
        context_tensor(context, run.norm, STATE_STATISTICS, TENSOR_RUNNING_VARIANCE);
    norm.batches_tracked =
        context_tensor(context, run.norm, STATE_STATISTICS, TENSOR_BATCHES_TRACKED);
    return CUDA_CALL(context->error, launch_batchnorm_forward(context->queue, &norm));
}

static bool run_backward(const Context *context, const Region *region)
{
    BatchnormRun run = pattern_batchnorm(context->program, region->first_op);
    Batchnorm norm = either_way(context, region, run);
    norm.input = context_buffer(context, run.norm, SLOT_INPUT);
    norm.gradient = context_buffer(context, context_op(context, region, 0), SLOT_SOURCE);
    norm.gate = context_buffer(context, run.relu, SLOT_OUTPUT);
    norm.gated_gradient = context_buffer(context, run.relu, SLOT_RESULT);
    norm.weight_gradient = context_tensor(context, run.norm, STATE_GRADIENTS, TENSOR_WEIGHT);
    norm.bias_gradient = context_tensor(context, run.norm, STATE_GRADIENTS, TENSOR_BIAS);
    return CUDA_CALL(context->error, launch_batchnorm_backward(context->queue, &norm));
}

void normalisation_plan(const Context *context, int first)
{
    BatchnormRun run = pattern_batchnorm(context->program, first);
    Region *region = context_group(context, run.length,
                                   run.norm->pass == PASS_FORWARD ? run_forward : run_backward);
    Extent extent = context_extent(context, op_layer(context->program, run.norm)->input);
    size_t row_bytes = (size_t)extent.stride * sizeof(float);

    packing_take(&region->workspace_bytes, BATCHNORM_COEFFICIENT_ROWS * row_bytes);
    context_plan_column_sums(context, region, extent);
    op_buffer(context->program, run.norm, SLOT_SAVED)->extra_bytes =
        BATCHNORM_SAVED_ROWS * row_bytes;
    context_report(context, region, run.length > 1 ? "own kernels, fused" : "own kernels");
}
