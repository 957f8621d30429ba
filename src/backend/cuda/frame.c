/* The nodes around a model's own: the gather and the loss. */
#include "backend/cuda/feed.h"
#include "backend/cuda/rule.h"

static GatheredColumn gathered_column(const Context *context, int index, const Value *value)
{
    const ProgramKey *key = &context->program->key;
    return (GatheredColumn){
        .source = feed_column(context->workload, key, index),
        .result = context_address(context, value),
        .stride = value ? context_extent(context, value).stride : 0,
        .narrow = value && context->queue.narrow && value->type.scalar == SCALAR_ACTIVATION,
    };
}

static bool run_gather(const Context *context, const Region *region)
{
    Gather gather = {.state = context->step_state,
                     .batch = context->program->key.batch,
                     .count = task_input_count(&context->program->model->task) + 1};
    for (int i = 0; i < gather.count; i++) {
        gather.columns[i] = gathered_column(context, i, region->nodes->outputs[i]);
    }
    return CUDA_CALL(context->error, launch_gather(context->queue, &gather));
}

static bool run_loss(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    LossRows loss = {
        .state = context->step_state,
        .objective = node->attributes.objective,
        .extent = context_extent(context, node->inputs[0]),
        .rows_per_sample = (int)shape_rows(node->inputs[0]->shape),
        .outputs = context_address(context, node->inputs[0]),
        .targets = context_address(context, node->inputs[1]),
        .class_weights = context->state->class_weights,
        .gradient = context_address(context, node->outputs[0]),
        .predictions = context->state->predictions,
        .prediction_count = MAX_PREDICTIONS,
        .tally = node->outputs[0] ? NULL : context->state->tally,
    };
    return CUDA_CALL(context->error, launch_loss(context->queue, &loss));
}

const Rule cuda_gather = {&op_gather, .run = run_gather};
const Rule cuda_loss = {&op_loss, .run = run_loss};
