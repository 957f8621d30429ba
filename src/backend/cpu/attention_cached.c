/* Attention in generation: a region that adds to the cache, and whose threads then take a share of
 * the heads each. The workspace is their scratch. */
#include "backend/cpu/rule.h"
#include "cpu/attention.h"
#include "cpu/matvec.h"
#include "cpu/softmax.h"
#include "ops/attention.h"

#include <string.h>

static int match(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    return node->op == &op_attention && node_operand(node, ATTENTION_CACHE);
}

static bool has_one_query(const Node *node)
{
    return node->attributes.attention.queries == 1;
}

/* One query needs room for itself, its scores and their softmax. */
static size_t scratch_floats(const CpuKernels *kernels, const Region *region)
{
    const Node *node = region->nodes;
    const Attention *attention = &node->attributes.attention;
    int64_t alone = attention->key_width + 2 * (int64_t)attention_cache_rows(node);
    return has_one_query(node) ? (size_t)round_up(alone, PARAMETER_ALIGNMENT)
                               : kernels->attention->scratch_floats(attention);
}

static bool plan(const Planning *planning, Region *region)
{
    /* Its work is the cache's, of which the node's count of operations knows nothing. */
    ((Plan *)region->plan)->threads = planning->program->threads;
    size_t threads = (size_t)planning->program->threads;
    region->workspace_bytes = threads * scratch_floats(planning->kernels, region) * sizeof(float);
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_FORMAT(region->reports->algorithm, "%s, from the cache",
                has_one_query(region->nodes) ? "one query" : "blocks");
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

/* Blocks have a query in each lane, so one query would leave the other lanes idle. */
static void attend_alone(const CpuKernels *kernels, const AttentionHead *head)
{
    const Attention *attention = head->attention;
    HeadRows keys = head->parts[ATTENTION_KEY];
    HeadRows values = head->parts[ATTENTION_VALUE];
    float *query = head->scratch;
    float *scores = query + attention->key_width;
    float *shares = scores + attention->keys;
    for (int i = 0; i < attention->key_width; i++) {
        query[i] = attention->scale * head->parts[ATTENTION_QUERY].first[i];
    }
    kernels->matvec->multiply(&(Matvec){.inputs = attention->key_width,
                                        .source = query,
                                        .weights = keys.first,
                                        .row = keys.stride,
                                        .result = scores},
                              (Range){0, attention->keys});
    kernels->softmax->forward(
        &(SoftmaxRows){.rows = 1, .width = attention->keys, .source = scores, .result = shares});
    kernels->gemm->multiply(&(Gemm){.rows = 1,
                                    .columns = attention->value_width,
                                    .segments = 1,
                                    .depth = attention->keys,
                                    .a = shares,
                                    .a_step = 1,
                                    .b = values.first,
                                    .b_panel = kernels->gemm->panel_columns,
                                    .b_step = values.stride,
                                    .c = head->output.first});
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
    if (has_one_query(node)) {
        attend_alone(step->kernels, &head);
    } else {
        step->kernels->attention->forward(&head, (Range){earlier, whole.queries});
    }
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
