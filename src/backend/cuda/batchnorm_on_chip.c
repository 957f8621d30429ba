/* A batchnorm, or two whose outputs are added, that stays in the card's shared memory between its
 * sums and its results. Where this rule declines, the one in batchnorm.c reads the tensors twice.
 */
#include "cuda/batchnorm_on_chip.h"

#include "backend/cuda/batchnorm.h"
#include "backend/cuda/race.h"

#define IN_TWO_PASSES "batchnorm-two-passes"

typedef struct {
    BatchnormPlan common;
    ChipLayout layout;
    size_t partials_offsets[MAX_NORMS_ON_CHIP];
} OnChipPlan;

static int attribute(const Gpu *gpu, enum cudaDeviceAttr name)
{
    int value = 0;
    return cudaDeviceGetAttribute(&value, name, gpu->index) == cudaSuccess ? value : 0;
}

static Chip chip_of(const Gpu *gpu)
{
    bool cooperates = attribute(gpu, cudaDevAttrCooperativeLaunch);
    return (Chip){cooperates ? attribute(gpu, cudaDevAttrMultiProcessorCount) : 0,
                  attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin)};
}

static int norm_count(BatchnormFusion fusion)
{
    return fusion.partner ? 2 : 1;
}

/* It has no width if there is no such run, or if that does not fit. */
static ChipLayout layout_of(const Context *context, BatchnormFusion fusion)
{
    const Node *node = fusion.norm.main;
    if (!node) {
        return (ChipLayout){0};
    }
    Extent extent = context_extent(context, node_operand(node, OPERAND_SOURCE));
    return batchnorm_chip_layout(chip_of(context->gpu), extent, context->queue.narrow,
                                 node->pass == PASS_FORWARD, norm_count(fusion));
}

/* A kernel that needs every multiprocessor would wait for the sums over ranks, which hold some of
 * them during the backward pass. Recomputing runs forward nodes then too, as they ran at first. */
static bool meets_sums(ProgramKey key, const Node *node)
{
    return key.ranks > 0 && (node->pass != PASS_FORWARD || key.recomputes);
}

static bool is_wanted(const Context *context, BatchnormFusion fusion)
{
    if (layout_of(context, fusion).width == 0) {
        return false;
    }
    const Program *program = context->program;
    const Node *node = fusion.norm.main;
    const char *preferred = rulings_find(program->preferred, node_problem(program, node).text);
    return !meets_sums(program->key, node) && !text_equal(preferred, IN_TWO_PASSES);
}

static BatchnormFusion fusion_at(const Context *context, int first)
{
    BatchnormFusion pair = fusion_of_batchnorm_on_chip(context->program, first, true);
    if (is_wanted(context, pair)) {
        return pair;
    }
    BatchnormFusion single = fusion_of_batchnorm_on_chip(context->program, first, false);
    return is_wanted(context, single) ? single : (BatchnormFusion){0};
}

static int claim(const Context *context, int first)
{
    return fusion_at(context, first).length;
}

/* Each tensor once. */
static double moved_bytes(const Context *context, const Region *region)
{
    const Program *program = context->program;
    const OnChipPlan *plan = region->plan;
    BatchnormFusion fusion = plan->common.fusion;
    const Value *input = node_operand(fusion.norm.main, OPERAND_SOURCE);
    const Value *passed = plan->common.values.passed_gradient;
    double tensor = batchnorm_tensor_bytes(program, input);
    double neighbours = batchnorm_neighbours_bytes(program, &plan->common);
    if (fusion.norm.main->pass == PASS_FORWARD) {
        return 2 * tensor + neighbours; /* a partner's input is read in place of the addend */
    }
    bool passes_on = passed && !region_encloses(program, region, passed);
    return (2 * norm_count(fusion) + passes_on) * tensor + neighbours;
}

static bool plan_on_chip(const Context *context, Region *region)
{
    OnChipPlan *plan = region->plan;
    batchnorm_plan(context, region, fusion_at(context, region->first));
    BatchnormFusion fusion = plan->common.fusion;
    plan->common.region.fills_card = true;
    plan->layout = layout_of(context, fusion);
    Extent extent = context_extent(context, node_operand(fusion.norm.main, OPERAND_SOURCE));
    for (int i = 0; i < norm_count(fusion); i++) {
        plan->partials_offsets[i] = arena_take(&region->workspace_bytes,
                                               batchnorm_chip_partials_bytes(plan->layout, extent));
    }
    region_report(region, region->count > 1 ? "own kernel, on chip, fused" : "own kernel, on chip");
    region_report_engine(region, BATCHNORM_ON_CHIP_ENGINE);
    region_report_bytes(region, moved_bytes(context, region));
    return true;
}

static bool run(const Context *context, const Region *region)
{
    const OnChipPlan *plan = region->plan;
    BatchnormFusion fusion = plan->common.fusion;
    BatchnormsOnChip work = {.forward = region->nodes->pass == PASS_FORWARD,
                             .count = norm_count(fusion),
                             .norms = {batchnorm_of_region(context, region)},
                             .layout = plan->layout};
    if (fusion.partner) {
        work.norms[1] = batchnorm_of_node(context, fusion.partner);
    }
    for (int i = 0; i < work.count; i++) {
        work.norms[i].scratch.partials =
            (float *)(context_workspace(context, region) + plan->partials_offsets[i]);
    }
    return CUDA_CALL(context->error, launch_batchnorms_on_chip(context->queue, &work));
}

/* ---- Benchmark mode ---- */

typedef struct {
    const Context *context;
    const Region *region;
} Race;

static bool race_on_chip(const void *subject, Error *error)
{
    (void)error; /* it is the context's */
    const Race *race = subject;
    return run(race->context, race->region);
}

static bool race_in_two_passes(const void *subject, Error *error)
{
    const Race *race = subject;
    Batchnorm norm = batchnorm_of_region(race->context, race->region);
    return CUDA_CALL(error, launch_batchnorm_forward(race->context->queue, &norm));
}

/* The forward pass, on whatever the arena holds, speaks for both. A pair has no room for what would
 * pass between its norms, and gains the most. */
static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    const OnChipPlan *plan = region->plan;
    if (plan->common.fusion.partner || region->nodes->pass != PASS_FORWARD) {
        return true;
    }
    Race race = {context, region};
    return race_against(context, (Trial){race_on_chip, &race}, (Trial){race_in_two_passes, &race},
                        IN_TWO_PASSES, nominee);
}

const Rule cuda_batchnorm_on_chip = {.claim = claim,
                                     .plan = plan_on_chip,
                                     .plan_bytes = sizeof(OnChipPlan),
                                     .run = run,
                                     .nominate = nominate};
