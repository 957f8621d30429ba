/* Batchnorm, with the addition and the activation around it. */
#include "backend/cuda/norm_neighbours.h"

static bool run(const Context *context, const Region *region)
{
    Fusion fusion = fusion_of_norm(context->program, region->first);
    NormValues values = fusion_norm_values(context->program, fusion);
    const Node *node = fusion.main;
    Batchnorm norm = {
        .extent = context_extent(context, node_operand(node, OPERAND_SOURCE)),
        .by_batch = op_batchnorm_is_by_batch(node, context->program->key.batch),
        .tracks = op_batchnorm_tracks(node, context->program->key.batch),
        .neighbours = norm_neighbours(context, values),
        .momentum = node->attributes.momentum,
        .epsilon = node->attributes.epsilon,
        .input = context_operand(context, node, OPERAND_SOURCE),
        .result = context_address(context, values.result),
        .weight = context_operand(context, node, OPERAND_WEIGHT),
        .bias = context_operand(context, node, OPERAND_BIAS),
        .saved = context_address(context, node_saved(node)),
        .coefficients = (float *)context_workspace(context, region),
        .scratch = context_column_scratch(context, region),
    };
    if (node->pass == PASS_FORWARD) {
        norm.running_mean = context_operand(context, node, OPERAND_RUNNING_MEAN);
        norm.running_variance = context_operand(context, node, OPERAND_RUNNING_VARIANCE);
        norm.batches_tracked = context_operand(context, node, OPERAND_BATCHES_TRACKED);
        return CUDA_CALL(context->error, launch_batchnorm_forward(context->queue, &norm));
    }
    norm.weight_gradient = context_address(context, node->outputs[OPERAND_WEIGHT]);
    norm.bias_gradient = context_address(context, node->outputs[OPERAND_BIAS]);
    return CUDA_CALL(context->error, launch_batchnorm_backward(context->queue, &norm));
}

static int match(const Program *program, int first)
{
    Fusion fusion = fusion_of_norm(program, first);
    return fusion.main && fusion.main->op == &op_batchnorm ? fusion.length : 0;
}

static bool plan(const Context *context, Region *region)
{
    const Node *node = fusion_of_norm(context->program, region->first).main;
    Extent extent = context_extent(context, node_operand(node, OPERAND_SOURCE));
    size_t row_bytes = (size_t)extent.stride * sizeof(float);

    arena_take(&region->workspace_bytes, BATCHNORM_COEFFICIENT_ROWS * row_bytes);
    context_plan_column_sums(context, region, extent);
    region->reports->saved.fixed = BATCHNORM_SAVED_ROWS * row_bytes;
    region_report(region, region->count > 1 ? "own kernels, fused" : "own kernels");
    return true;
}

const Rule cuda_batchnorm = {.match = match, .plan = plan, .run = run};
