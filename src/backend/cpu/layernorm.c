/* Layer normalisation as a stage of a chain. Its sums are the weight's gradient, then the bias's.
 */
#include "backend/cpu/stage.h"
#include "cpu/norms.h"

#include <string.h>

static Shape shape_of(const Stage *stage)
{
    return stage->node->inputs[0]->shape;
}

static void plan(const Planning *planning, Stage *stage)
{
    (void)planning;
    stage->report->saved.per_sample = (size_t)shape_rows(shape_of(stage)) * sizeof(RowMoments);
}

static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    bool sums = stage->node->pass == PASS_WEIGHTS;
    return (ProductNeeds){.sum_floats = sums ? 2 * (size_t)shape_of(stage).channels : 0};
}

static void run(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    LayernormRows rows = {
        .rows = tile_rows(tile, node->inputs[0]),
        .width = shape_of(stage).channels,
        .epsilon = node->attributes.epsilon,
        .root_mean_square = node->attributes.norm.root_mean_square,
        .input = tile_address(tile, node_operand(node, OPERAND_SOURCE)),
        .weight = step_operand(tile->step, node, OPERAND_WEIGHT),
        .bias = step_operand(tile->step, node, OPERAND_BIAS),
        .gradient = tile_address(tile, node->inputs[0]),
        .moments = (RowMoments *)tile_address(tile, node_saved(node)),
        .result = node->pass == PASS_WEIGHTS ? tile_sums(tile, stage)
                                             : tile_address(tile, node->outputs[0]),
    };
    tile->step->kernels->layernorm->passes[node->pass](&rows);
}

static void finish(const Stage *stage, const Step *step, const float *sums, Share share)
{
    size_t width = (size_t)shape_of(stage).channels;
    for (int i = OPERAND_WEIGHT; share.index == 0 && i <= OPERAND_BIAS; i++, sums += width) {
        if (stage->node->outputs[i]) {
            memcpy(step_address(step, stage->node->outputs[i]), sums, width * sizeof(float));
        }
    }
}

const Rule cpu_layernorm = {
    &op_layernorm,
    .stage = &(const StageCalls){run, plan, needs, .finish = finish, .takes_rows = true}};
