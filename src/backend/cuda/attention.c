/* Attention's rule. cuDNN's fused engines read the heads where they lie and never store scores.
 * A node that they do not suit, or for which they are barred, takes the batched products. */
#include "ops/attention.h"
#include "backend/cuda/attention_batched.h"

#define FUSED_ENGINE "attention-fused"
#define BATCHED_ENGINE "attention-batched"

enum {
    FIRST_ARCHITECTURE = 80,
    FIRST_CUDNN = 91002,
    /* Before this version, lengths that are no such multiple need a padding mask. */
    CUDNN_FOR_ANY_LENGTH = 91600,
    LENGTH_MULTIPLE = 128,
    WIDEST_HEAD = 128,
};

typedef struct {
    BatchedPlan batched;
    FusedAttention *fused;
    const Candidate *engine; /* NULL for the batched products */
    Descriptor operands;
    size_t offsets[FUSED_TENSOR_COUNT]; /* of those that lie in the workspace, after cuDNN's own */
} AttentionPlan;

/* ---- Planning ---- */

/* The fused backward pass adds up the queries' gradient in no fixed order, though none of its notes
 * says so. Its dropout would have another mask than ours. */
static bool suits_fusion(const Context *context, const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    const Device *device = context->gpu->device;
    ProgramKey key = context->program->key;
    int lanes = context->program->storage.channel_multiple;
    bool suits = precision_is_narrow(key.precision) && device->architecture >= FIRST_ARCHITECTURE &&
                 device->cudnn_version >= FIRST_CUDNN && attention_rate(node) == 0 &&
                 !node_operand(node, ATTENTION_MASK) &&
                 !(key.mode == MODE_DETERMINISTIC && key.purpose == PURPOSE_TRAIN);
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        int rows = attention_rows(attention, part);
        int width = attention_width(attention, part);
        suits = suits && attention->offsets[part] % lanes == 0 && width % lanes == 0 &&
                width <= WIDEST_HEAD && rows > 1 &&
                (rows % LENGTH_MULTIPLE == 0 || device->cudnn_version >= CUDNN_FOR_ANY_LENGTH);
    }
    return suits;
}

static FusedProblem problem_of(const Context *context, const Node *node)
{
    ProgramKey key = context->program->key;
    FusedProblem problem = {node->attributes.attention, key.batch, key.precision,
                            .trains = key.purpose == PURPOSE_TRAIN};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        problem.strides[part] = context_extent(context, node_operand(node, part)).stride;
    }
    return problem;
}

static size_t bytes_of(const Context *context, const Value *value)
{
    return (size_t)context->program->key.batch *
           program_value_size(context->program, value).per_sample;
}

/* cuDNN gives all three gradients, so those that are not wanted go to the workspace. */
static void plan_fused(const Context *context, Region *region)
{
    AttentionPlan *plan = region->plan;
    const Node *node = region->nodes;
    const Attention *attention = &node->attributes.attention;
    NodeReport *report = region->reports;
    size_t *workspace = &region->workspace_bytes;
    report->saved.per_sample =
        (size_t)attention_planes(attention, 1) * (size_t)attention->queries * sizeof(float);
    arena_take(workspace, plan->engine->report.workspace_bytes);
    if (node->pass != PASS_FORWARD) {
        size_t each_query = (size_t)context->program->key.batch * report->saved.per_sample;
        plan->offsets[FUSED_MEAN_SLOPES] = arena_take(workspace, each_query);
        plan->offsets[FUSED_QUERY_SUMS] =
            arena_take(workspace, each_query * (size_t)attention->key_width);
        for (int part = 0; part < ATTENTION_PARTS; part++) {
            if (!op_attention_gradient(node, part)) {
                plan->offsets[FUSED_QUERY_GRADIENT + part] =
                    arena_take(workspace, bytes_of(context, node_operand(node, part)));
            }
        }
    }
    TEXT_FORMAT(report->algorithm, "%.40s, fused", plan->engine->report.algorithm);
    report->nondeterministic = node->pass != PASS_FORWARD;
}

/* Both passes have one problem, and so come to the same choice. */
static bool plan_attention(const Context *context, Region *region)
{
    const Program *program = context->program;
    AttentionPlan *plan = region->plan;
    const Node *node = region->nodes;
    NodeReport *report = region->reports;
    Phrase name = node_problem(program, node);
    bool suits = suits_fusion(context, node);
    if (suits && rulings_hold(program->barred, name.text, FUSED_ENGINE)) {
        TEXT_COPY(report->passed_over, FUSED_ENGINE);
    } else if (suits) {
        FusedProblem problem = problem_of(context, node);
        plan->fused = fused_attention_acquire(context->attentions, context->gpu, &problem);
        plan->engine = fused_attention_plan(plan->fused, node->pass);
    }

    if (plan->engine) {
        plan_fused(context, region);
    } else if (rulings_hold(program->barred, name.text, BATCHED_ENGINE)) {
        return error_input(context->error, "every engine for %s is " LEFT_OUT_AS_FAULTY, name.text);
    } else {
        batched_attention_plan(context, region);
    }
    TEXT_COPY(report->engine, plan->engine ? FUSED_ENGINE : BATCHED_ENGINE);
    report->workspace_bytes = region->workspace_bytes;
    report->tensor_cores = program->key.precision != PRECISION_FP32;
    return true;
}

/* ---- Running ---- */

static void *part_address(const Context *context, const Node *node, const Value *value, int part)
{
    size_t channel = (size_t)node->attributes.attention.offsets[part];
    return (char *)context_address(context, value) +
           channel * (size_t)context->program->storage.element_bytes;
}

static void find_gradients(const Context *context, const Region *region, void **addresses)
{
    const AttentionPlan *plan = region->plan;
    const Node *node = region->nodes;
    for (int id = FUSED_QUERY_GRADIENT; id < FUSED_TENSOR_COUNT; id++) {
        addresses[id] = context_workspace(context, region) + plan->offsets[id];
    }
    addresses[FUSED_OUTPUT_GRADIENT] = context_address(context, node->inputs[0]);
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        const Value *gradient = op_attention_gradient(node, part);
        if (gradient) {
            addresses[FUSED_QUERY_GRADIENT + part] = part_address(context, node, gradient, part);
        }
    }
}

static bool bind(const Context *context, const Region *region)
{
    AttentionPlan *plan = region->plan;
    const Node *node = region->nodes;
    if (!plan->engine) {
        return true;
    }
    void *addresses[FUSED_TENSOR_COUNT] = {[FUSED_OUTPUT] =
                                               context_address(context, node_result(node, 0))};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        addresses[FUSED_QUERY + part] = part_address(context, node, node_operand(node, part), part);
    }
    if (context->program->key.purpose == PURPOSE_TRAIN) {
        addresses[FUSED_STATISTICS] = context_address(context, node_saved(node));
    }
    if (node->pass != PASS_FORWARD) {
        find_gradients(context, region, addresses);
    }
    engines_unbind(plan->operands);
    plan->operands = fused_attention_bind(plan->fused, node->pass, addresses,
                                          context_workspace(context, region), context->error);
    return plan->operands != NULL;
}

static bool clear_gaps(const Context *context, const Node *node)
{
    bool going = true;
    for (int i = 0; going && node->pass != PASS_FORWARD && i < ATTENTION_PARTS; i++) {
        going =
            !op_attention_leaves_gaps(node, i) ||
            CUDA_CALL(context->error,
                      cudaMemsetAsync(context_address(context, node->outputs[i]), 0,
                                      bytes_of(context, node->outputs[i]), context->queue.stream));
    }
    return going;
}

static bool run(const Context *context, const Region *region)
{
    const AttentionPlan *plan = region->plan;
    if (!plan->engine) {
        return batched_attention_run(context, region);
    }
    return clear_gaps(context, region->nodes) &&
           CUDNN_CALL(context->error,
                      cudnnBackendExecute(context->gpu->cudnn, plan->engine->plan, plan->operands));
}

static void release(const Context *context, void *region_plan)
{
    AttentionPlan *plan = region_plan;
    engines_unbind(plan->operands);
    fused_attention_release(context->attentions, plan->fused);
}

const Rule cuda_attention = {
    &op_attention, .plan = plan_attention, .plan_bytes = sizeof(AttentionPlan),
    .run = run,    .bind = bind,           .release = release};
