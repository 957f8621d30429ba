/* SwiGLU: one kernel for each pass. */
#include "cuda/swiglu.h"
#include "backend/cuda/rule.h"

static bool run(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    Swiglu swiglu = {
        .extent = context_extent(context, node->inputs[0]),
        .gate = context_operand(context, node, OPERAND_GATE),
        .up = context_operand(context, node, OPERAND_UP),
        .output = context_address(context, forward ? node->outputs[0] : node->inputs[0]),
    };
    if (!forward) {
        swiglu.gate_gradient = context_address(context, node->outputs[OPERAND_GATE]);
        swiglu.up_gradient = context_address(context, node->outputs[OPERAND_UP]);
    }
    return CUDA_CALL(context->error, launch_swiglu(context->queue, node->pass, &swiglu));
}

const Rule cuda_swiglu = {&op_swiglu, .run = run};
