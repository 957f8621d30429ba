/* Group normalisation, with the addition and the activation around it. Its workspace is the
 * coefficients, then the partial sums. */
#include "backend/cuda/norm_neighbours.h"

static Extent sample_extent(const Context *context, const Node *node)
{
    const Value *source = node_operand(node, OPERAND_SOURCE);
    Extent extent = context_extent(context, source);
    extent.rows = (int)shape_rows(source->shape);
    return extent;
}

static bool plan(const Context *context, Region *region)
{
    RegionPlan *plan = region->plan;
    Extent sample = sample_extent(context, fusion_of_norm(context->program, region->first).main);
    int batch = context->program->key.batch;
    size_t row_bytes = (size_t)sample.stride * sizeof(float);

    arena_take(&region->workspace_bytes, (size_t)batch * GROUPNORM_COEFFICIENT_ROWS * row_bytes);
    plan->scratch_offset = arena_take(
        &region->workspace_bytes, groupnorm_partials_bytes(sample, batch, context->queue.narrow));
    region->reports->saved.per_sample = GROUPNORM_SAVED_ROWS * row_bytes;
    region_report(region, region->count > 1 ? "own kernels, fused" : "own kernels");
    return true;
}

static bool run(const Context *context, const Region *region)
{
    Fusion fusion = fusion_of_norm(context->program, region->first);
    NormValues values = fusion_norm_values(context->program, fusion);
    const Node *node = fusion.main;
    Groupnorm norm = {
        .batch = context->program->key.batch,
        .sample = sample_extent(context, node),
        .groups = node->attributes.norm.groups,
        .neighbours = norm_neighbours(context, values),
        .epsilon = node->attributes.epsilon,
        .input = context_operand(context, node, OPERAND_SOURCE),
        .weight = context_operand(context, node, OPERAND_WEIGHT),
        .bias = context_operand(context, node, OPERAND_BIAS),
        .result = context_address(context, values.result),
        .saved = context_address(context, node_saved(node)),
        .coefficients = (float *)context_workspace(context, region),
        .partials = context_column_scratch(context, region).partials,
    };
    if (node->pass == PASS_FORWARD) {
        return CUDA_CALL(context->error, launch_groupnorm_forward(context->queue, &norm));
    }
    norm.weight_gradient = context_address(context, node->outputs[OPERAND_WEIGHT]);
    norm.bias_gradient = context_address(context, node->outputs[OPERAND_BIAS]);
    return CUDA_CALL(context->error, launch_groupnorm_backward(context->queue, &norm));
}

static int match(const Program *program, int first)
{
    Fusion fusion = fusion_of_norm(program, first);
    return fusion.main && fusion.main->op == &op_groupnorm ? fusion.length : 0;
}

const Rule cuda_groupnorm = {.match = match, .plan = plan, .run = run};
