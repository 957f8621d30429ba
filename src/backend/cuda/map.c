/* Map, reduce and noise, with or without a batch. Each node is one launch. */
#include "cuda/map.h"
#include "backend/cuda/rule.h"
#include "base/element.h"
#include "ops/ops.h"
#include "ops/sweeps.h"

static int samples_of(const Context *context, const Value *value)
{
    return value_has_batch(value) ? context->program->key.batch : 1;
}

/* Without its address, which is not known while planning. */
static AnyTensor layout_of(const Context *context, const Value *value)
{
    if (!value) {
        return (AnyTensor){0};
    }
    AnyTensor tensor = {.extent = context_extent(context, value),
                        .narrow = context->queue.narrow && value->type.scalar == SCALAR_ACTIVATION};
    tensor.extent.rows = (int)(samples_of(context, value) * shape_rows(value->shape));
    return tensor;
}

static AnyTensor tensor_of(const Context *context, const Value *value)
{
    AnyTensor tensor = layout_of(context, value);
    tensor.data = context_address(context, value);
    return tensor;
}

static SweepWork work_of(const Context *context, const Region *region,
                         AnyTensor (*describe)(const Context *, const Value *))
{
    NodeSweep sweep = op_sweep(region->nodes, context->program->key.batch);
    SweepWork work = {.sweep = sweep.sweep};
    for (int i = 0; i < SWEEP_TENSORS; i++) {
        work.tensors[i] = describe(context, sweep.values[i]);
    }
    return work;
}

static int match_sweep(const Program *program, int first)
{
    return op_is_sweep(&program->graph->nodes[first]);
}

static bool plan_sweep(const Context *context, Region *region)
{
    SweepWork work = work_of(context, region, layout_of);
    region->workspace_bytes = sweep_scratch_bytes(&work, context->queue.narrow);
    return true;
}

/* Masks are made with numbers such as -1e9. As infinities, they would make NaN of a product
 * with zero or of a difference. Any other overflow is left to show. */
static bool has_huge_constant(const SweepWork *work)
{
    bool found = false;
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        found |= !work->tensors[i].data && fabsf(work->sweep.constants[i]) > FP16_LARGEST;
    }
    return found;
}

static bool run_sweep(const Context *context, const Region *region)
{
    SweepWork work = work_of(context, region, tensor_of);
    work.scratch = context_column_scratch(context, region);
    work.saturates = context->queue.half && work.tensors[SWEEP_TARGET].narrow &&
                     region->nodes->pass == PASS_FORWARD && has_huge_constant(&work);
    return CUDA_CALL(context->error, launch_sweep(context->queue, &work));
}

static bool run_folding(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    Folding folding = {
        .reduction = node->attributes.reduction,
        .fold = node->attributes.fold,
        .forward = forward,
        .input = tensor_of(context, node->inputs[forward ? 0 : 1]),
        .gradient = tensor_of(context, forward ? NULL : node->inputs[0]),
        .result = tensor_of(context, node->outputs[0]),
    };
    folding.fold.outer *= samples_of(context, node->outputs[0]);
    return CUDA_CALL(context->error, launch_folding(context->queue, &folding));
}

static bool run_noise(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    Noise noise = {context->step_state, node->attributes.stream, node->attributes.distribution,
                   tensor_of(context, node->outputs[0]), (int)value_sample_size(node->outputs[0])};
    return CUDA_CALL(context->error, launch_noise(context->queue, &noise));
}

const Rule cuda_sweep = {.match = match_sweep, .plan = plan_sweep, .run = run_sweep};
const Rule cuda_folding = {&op_reduce, .run = run_folding};
const Rule cuda_noise = {&op_noise, .run = run_noise};
