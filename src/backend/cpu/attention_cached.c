/* Attention in generation: a region that adds to the cache, and whose threads then take a share of
 * the heads each. The workspace is their scratch. */
#include "backend/cpu/rule.h"
#include "cpu/attention.h"
#include "ops/attention.h"

#include <string.h>

static int match(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    return node->op == &op_attention && node_operand(node, ATTENTION_CACHE);
}

static size_t scratch_floats(const CpuKernels *kernels, const Region *region)
{
    return kernels->attention->scratch_floats(&region->nodes->attributes.attention);
}

static bool plan(const Planning *planning, Region *region)
{
    size_t threads = (size_t)((const Plan *)region->plan)->threads;
    region->workspace_bytes = threads * scratch_floats(planning->kernels, region) * sizeof(float);
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_COPY(region->reports->algorithm, "blocks, from the cache");
    return true;
}

static HeadRows given_rows(const Step *step, const Node *node, int part, int head)
{
    int64_t stride = node->inputs[part]->shape.channels;
    int64_t start =
        attention_start(&node->attributes.attention, part, (Plane){.head = head}, stride);
    return (HeadRows){step_operand(step, node, part) + start, stride};
}

static HeadRows cached_rows(const Step *step, const Node *node, int part, int head)
{
    const Attention *attention = &node->attributes.attention;
    int64_t start = attention_cache_start(attention, part, head / attention_sharers(attention),
                                          attention_cache_rows(node));
    return (HeadRows){step_operand(step, node, ATTENTION_CACHE) + start,
                      attention_cache_width(attention)};
}

static void append(const Step *step, const Node *node, int part)
{
    const Attention *attention = &node->attributes.attention;
    for (int head = 0; head < attention->heads; head += attention_sharers(attention)) {
        HeadRows from = given_rows(step, node, part, head);
        HeadRows to = cached_rows(step, node, part, head);
        for (int64_t token = 0; token < attention->keys; token++) {
            memcpy(to.first + (step->inputs->cached_tokens + token) * to.stride,
                   from.first + token * from.stride,
                   (size_t)attention_width(attention, part) * sizeof(float));
        }
    }
}

static void attend(const Step *step, const Node *node, int index, float *scratch)
{
    int earlier = step->inputs->cached_tokens;
    Attention whole = node->attributes.attention;
    whole.queries = whole.keys = earlier + whole.queries;
    AttentionHead head = {
        .attention = &whole,
        .parts = {given_rows(step, node, ATTENTION_QUERY, index),
                  cached_rows(step, node, ATTENTION_KEY, index),
                  cached_rows(step, node, ATTENTION_VALUE, index)},
        .output = {step_address(step, node->outputs[0]) + (int64_t)index * whole.value_width,
                   node->outputs[0]->shape.channels},
        .scratch = scratch,
        .earlier_queries = earlier,
    };
    step->kernels->attention->forward(&head, (Range){earlier, whole.queries});
}

static bool run(Step *step, const Region *region)
{
    const Node *node = region->nodes;
    append(step, node, ATTENTION_KEY);
    append(step, node, ATTENTION_VALUE);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        float *scratch = (float *)step_workspace(step, region, 0) +
                         (size_t)share.index * scratch_floats(step->kernels, region);
        Range heads = share_of(share, node->attributes.attention.heads, 1);
        for (int64_t head = heads.begin; head < heads.end; head++) {
            attend(step, node, (int)head, scratch);
        }
    }
    return true;
}

const Rule cpu_cached_attention = {.match = match, .plan = plan, .run = run};
