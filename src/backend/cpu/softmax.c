/* Softmax as a stage of a chain. */
#include "cpu/softmax.h"
#include "backend/cpu/stage.h"

static void run(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    const SoftmaxKernels *kernels = tile->step->kernels->softmax;
    SoftmaxRows rows = {
        .rows = tile_rows(tile, node->inputs[0]),
        .width = node->inputs[0]->shape.channels,
        .logarithmic = node->attributes.logarithmic,
        .source = tile_address(tile, node->inputs[0]),
        .output = tile_address(tile, node->inputs[1]),
        .result = tile_address(tile, node->outputs[0]),
    };
    (node->pass == PASS_FORWARD ? kernels->forward : kernels->backward)(&rows);
}

const Rule cpu_softmax = {&op_softmax, .stage = &(const StageCalls){run, .takes_rows = true}};
