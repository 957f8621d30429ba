/* A product as a stage of a chain. Its sums are the weights' gradient, and then the bias's. */
#include "backend/cpu/bf16_choice.h"
#include "backend/cpu/stage.h"
#include "cpu/bf16.h"

#include <string.h>

enum {
    WEIGHTS_PER_ROW = 512, /* rows needed to repay fetching the weights: one for this many */
    MAX_ROWS_NEEDED = 96,
    WINOGRAD_PATCH_PIXELS = 16,
};

static int match(const Planning *planning, int first)
{
    Choice choice = planning->choices[first];
    return choice.method == METHOD_TILES ? choice_fusion(planning->program, first, choice).length
                                         : 0;
}

static int match_rows(const Planning *planning, int first)
{
    int length = match(planning, first);
    const Node *node = &planning->program->graph->nodes[first];
    return length > 0 && planning->choices[first].algorithm == planning->kernels->direct &&
                   window_is_pointwise(product_of(planning->program, node).window)
               ? length
               : 0;
}

static void plan(const Planning *planning, Stage *stage)
{
    Choice choice = planning->choices[program_index(planning->program, stage->node)];
    stage->algorithm = choice.algorithm;
    stage->bf16 = choice.bf16;
    stage->bf16_needs_rows = choice.needs_rows;
    stage->product = product_of(planning->program, stage->node);
    if (stage->cuts > 1) {
        stage->product.input.height = stage->product.input.width = 1;
        stage->product.output.height = stage->product.output.width = 1;
    }

    int64_t weights = shape_size(node_operand(stage->node, OPERAND_WEIGHT)->shape);
    int64_t rows = shape_rows(stage->product.output);
    if (stage->algorithm == planning->kernels->winograd) {
        rows = divide_up(rows, WINOGRAD_PATCH_PIXELS);
    }
    stage->least_samples = divide_up(smaller(weights / WEIGHTS_PER_ROW, MAX_ROWS_NEEDED), rows);
}

static int bias_floats(const Stage *stage)
{
    return node_result(stage->node, 0)->shape.channels;
}

/* They come before the algorithm's own. */
static size_t bf16_scratch_floats(const Stage *stage)
{
    return stage->bf16 ? BF16_SCRATCH_FLOATS : 0;
}

static ProductNeeds needs(Stage *stage, int tile)
{
    stage->product.tile = tile;
    if (stage->bf16_needs_rows && !bf16_has_rows(&stage->product)) {
        stage->bf16 = NULL;
    }
    ProductNeeds needed = stage->algorithm->needs(&stage->product);
    needed.scratch_floats += bf16_scratch_floats(stage);
    needed.sum_floats += needed.sum_floats ? (size_t)bias_floats(stage) : 0;
    TEXT_FORMAT(stage->report->algorithm, "%s%s, tiles of %d%s", stage->algorithm->name,
                choice_suffix(stage->bf16 != NULL), tile, stage->cuts > 1 ? " rows" : "");
    return needed;
}

static size_t bias_sums_at(const Stage *stage)
{
    return stage->needs.sum_floats - (size_t)bias_floats(stage);
}

static void pack(const Stage *stage, const Step *step, float *packed, Share share)
{
    stage->algorithm->pack(&stage->product, step_operand(step, stage->node, OPERAND_WEIGHT), packed,
                           share);
}

static void run(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    const Node *last = node + stage->length - 1; /* the ReLU or addition, if one is absorbed */
    const float *source = tile_address(tile, node->inputs[0]);
    ProductTile work = {
        .samples = tile_samples(tile),
        .source = source,
        .result = tile_address(tile, last->outputs[0]),
        .packed = (const float *)(tile->workspace + stage->packed_offset),
        .scratch = tile->scratch + bf16_scratch_floats(stage),
        .bf16 = stage->bf16,
        .bf16_scratch = tile->scratch,
        .sums = tile_sums(tile, stage),
        .epilogue.addend = tile_address(tile, fusion_addend(tile->step->program, node, last)),
    };
    if (node->pass == PASS_FORWARD) {
        work.epilogue.bias = step_operand(tile->step, node, OPERAND_BIAS);
        work.epilogue.relu = last->op == &op_activation;
    } else if (node->pass == PASS_WEIGHTS) {
        const float *operand = tile_address(tile, node_operand(node, OPERAND_SOURCE));
        bool is_adjoint = product_geometry(node).is_adjoint;
        work.input = is_adjoint ? source : operand;
        work.source = is_adjoint ? operand : source;
    } else if (last->op == &op_activation) {
        work.epilogue.gate = tile_address(tile, op_activation_kept(last));
    }
    stage->algorithm->run(&stage->product, &work);

    if (node->pass == PASS_WEIGHTS && node->outputs[OPERAND_BIAS]) {
        int channels = bias_floats(stage);
        tile->step->kernels->matrix->add_column_sums(source, tile_rows(tile, node->inputs[0]),
                                                     channels, (Range){0, channels},
                                                     work.sums + bias_sums_at(stage));
    }
}

static void finish(const Stage *stage, const Step *step, const float *sums, Share share)
{
    const Value *const *gradients = stage->node->outputs;
    stage->algorithm->finish(&stage->product, sums, step_address(step, gradients[OPERAND_WEIGHT]),
                             share);
    if (gradients[OPERAND_BIAS] && share.index == share.count - 1) {
        memcpy(step_address(step, gradients[OPERAND_BIAS]), sums + bias_sums_at(stage),
               (size_t)bias_floats(stage) * sizeof(float));
    }
}

const Rule cpu_tiled_rows = {
    .match = match_rows,
    .stage = &(const StageCalls){run, plan, needs, pack, finish, .takes_rows = true}};
const Rule cpu_tiled_product = {
    .match = match, .stage = &(const StageCalls){run, plan, needs, pack, .finish = finish}};
