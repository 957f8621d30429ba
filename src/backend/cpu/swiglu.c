/* SwiGLU as a stage of a chain. */
#include "cpu/swiglu.h"
#include "backend/cpu/stage.h"

static void run(const Stage *stage, const Tile *tile)
{
    const SwigluKernels *kernels = tile->step->kernels->swiglu;
    const Node *node = stage->node;
    Swiglu swiglu = {
        .count = tile_count(tile, node->inputs[0]),
        .gate = tile_address(tile, node_operand(node, OPERAND_GATE)),
        .up = tile_address(tile, node_operand(node, OPERAND_UP)),
    };
    if (node->pass == PASS_FORWARD) {
        swiglu.output = tile_address(tile, node->outputs[0]);
        kernels->forward(&swiglu);
    } else {
        swiglu.output = tile_address(tile, node->inputs[0]);
        swiglu.gate_gradient = tile_address(tile, node->outputs[OPERAND_GATE]);
        swiglu.up_gradient = tile_address(tile, node->outputs[OPERAND_UP]);
        kernels->backward(&swiglu);
    }
}

const Rule cpu_swiglu = {&op_swiglu, .stage = &(const StageCalls){run, .takes_rows = true}};
