/* Map, reduce and noise. A node whose result has a batch is a stage; any other is a region, which
 * runs once in a step. */
#include "cpu/map.h"
#include "backend/cpu/stage.h"
#include "ops/sweeps.h"

#include <string.h>

static bool is_ours(const Node *node)
{
    return node->op == &op_map || node->op == &op_reduce || node->op == &op_noise;
}

static void clear(float *values, Range range)
{
    memset(values + range.begin, 0, (size_t)(range.end - range.begin) * sizeof(float));
}

static void fill_with_noise(const Step *step, const Node *node, Range elements, float *result)
{
    const Attributes *attributes = &node->attributes;
    for (int64_t i = elements.begin; i < elements.end; i++) {
        *result++ = noise_at(step->inputs, attributes->stream, attributes->distribution,
                             value_sample_size(node->outputs[0]), (uint32_t)i);
    }
}

/* The addresses are those of the node's first two inputs and its output. */
static void run_folding(const Step *step, const Node *node, int samples, float *const addresses[3])
{
    bool forward = node->pass == PASS_FORWARD;
    Folding folding = {
        .reduction = node->attributes.reduction,
        .fold = node->attributes.fold,
        .forward = forward,
        .input = addresses[forward ? 0 : 1],
        .gradient = forward ? NULL : addresses[0],
        .result = addresses[2],
    };
    folding.fold.outer *= samples;
    step->kernels->fold->fold(&folding);
}

/* ---- With a batch ---- */

static int match_by_sample(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    return is_ours(node) && value_has_batch(node_result(node, 0));
}

/* The gradient of an operand without a batch is summed by each thread over its tiles. */
static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    const Value *target = node_first_output(stage->node);
    return (ProductNeeds){.sum_floats = value_has_batch(target) ? 0 : shape_size(target->shape)};
}

static void finish(const Stage *stage, const Step *step, const float *sums, Share share)
{
    const Value *gradient = node_first_output(stage->node);
    Range mine = share_of(share, shape_size(gradient->shape), PARAMETER_ALIGNMENT);
    memcpy(step_address(step, gradient) + mine.begin, sums + mine.begin,
           (size_t)(mine.end - mine.begin) * sizeof(float));
}

static void sweep_tile(const Stage *stage, const Tile *tile)
{
    NodeSweep work = op_sweep(stage->node, tile_samples(tile));
    const Value *target = work.values[SWEEP_TARGET];
    SweepTensors tensors = {.target = tile_sums(tile, stage), .adds = true};
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        const Value *source = work.values[i];
        tensors.sources[i] = source && value_has_batch(source) ? tile_address(tile, source)
                                                               : step_address(tile->step, source);
    }
    if (value_has_batch(target)) {
        tensors.target = tile_address(tile, target);
        tensors.adds = sweep_terms(&work.sweep) > 1;
        if (tensors.adds || sweep_reach(&work.sweep) < tile_count(tile, target)) {
            clear(tensors.target, (Range){0, tile_count(tile, target)});
        }
    }
    tile->step->kernels->map->sweep(&work.sweep, &tensors);
}

static void run_tile(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    if (op_is_sweep(node)) {
        sweep_tile(stage, tile);
        return;
    }
    float *result = tile_address(tile, node->outputs[0]);
    if (node->op == &op_noise) {
        int64_t size = shape_size(node->outputs[0]->shape);
        Range elements = {tile->samples.begin * size, tile->samples.end * size};
        fill_with_noise(tile->step, node, elements, result);
        return;
    }
    float *addresses[] = {tile_address(tile, node->inputs[0]), tile_address(tile, node->inputs[1]),
                          result};
    run_folding(tile->step, node, tile_samples(tile), addresses);
}

/* ---- Without ---- */

static int match_once(const Planning *planning, int first)
{
    return is_ours(&planning->program->graph->nodes[first]);
}

static void sweep_once(const Step *step, const Region *region)
{
    NodeSweep work = op_sweep(region->nodes, 1);
    const Value *target = work.values[SWEEP_TARGET];
    SweepTensors tensors = {.target = step_address(step, target),
                            .adds = sweep_terms(&work.sweep) > 1};
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        tensors.sources[i] = step_address(step, work.values[i]);
    }
    int64_t size = shape_size(target->shape);
    bool clears = tensors.adds || sweep_reach(&work.sweep) < size;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        if (clears) {
            clear(tensors.target, share_of(share, size, PARAMETER_ALIGNMENT));
#pragma omp barrier
        }
        Sweep mine = sweep_share(&work.sweep, share.index, share.count);
        step->kernels->map->sweep(&mine, &tensors);
    }
}

static bool run_once(Step *step, const Region *region)
{
    const Node *node = region->nodes;
    float *addresses[] = {step_address(step, node->inputs[0]), step_address(step, node->inputs[1]),
                          step_address(step, node->outputs[0])};
    if (op_is_sweep(node)) {
        sweep_once(step, region);
    } else if (node->op == &op_noise) {
        fill_with_noise(step, node, (Range){0, shape_size(node->outputs[0]->shape)}, addresses[2]);
    } else {
        run_folding(step, node, 1, addresses);
    }
    return true;
}

const Rule cpu_map_by_sample = {
    .match = match_by_sample,
    .stage = &(const StageCalls){.run = run_tile, .needs = needs, .finish = finish},
};
const Rule cpu_map_once = {.match = match_once, .run = run_once};
