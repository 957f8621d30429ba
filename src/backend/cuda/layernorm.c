/* Layer normalisation: one kernel for each pass. */
#include "backend/cuda/rule.h"
#include "cuda/norms.h"

static bool plan(const Context *context, Region *region)
{
    const Value *source = region->nodes->inputs[0];
    region->reports->saved.per_sample = (size_t)shape_rows(source->shape) * sizeof(RowMoments);
    if (region->nodes->pass == PASS_WEIGHTS) {
        context_plan_column_sums(context, region, context_extent(context, source));
    }
    return true;
}

static bool run(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    Layernorm norm = {
        .extent = context_extent(context, node->inputs[0]),
        .epsilon = node->attributes.epsilon,
        .root_mean_square = node->attributes.norm.root_mean_square,
        .input = context_operand(context, node, OPERAND_SOURCE),
        .weight = context_operand(context, node, OPERAND_WEIGHT),
        .bias = context_operand(context, node, OPERAND_BIAS),
        .gradient = context_address(context, node->inputs[0]),
        .moments = context_address(context, node_saved(node)),
        .result = context_address(context, node->outputs[0]),
    };
    if (node->pass == PASS_WEIGHTS) {
        norm.weight_gradient = context_address(context, node->outputs[OPERAND_WEIGHT]);
        norm.bias_gradient = context_address(context, node->outputs[OPERAND_BIAS]);
        norm.scratch = context_column_scratch(context, region);
    }
    return CUDA_CALL(context->error, launch_layernorm(context->queue, node->pass, &norm));
}

const Rule cuda_layernorm = {&op_layernorm, .plan = plan, .run = run};
