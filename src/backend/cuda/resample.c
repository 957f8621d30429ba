/* Resampling, whose tables of taps are copied to the device once, and adaptive max pooling. */
#include "cuda/resample.h"
#include "backend/cuda/rule.h"

typedef struct {
    RegionPlan plan;
    char *tables; /* on the device */
    TapTable down;
    TapTable across;
} ResamplePlan;

static bool bind_tables(const Context *context, const Region *region)
{
    ResamplePlan *plan = region->plan;
    AxisMap down = op_resample_down(region->nodes);
    AxisMap across = op_resample_across(region->nodes);
    size_t bytes = tap_table_bytes(&down);
    size_t across_offset = bytes;
    bytes += tap_table_bytes(&across);
    if (!plan->tables) {
        plan->tables = gpu_allocate(bytes, "a table of positions to resample", context->error);
    }
    if (!plan->tables) {
        return false;
    }
    plan->down = tap_table_at(&down, plan->tables);
    plan->across = tap_table_at(&across, plan->tables + across_offset);

    char *tables = memory_new(bytes, 1);
    bool transposed = region->nodes->pass != PASS_FORWARD;
    tap_table_write(&down, transposed, tables);
    tap_table_write(&across, transposed, tables + across_offset);
    bool copied =
        gpu_copy(context->gpu, plan->tables, tables, bytes, cudaMemcpyHostToDevice, context->error);
    free(tables);
    return copied;
}

static void release_tables(const Context *context, void *plan)
{
    (void)context;
    cudaFree(((ResamplePlan *)plan)->tables);
}

static bool run_resample(const Context *context, const Region *region)
{
    const ResamplePlan *plan = region->plan;
    const Node *node = region->nodes;
    ResampledImages images = {
        .batch = context->program->key.batch,
        .from = node->inputs[0]->shape,
        .to = node->outputs[0]->shape,
        .stride = context_extent(context, node->inputs[0]).stride,
        .down = plan->down,
        .across = plan->across,
        .fill = node->pass == PASS_FORWARD ? node->attributes.resampling.fill : 0,
        .source = context_address(context, node->inputs[0]),
        .result = context_address(context, node->outputs[0]),
    };
    return CUDA_CALL(context->error, launch_resample(context->queue, &images));
}

static bool plan_maxima(const Context *context, Region *region)
{
    const Value *output = node_result(region->nodes, 0);
    int64_t places = shape_rows(output->shape) * context_extent(context, output).stride;
    region->reports->saved.per_sample = (size_t)places * sizeof(int32_t);
    return true;
}

static bool run_maxima(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    AdaptiveMaxima pool = {
        .batch = context->program->key.batch,
        .input = node_operand(node, 0)->shape,
        .output = node_result(node, 0)->shape,
        .stride = context_extent(context, node->inputs[0]).stride,
        .source = context_address(context, node->inputs[0]),
        .result = context_address(context, node->outputs[0]),
        .places = context_address(context, node_saved(node)),
    };
    return CUDA_CALL(context->error, launch_adaptive_maxpool(context->queue, node->pass, &pool));
}

const Rule cuda_resample = {&op_resample, .plan_bytes = sizeof(ResamplePlan), .run = run_resample,
                            .bind = bind_tables, .release = release_tables};
const Rule cuda_adaptive_maxpool = {&op_adaptive_maxpool, .plan = plan_maxima, .run = run_maxima};
