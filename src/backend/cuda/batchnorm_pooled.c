/* A batchnorm, perhaps a ReLU, and max pooling, with nothing stored between them. The norm saves
 * the inputs that give the maxima. */
#include "backend/cuda/batchnorm.h"

typedef struct {
    BatchnormPlan common;
    size_t gradient_offset; /* in the workspace, of the winners' gradient */
} PooledPlan;

static bool is_undone_as_one(const Program *program, BatchnormFusion forward)
{
    const Buffer *places = program_buffer(program, node_saved(forward.pool));
    if (places->reads == 0) {
        return true;
    }
    BatchnormFusion backward = fusion_of_pooled_batchnorm(program, places->last_node);
    return backward.length > 0 && node_saved(backward.norm.main) == node_saved(forward.norm.main);
}

/* Both passes run here or neither does. Where a ReLU makes a whole window 0, the place that is
 * saved is not the one that a plain pooling would choose. */
static int match(const Program *program, int first)
{
    BatchnormFusion fusion = fusion_of_pooled_batchnorm(program, first);
    if (fusion.length == 0) {
        return 0;
    }
    if (fusion.pool->pass == PASS_FORWARD) {
        return is_undone_as_one(program, fusion) ? fusion.length : 0;
    }
    const Node *pool = batchnorm_forward_plan(program, fusion.norm.main)->fusion.pool;
    return pool && node_saved(pool) == node_saved(fusion.pool) ? fusion.length : 0;
}

static double moved_bytes(const Program *program, const BatchnormPlan *plan)
{
    const Node *pool = plan->fusion.pool;
    double whole = batchnorm_tensor_bytes(program, node_operand(pool, 0));
    double pooled = batchnorm_tensor_bytes(program, node_result(pool, 0));
    double places = batchnorm_tensor_bytes(program, node_saved(pool));
    if (pool->pass == PASS_FORWARD) {
        return whole + places + 3 * pooled; /* the winners, written and read, and the result */
    }
    double summed = batchnorm_neighbours_bytes(program, plan) + 2 * pooled;
    return summed + (plan->values.result ? pooled + places + 2 * whole : 0);
}

static bool plan_pooled(const Context *context, Region *region)
{
    const Program *program = context->program;
    PooledPlan *plan = region->plan;
    BatchnormFusion fusion = fusion_of_pooled_batchnorm(program, region->first);
    batchnorm_plan(context, region, fusion);

    const Value *pooled = node_result(fusion.pool, 0);
    size_t bytes = program_value_size(program, pooled).per_sample;
    if (fusion.pool->pass == PASS_FORWARD) {
        size_t places = bytes / (size_t)program->storage.element_bytes;
        program_report(program, fusion.norm.main)->saved.per_sample = bytes;
        program_report(program, fusion.pool)->saved.per_sample = places * sizeof(uint16_t);
    } else {
        plan->gradient_offset =
            arena_take(&region->workspace_bytes, (size_t)program->key.batch * bytes);
    }
    context_plan_column_sums(context, region, context_extent(context, pooled));
    region_report(region, "own kernels, fused with pooling");
    region_report_engine(region, BATCHNORM_POOLED_ENGINE);
    region_report_bytes(region, moved_bytes(program, &plan->common));
    return true;
}

static bool run(const Context *context, const Region *region)
{
    const PooledPlan *plan = region->plan;
    const Node *pool = plan->common.fusion.pool;
    Batchnorm norm = batchnorm_of_region(context, region);
    if (pool->pass != PASS_FORWARD) {
        norm.neighbours.passed_gradient =
            context_workspace(context, region) + plan->gradient_offset;
    }
    PooledBatchnorm work = {
        .norm = norm,
        .pool = {.forward = pool->pass == PASS_FORWARD,
                 .input = node_operand(pool, 0)->shape,
                 .output = node_result(pool, 0)->shape,
                 .input_stride = norm.extent.stride,
                 .window = pool->attributes.window,
                 .source = norm.input,
                 .places = context_address(context, node_saved(pool))},
        .pooled = context_extent(context, node_result(pool, 0)),
        .winners = batchnorm_after_moments(&norm),
        .scratch = norm.scratch,
    };
    return CUDA_CALL(context->error, launch_pooled_batchnorm(context->queue, &work));
}

const Rule cuda_pooled_batchnorm = {
    .match = match, .plan = plan_pooled, .plan_bytes = sizeof(PooledPlan), .run = run};
