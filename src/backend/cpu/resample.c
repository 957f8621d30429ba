/* Resampling and adaptive max pooling as stages of a chain. The first packs its two tables of taps,
 * the one for the width first. */
#include "cpu/resample.h"
#include "backend/cpu/stage.h"

static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    AxisMap down = op_resample_down(stage->node);
    AxisMap across = op_resample_across(stage->node);
    Shape source = stage->node->inputs[0]->shape;
    return (ProductNeeds){
        .packed_floats = (tap_table_bytes(&down) + tap_table_bytes(&across)) / sizeof(float),
        .scratch_floats = (size_t)source.width * (size_t)source.channels,
    };
}

static void pack(const Stage *stage, const Step *step, float *packed, Share share)
{
    (void)step;
    if (share.index == 0) {
        AxisMap down = op_resample_down(stage->node);
        AxisMap across = op_resample_across(stage->node);
        bool transposed = stage->node->pass != PASS_FORWARD;
        tap_table_write(&across, transposed, packed);
        tap_table_write(&down, transposed, (char *)packed + tap_table_bytes(&across));
    }
}

static void run_resample(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    AxisMap down = op_resample_down(node);
    AxisMap across = op_resample_across(node);
    const char *tables = tile->workspace + stage->packed_offset;
    ResampledImage image = {
        .from = node->inputs[0]->shape,
        .to = node->outputs[0]->shape,
        .down = tap_table_at(&down, tables + tap_table_bytes(&across)),
        .across = tap_table_at(&across, tables),
        .fill = node->pass == PASS_FORWARD ? node->attributes.resampling.fill : 0,
        .source = tile_address(tile, node->inputs[0]),
        .result = tile_address(tile, node->outputs[0]),
        .line = tile->scratch,
    };
    for (int i = 0; i < tile_samples(tile); i++) {
        tile->step->kernels->resample->resample(&image);
        image.source += shape_size(image.from);
        image.result += shape_size(image.to);
    }
}

static void plan_maxima(const Planning *planning, Stage *stage)
{
    (void)planning;
    size_t places = (size_t)shape_size(node_result(stage->node, 0)->shape);
    stage->report->saved.per_sample = places * sizeof(int32_t);
}

static void run_maxima(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    const ResampleKernels *kernels = tile->step->kernels->resample;
    AdaptiveMaxima pool = {
        .input = node_operand(node, 0)->shape,
        .output = node_result(node, 0)->shape,
        .source = tile_address(tile, node->inputs[0]),
        .result = tile_address(tile, node->outputs[0]),
        .places = (int32_t *)tile_address(tile, node_saved(node)),
    };
    for (int i = 0; i < tile_samples(tile); i++) {
        (node->pass == PASS_FORWARD ? kernels->take_maxima : kernels->return_to_maxima)(&pool);
        pool.source += shape_size(node->inputs[0]->shape);
        pool.result += shape_size(node->outputs[0]->shape);
        pool.places += shape_size(pool.output);
    }
}

const Rule cpu_resample = {
    &op_resample, .stage = &(const StageCalls){run_resample, .needs = needs, .pack = pack}};
const Rule cpu_adaptive_maxpool = {&op_adaptive_maxpool,
                                   .stage = &(const StageCalls){run_maxima, .plan = plan_maxima}};
