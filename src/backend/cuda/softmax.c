/* Softmax: one kernel for each pass. */
#include "cuda/softmax.h"
#include "backend/cuda/rule.h"

static bool run(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    Softmax softmax = {
        .extent = context_extent(context, node->inputs[0]),
        .logarithmic = node->attributes.logarithmic,
        .source = context_address(context, node->inputs[0]),
        .output = context_address(context, node->inputs[1]),
        .result = context_address(context, node->outputs[0]),
    };
    return CUDA_CALL(context->error, launch_softmax(context->queue, node->pass, &softmax));
}

const Rule cuda_softmax = {&op_softmax, .run = run};
