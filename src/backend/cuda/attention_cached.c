/* Attention in generation, which is always in fp32. The workspace holds the scores. */
#include "cuda/attention_cached.h"
#include "backend/cuda/rule.h"
#include "ops/attention.h"

static int match(const Program *program, int first)
{
    const Node *node = &program->graph->nodes[first];
    return node->op == &op_attention && node_operand(node, ATTENTION_CACHE);
}

static bool plan(const Context *context, Region *region)
{
    (void)context;
    const Attention *attention = &region->nodes->attributes.attention;
    region->workspace_bytes = (size_t)attention->queries * (size_t)attention->heads *
                              (size_t)attention_cache_rows(region->nodes) * sizeof(float);
    region->reports->workspace_bytes = region->workspace_bytes;
    return true;
}

static bool run(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    CachedAttention work = {
        .attention = node->attributes.attention,
        .state = context->step_state,
        .cache = context_operand(context, node, ATTENTION_CACHE),
        .cache_rows = attention_cache_rows(node),
        .scores = (float *)context_workspace(context, region),
        .output = context_address(context, node->outputs[0]),
        .output_stride = context_extent(context, node->outputs[0]).stride,
    };
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        work.parts[part] = context_operand(context, node, part);
        work.strides[part] = context_extent(context, node->inputs[part]).stride;
    }
    return CUDA_CALL(context->error, launch_cached_attention(context->queue, &work));
}

const Rule cuda_cached_attention = {.match = match, .plan = plan, .run = run};
