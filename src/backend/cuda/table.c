#include "backend/cuda/table.h"

#include "backend/cuda/fork.h"
#include "backend/cuda/rule.h"

/* Each is defined beside the code that runs it. They are tried in this order. */
#define EACH_RULE(DO)                                                                              \
    DO(cuda_output)                                                                                \
    DO(cuda_perceptron)                                                                            \
    DO(cuda_pooled_batchnorm)                                                                      \
    DO(cuda_batchnorm_on_chip)                                                                     \
    DO(cuda_batchnorm)                                                                             \
    DO(cuda_tail)                                                                                  \
    DO(cuda_epilogue)                                                                              \
    DO(cuda_product)                                                                               \
    DO(cuda_groupnorm)                                                                             \
    DO(cuda_softmax)                                                                               \
    DO(cuda_resample)                                                                              \
    DO(cuda_adaptive_maxpool)                                                                      \
    DO(cuda_layernorm)                                                                             \
    DO(cuda_recurrent)                                                                             \
    DO(cuda_cached_attention)                                                                      \
    DO(cuda_attention)                                                                             \
    DO(cuda_matmul)                                                                                \
    DO(cuda_embedding)                                                                             \
    DO(cuda_positions)                                                                             \
    DO(cuda_rotary)                                                                                \
    DO(cuda_swiglu)                                                                                \
    DO(cuda_add)                                                                                   \
    DO(cuda_concat)                                                                                \
    DO(cuda_activation)                                                                            \
    DO(cuda_sweep)                                                                                 \
    DO(cuda_folding)                                                                               \
    DO(cuda_noise)                                                                                 \
    DO(cuda_dropout)                                                                               \
    DO(cuda_maxpool)                                                                               \
    DO(cuda_avgpool)                                                                               \
    DO(cuda_gather)                                                                                \
    DO(cuda_loss)                                                                                  \
    DO(cuda_all_reduce)                                                                            \
    DO(cuda_await_ranks)                                                                           \
    DO(cuda_accumulate)                                                                            \
    DO(cuda_update)

#define DECLARE_RULE(name) extern const Rule name;
EACH_RULE(DECLARE_RULE)
#define ADDRESS_OF_RULE(name) &(name),
static const Rule *const rules[] = {EACH_RULE(ADDRESS_OF_RULE)};

static bool plan_region(const Context *context, Region *region, const Rule *rule)
{
    RegionPlan *plan = memory_new(1, (size_t)larger(sizeof *plan, (int64_t)rule->plan_bytes));
    plan->rule = rule;
    region->plan = plan;
    region_report(region, "own kernel");
    if (!rule->plan || rule->plan(context, region)) {
        return true;
    }
    Error *error = context->error;
    if (error->kind == ERROR_FAILED || error->kind == ERROR_INPUT) {
        error_add_context(error, "layer %s", node_name(context->program, region_leader(region)));
    }
    return false;
}

static int matched_nodes(const Context *context, const Rule *rule, int first)
{
    const Program *program = context->program;
    return rule->claim   ? rule->claim(context, first)
           : rule->match ? rule->match(program, first)
                         : program->graph->nodes[first].op == rule->op;
}

static bool plan_next_region(const Context *context, Program *program)
{
    int first = program_grouped_nodes(program);
    const Node *node = &program->graph->nodes[first];
    for (int i = 0; i < COUNT_OF(rules); i++) {
        int length = matched_nodes(context, rules[i], first);
        if (length > 0) {
            return plan_region(context, program_add_region(program, length), rules[i]);
        }
    }
    return error_failed(context->error, "a GPU cannot run layer '%s'", node_name(program, node));
}

bool table_prepare(const Context *context, Program *program)
{
    ProgramPlan *plan = NEW(ProgramPlan);
    plan->copy_bytes = program->lasting_bytes;
    program->plan = plan;

    bool going = gpu_select(context->gpu, context->error);
    while (going && program_grouped_nodes(program) < program->graph->node_count) {
        going = plan_next_region(context, program);
    }
    fork_plan(program);
    program->lasting_bytes = plan->copy_bytes;
    return going;
}

bool table_nominate(const Context *context, const Node *node, Nominee *nominee)
{
    const Program *program = context->program;
    const Region *region = program_region_of(program, program_index(program, node));
    const Rule *rule = ((const RegionPlan *)region->plan)->rule;
    *nominee = (Nominee){0};
    return !rule->nominate || node != region_leader(region) ||
           rule->nominate(context, region, nominee);
}

static void release_region(const Context *context, Region *region)
{
    RegionPlan *plan = region->plan;
    if (plan->rule->release) {
        plan->rule->release(context, plan);
    }
    if (plan->finished) {
        cudaEventDestroy(plan->finished);
    }
    free(plan->packings.transfers);
    free(plan->unpackings.transfers);
    free(plan);
    region->plan = NULL;
}

void table_release(const Context *context, Program *program)
{
    ProgramPlan *plan = program->plan;
    if (!plan) {
        return;
    }
    for (int i = 0; i < program->region_count; i++) {
        release_region(context, &program->regions[i]);
    }
    free(plan->packings);
    free(plan->unpackings);
    free(plan);
    program->plan = NULL;
}

bool table_bind(const Context *context)
{
    for (int i = 0; i < context->program->region_count; i++) {
        const Region *region = &context->program->regions[i];
        RegionPlan *plan = region->plan;
        if ((!plan->finished && !CUDA_CALL(context->error, cudaEventCreate(&plan->finished))) ||
            (plan->rule->bind && !plan->rule->bind(context, region))) {
            return false;
        }
    }
    return true;
}
