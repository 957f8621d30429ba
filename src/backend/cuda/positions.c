/* Learned and rotary positions: one kernel for each pass. */
#include "cuda/positions.h"
#include "backend/cuda/rule.h"

static bool run_positions(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    Positions positions = {
        .extent = context_extent(context, node->inputs[0]),
        .steps = node->inputs[0]->shape.height,
        .length = (int)node_operand(node, OPERAND_WEIGHT)->type.axes[0].size,
        .state = context->step_state,
        .source = context_address(context, node->inputs[0]),
        .table = context_address(context, (forward ? node->inputs : node->outputs)[OPERAND_WEIGHT]),
        .result = context_address(context, node->outputs[0]),
    };
    return CUDA_CALL(context->error, launch_positions(context->queue, node->pass, &positions));
}

static bool run_rotary(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    Turning turning = {
        .extent = context_extent(context, node->inputs[0]),
        .steps = node->inputs[0]->shape.height,
        .turns_back = node->pass != PASS_FORWARD,
        .state = context->step_state,
        .source = context_address(context, node->inputs[0]),
        .result = context_address(context, node->outputs[0]),
        .frequencies = op_rotary_frequencies(node),
    };
    return CUDA_CALL(context->error, launch_rotary(context->queue, &turning));
}

const Rule cuda_positions = {&op_positions, .run = run_positions};
const Rule cuda_rotary = {&op_rotary, .run = run_rotary};
