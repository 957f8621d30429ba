/* Looking ids up is a stage. The table's gradient is too large for each thread to keep a copy of,
 * so it is a region, in which each thread has its own rows of the table. */
#include "backend/cpu/stage.h"

#include <string.h>

static int64_t vocabulary_of(const Node *node)
{
    return node_operand(node, OPERAND_WEIGHT)->type.axes[0].size;
}

static void look_up(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    const float *ids = tile_address(tile, node->inputs[OPERAND_SOURCE]); /* (B, T) */
    const float *table = step_operand(tile->step, node, OPERAND_WEIGHT); /* (V, C) */
    float *rows = tile_address(tile, node->outputs[0]);                  /* (B, T, C) */
    int width = node->outputs[0]->shape.channels;
    for (int64_t i = 0; i < tile_rows(tile, node->outputs[0]); i++) {
        memcpy(rows + i * width, table + id_within(ids[i], vocabulary_of(node)) * width,
               (size_t)width * sizeof(float));
    }
}

static int match_gradient(const Planning *planning, int first)
{
    return node_is(&planning->program->graph->nodes[first], &op_embedding, PASS_WEIGHTS);
}

static bool run_gradient(Step *step, const Region *region)
{
    const Node *node = region->nodes;
    const float *ids = step_operand(step, node, OPERAND_SOURCE);
    const float *slopes = step_address(step, node->inputs[0]);
    float *gradient = step_address(step, node->outputs[OPERAND_WEIGHT]);
    Shape shape = node->inputs[0]->shape;
    int width = shape.channels;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Range mine = share_of(processor_join(), vocabulary_of(node), 1);
        memset(gradient + mine.begin * width, 0,
               (size_t)((mine.end - mine.begin) * width) * sizeof(float));
        for (int64_t i = 0; i < step->program->key.batch * shape_rows(shape); i++) {
            int64_t id = id_within(ids[i], vocabulary_of(node));
            if (id >= mine.begin && id < mine.end && id + 1 != node->attributes.padding_row) {
                float *row = gradient + id * width;
                step->kernels->elementwise->add(row, slopes + i * width, row, width);
            }
        }
    }
    return true;
}

const Rule cpu_embedding = {&op_embedding,
                            .stage = &(const StageCalls){look_up, .takes_rows = true}};
const Rule cpu_embedding_gradient = {.match = match_gradient, .run = run_gradient};
