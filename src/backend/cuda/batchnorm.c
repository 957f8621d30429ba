/* Batchnorm, with the addition and ReLU around it. */
#include "backend/cuda/rule.h"
#include "cuda/norms.h"

static Batchnorm either_way(const Context *context, const Region *region, Fusion fusion)
{
    const Node *node = fusion.main;
    return (Batchnorm){
        .extent = context_extent(context, node_operand(node, OPERAND_SOURCE)),
        .by_batch = op_batchnorm_is_by_batch(node, context->program->key.batch),
        .tracks = op_batchnorm_tracks(node, context->program->key.batch),
        .relu = fusion.activation != NULL,
        .momentum = node->attributes.momentum,
        .epsilon = node->attributes.epsilon,
        .input = context_operand(context, node, OPERAND_SOURCE),
        .addend = fusion.add ? context_address(context, fusion.add->inputs[1]) : NULL,
        .result = context_address(context, region->nodes[region->count - 1].outputs[0]),
        .weight = context_operand(context, node, OPERAND_WEIGHT),
        .saved = context_address(context, node_saved(node)),
        .coefficients = (float *)context_workspace(context, region),
        .scratch = context_column_scratch(context, region),
    };
}

static bool run_forward(const Context *context, const Region *region, Fusion fusion)
{
    Batchnorm norm = either_way(context, region, fusion);
    norm.bias = context_operand(context, fusion.main, OPERAND_BIAS);
    norm.running_mean = context_operand(context, fusion.main, OPERAND_RUNNING_MEAN);
    norm.running_variance = context_operand(context, fusion.main, OPERAND_RUNNING_VARIANCE);
    norm.batches_tracked = context_operand(context, fusion.main, OPERAND_BATCHES_TRACKED);
    return CUDA_CALL(context->error, launch_batchnorm_forward(context->queue, &norm));
}

static bool run_backward(const Context *context, const Region *region, Fusion fusion)
{
    Batchnorm norm = either_way(context, region, fusion);
    norm.gradient = context_address(context, region->nodes->inputs[0]);
    if (fusion.activation) {
        norm.gate = context_address(context, op_activation_kept(fusion.activation));
        norm.gated_gradient = context_address(context, fusion.activation->outputs[0]);
    }
    norm.weight_gradient = context_address(context, fusion.main->outputs[OPERAND_WEIGHT]);
    norm.bias_gradient = context_address(context, fusion.main->outputs[OPERAND_BIAS]);
    return CUDA_CALL(context->error, launch_batchnorm_backward(context->queue, &norm));
}

static bool run(const Context *context, const Region *region)
{
    Fusion fusion = fusion_of_batchnorm(context->program, region->first);
    return (fusion.main->pass == PASS_FORWARD ? run_forward : run_backward)(context, region,
                                                                            fusion);
}

static int match(const Program *program, int first)
{
    return fusion_of_batchnorm(program, first).length;
}

static bool plan(const Context *context, Region *region)
{
    Extent extent = context_extent(context, node_operand(region_leader(region), OPERAND_SOURCE));
    size_t row_bytes = (size_t)extent.stride * sizeof(float);

    arena_take(&region->workspace_bytes, BATCHNORM_COEFFICIENT_ROWS * row_bytes);
    context_plan_column_sums(context, region, extent);
    region->reports->saved.fixed = BATCHNORM_SAVED_ROWS * row_bytes;
    region_report(region, region->count > 1 ? "own kernels, fused" : "own kernels");
    return true;
}

const Rule cuda_batchnorm = {.match = match, .plan = plan, .run = run};
