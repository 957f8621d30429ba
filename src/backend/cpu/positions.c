/* Learned and rotary positions are stages. The gradient of a learned table is a region, in which
 * each thread sums its own part over the batch. */
#include "backend/cpu/stage.h"
#include "cpu/rotary.h"

#include <string.h>

static void add_positions(const Stage *stage, const Tile *tile)
{
    const Step *step = tile->step;
    const Node *node = stage->node;
    const float *x = tile_address(tile, node->inputs[OPERAND_SOURCE]); /* (B, T, C) */
    const float *table = step_operand(step, node, OPERAND_WEIGHT);     /* (L, C) */
    float *y = tile_address(tile, node->outputs[0]);
    Shape shape = node->outputs[0]->shape;
    int64_t last = node->inputs[OPERAND_WEIGHT]->type.axes[0].size - 1;
    int64_t width = shape.channels;
    int64_t first = tile_first_row(tile, node->outputs[0]);
    for (int64_t row = 0; row < tile_rows(tile, node->outputs[0]); row++) {
        int64_t position =
            smaller(step->inputs->cached_tokens + (first + row) % shape.height, last);
        step->kernels->elementwise->add(x + row * width, table + position * width, y + row * width,
                                        width);
    }
}

static int match_gradient(const Planning *planning, int first)
{
    return node_is(&planning->program->graph->nodes[first], &op_positions, PASS_WEIGHTS);
}

static bool run_gradient(Step *step, const Region *region)
{
    const Node *node = region->nodes;
    const float *slopes = step_address(step, node->inputs[0]);
    float *gradient = step_address(step, node->outputs[OPERAND_WEIGHT]);
    int64_t used = shape_size(node->inputs[0]->shape);
    int64_t all = shape_size(node->outputs[OPERAND_WEIGHT]->shape);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range unused = share_of(share, all - used, PARAMETER_ALIGNMENT);
        memset(gradient + used + unused.begin, 0,
               (size_t)(unused.end - unused.begin) * sizeof(float));

        Range mine = share_of(share, used, PARAMETER_ALIGNMENT);
        float *sums = gradient + mine.begin;
        memcpy(sums, slopes + mine.begin, (size_t)(mine.end - mine.begin) * sizeof(float));
        for (int sample = 1; sample < step->program->key.batch; sample++) {
            step->kernels->elementwise->add(sums, slopes + sample * used + mine.begin, sums,
                                            mine.end - mine.begin);
        }
    }
    return true;
}

static void turn(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    Shape shape = node->inputs[0]->shape;
    Frequencies frequencies = op_rotary_frequencies(node);
    int64_t cached = tile->step->inputs->cached_tokens;
    RotaryRows rows = {
        .frequencies = &frequencies,
        .heads = node->attributes.rotary.heads,
        .turns_back = node->pass != PASS_FORWARD,
        .source = tile_address(tile, node->inputs[0]),
        .result = tile_address(tile, node->outputs[0]),
    };
    int64_t token = tile_first_row(tile, node->inputs[0]) % shape.height;
    for (int64_t left = tile_rows(tile, node->inputs[0]); left > 0; token = 0) {
        int64_t count = smaller(left, shape.height - token);
        rows.positions = (Range){cached + token, cached + token + count};
        tile->step->kernels->rotary->turn(&rows);
        rows.source += count * shape.channels;
        rows.result += count * shape.channels;
        left -= count;
    }
}

const Rule cpu_positions = {&op_positions,
                            .stage = &(const StageCalls){add_positions, .takes_rows = true}};
const Rule cpu_positions_gradient = {.match = match_gradient, .run = run_gradient};
const Rule cpu_rotary = {&op_rotary, .stage = &(const StageCalls){turn, .takes_rows = true}};
