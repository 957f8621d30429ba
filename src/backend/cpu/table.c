#include "backend/cpu/table.h"

#include "backend/cpu/chain.h"
#include "backend/cpu/team.h"
#include "base/clock.h"

/* Each is defined beside the code that runs it. They are tried in this order. */
#define EACH_RULE(DO)                                                                              \
    DO(cpu_output)                                                                                 \
    DO(cpu_batchnorm)                                                                              \
    DO(cpu_matvec)                                                                                 \
    DO(cpu_tiled_rows)                                                                             \
    DO(cpu_tiled_product)                                                                          \
    DO(cpu_batch_product)                                                                          \
    DO(cpu_panel_product)                                                                          \
    DO(cpu_onednn_product)                                                                         \
    DO(cpu_cached_attention)                                                                       \
    DO(cpu_attention_by_head)                                                                      \
    DO(cpu_attention)                                                                              \
    DO(cpu_large_matmul)                                                                           \
    DO(cpu_matmul)                                                                                 \
    DO(cpu_groupnorm)                                                                              \
    DO(cpu_softmax)                                                                                \
    DO(cpu_resample)                                                                               \
    DO(cpu_adaptive_maxpool)                                                                       \
    DO(cpu_layernorm)                                                                              \
    DO(cpu_recurrent)                                                                              \
    DO(cpu_embedding_gradient)                                                                     \
    DO(cpu_embedding)                                                                              \
    DO(cpu_positions_gradient)                                                                     \
    DO(cpu_positions)                                                                              \
    DO(cpu_rotary)                                                                                 \
    DO(cpu_swiglu)                                                                                 \
    DO(cpu_sum_of_gradients)                                                                       \
    DO(cpu_add)                                                                                    \
    DO(cpu_concat)                                                                                 \
    DO(cpu_activation)                                                                             \
    DO(cpu_map_by_sample)                                                                          \
    DO(cpu_map_once)                                                                               \
    DO(cpu_dropout)                                                                                \
    DO(cpu_maxpool)                                                                                \
    DO(cpu_avgpool)                                                                                \
    DO(cpu_gather)                                                                                 \
    DO(cpu_loss)                                                                                   \
    DO(cpu_all_reduce)                                                                             \
    DO(cpu_await_ranks)                                                                            \
    DO(cpu_accumulate)                                                                             \
    DO(cpu_update)

#define DECLARE_RULE(name) extern const Rule name;
EACH_RULE(DECLARE_RULE)
#define ADDRESS_OF_RULE(name) &(name),
static const Rule *const rules[] = {EACH_RULE(ADDRESS_OF_RULE)};

static Match match_at(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    for (int i = 0; i < COUNT_OF(rules); i++) {
        int length = rules[i]->match ? rules[i]->match(planning, first) : node->op == rules[i]->op;
        if (length > 0) {
            return (Match){rules[i], length};
        }
    }
    return (Match){0};
}

static bool match_all(const Planning *planning, Match *matches)
{
    const Graph *graph = planning->program->graph;
    for (int first = 0; first < graph->node_count; first += matches[first].length) {
        matches[first] = match_at(planning, first);
        if (!matches[first].rule) {
            return error_failed(planning->error, "the CPU cannot run layer '%s'",
                                node_name(planning->program, &graph->nodes[first]));
        }
    }
    return true;
}

/* A match that is a region, or else a chain of all the stages from there on that cut samples alike.
 */
static Match next_region(const Planning *planning, int first)
{
    const Match *matches = planning->matches;
    int end = first;
    while (end < planning->program->graph->node_count && matches[end].rule->stage &&
           chain_cuts(planning, end) == chain_cuts(planning, first)) {
        end += matches[end].length;
        if (planning->program->key.unchained) {
            break;
        }
    }
    return end > first ? (Match){&cpu_chain, end - first} : matches[first];
}

static bool plan_region(const Planning *planning, Program *program)
{
    Match match = next_region(planning, program_grouped_nodes(program));
    Region *region = program_add_region(program, match.length);
    Plan *plan = memory_new(1, (size_t)larger(sizeof(Plan), (int64_t)match.rule->plan_bytes));
    *plan = (Plan){match.rule, team_for_region(program, region)};
    region->plan = plan;
    return !match.rule->plan || match.rule->plan(planning, region);
}

bool table_prepare(const CpuKernels *kernels, Program *program, const Choice *forced, Error *error)
{
    const Graph *graph = program->graph;
    program->threads = team_for_program(program);
    program->plan = memory_new((size_t)graph->value_count, sizeof(size_t));
    Choice *choices = memory_new((size_t)graph->node_count, sizeof *choices);
    Match *matches = memory_new((size_t)graph->node_count, sizeof *matches);
    for (int i = 0; i < graph->node_count; i++) {
        if (node_is_product(&graph->nodes[i])) {
            choices[i] = forced ? *forced : choice_for(kernels, program, &graph->nodes[i]);
        }
    }

    Planning planning = {kernels, program, choices, matches, program->plan, error};
    bool prepared = match_all(&planning, matches);
    while (prepared && program_grouped_nodes(program) < graph->node_count) {
        prepared = plan_region(&planning, program);
    }
    free(choices);
    free(matches);
    return prepared;
}

void table_release(Program *program)
{
    for (int i = 0; i < program->region_count; i++) {
        Plan *plan = program->regions[i].plan;
        if (plan->rule->release) {
            plan->rule->release(plan);
        }
        free(plan);
    }
    free(program->plan);
    program->plan = NULL;
}

/* A chain has left each node's share of its time in the reports; elsewhere the first has it all. */
static void record_time(const Region *region, double seconds)
{
    double total = 0;
    for (int i = 0; i < region->count; i++) {
        total += region->reports[i].milliseconds;
    }
    for (int i = 0; i < region->count; i++) {
        double share = total > 0 ? region->reports[i].milliseconds / total : i == 0;
        region->reports[i].milliseconds = (float)(share * seconds * 1000);
    }
}

bool table_run(Step *step)
{
    const Program *program = step->program;
    for (int i = 0; step->profile && i < program->graph->node_count; i++) {
        program->reports[i].milliseconds = 0;
    }

    for (int i = 0; i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        if (step->only && region != step->only) {
            continue;
        }
        double started = step->profile ? clock_now() : 0;
        if (!((const Plan *)region->plan)->rule->run(step, region)) {
            return false;
        }
        if (step->profile) {
            record_time(region, clock_now() - started);
        }
        if (step->ranks) {
            ranks_advance_sums(step->ranks);
        }
    }
    return true;
}
