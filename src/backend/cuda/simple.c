/* Nodes that are a region by themselves, and need nothing but kernels of our own. */
#include "backend/cuda/rule.h"

static void *source_of(const Context *context, const Region *region)
{
    return context_address(context, region->nodes->inputs[0]);
}

static void *result_of(const Context *context, const Region *region)
{
    return context_address(context, node_first_output(region->nodes));
}

static Extent source_extent(const Context *context, const Region *region)
{
    return context_extent(context, region->nodes->inputs[0]);
}

static bool run_embedding(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    Extent ids = context_extent(context, node_operand(node, OPERAND_SOURCE));
    Embedding embedding = {
        .extent = context_extent(context, node_result(node, 0)),
        .length = ids.channels,
        .id_stride = ids.stride,
        .vocabulary = (int)node_operand(node, OPERAND_WEIGHT)->type.axes[0].size,
        .padding_id = node->attributes.padding_row - 1,
        .ids = context_operand(context, node, OPERAND_SOURCE),
        .table = context_address(context, (forward ? node->inputs : node->outputs)[OPERAND_WEIGHT]),
        .rows = forward ? result_of(context, region) : source_of(context, region),
    };
    return forward
               ? CUDA_CALL(context->error, launch_embedding(context->queue, &embedding))
               : CUDA_CALL(context->error, launch_embedding_gradient(context->queue, &embedding));
}

static bool run_activation(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    if (node->pass == PASS_FORWARD) {
        Epilogue epilogue = {source_extent(context, region), node_curve(node),
                             source_of(context, region), NULL, result_of(context, region)};
        return CUDA_CALL(context->error, launch_epilogue(context->queue, &epilogue));
    }
    EpilogueGradient gradient = {
        .extent = source_extent(context, region),
        .curve = node_curve(node),
        .gradient = source_of(context, region),
        .kept = context_address(context, op_activation_kept(node)),
        .result = result_of(context, region),
    };
    return CUDA_CALL(context->error, launch_epilogue_gradient(context->queue, &gradient));
}

static bool run_dropout(const Context *context, const Region *region)
{
    Dropout dropout = {
        .extent = source_extent(context, region),
        .state = context->step_state,
        .stream = region->nodes->attributes.stream,
        .rate = region->nodes->attributes.rate,
        .source = source_of(context, region),
        .result = result_of(context, region),
        .per_sample = (int)value_sample_size(region->nodes->inputs[0]),
    };
    return CUDA_CALL(context->error, launch_dropout(context->queue, &dropout));
}

static bool run_add(const Context *context, const Region *region)
{
    const Value *addend = region->nodes->inputs[1];
    void *a = source_of(context, region);
    void *b = context_address(context, addend);
    void *sum = result_of(context, region);
    Extent extent = context_extent(context, addend);
    if (addend->type.scalar == SCALAR_ACTIVATION) {
        return CUDA_CALL(context->error, launch_add(context->queue, extent, a, b, sum));
    }
    int count = (int)type_size(&addend->type, context->program->key.batch);
    return CUDA_CALL(context->error, launch_add_floats(context->queue, count, a, b, sum));
}

static bool run_concat(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    bool going = true;
    int first_channel = 0;
    Queue queue = context->queue;
    queue.narrow &= node_result(node, 0)->type.scalar == SCALAR_ACTIVATION;
    for (int i = 0; going && i < MAX_OPERANDS && node_operand(node, i); i++) {
        const Value *source = node->inputs[forward ? i : 0];
        const Value *result = node->outputs[forward ? 0 : i];
        int channels = node_operand(node, i)->shape.channels;
        if (result) {
            ChannelCopy copy = {.channels = channels,
                                .source = context_address(context, source),
                                .source_extent = context_extent(context, source),
                                .source_channel = forward ? 0 : first_channel,
                                .result = context_address(context, result),
                                .result_extent = context_extent(context, result),
                                .result_channel = forward ? first_channel : 0};
            going = CUDA_CALL(context->error, launch_channel_copy(queue, &copy));
        }
        first_channel += channels;
    }
    return going;
}

static Movement movement_of(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    return (Movement){
        .forward = node->pass == PASS_FORWARD,
        .batch = context->program->key.batch,
        .input = node_operand(node, 0)->shape,
        .output = node_result(node, 0)->shape,
        .input_stride = context_extent(context, node_operand(node, 0)).stride,
        .output_stride = context_extent(context, node_result(node, 0)).stride,
        .window = node->attributes.window,
        .averaging = node->attributes.averaging,
        .source = source_of(context, region),
        .result = result_of(context, region),
        .places = context_address(context, node_saved(node)),
    };
}

static bool plan_maxpool(const Context *context, Region *region)
{
    const Value *output = node_result(region->nodes, 0);
    int64_t places = shape_rows(output->shape) * context_extent(context, output).stride;
    region->reports->saved.per_sample = (size_t)places * sizeof(uint16_t);
    return true;
}

static bool run_pool(const Context *context, const Region *region)
{
    Movement movement = movement_of(context, region);
    return CUDA_CALL(context->error, launch_pool(context->queue, &movement));
}

const Rule cuda_embedding = {&op_embedding, .run = run_embedding};
const Rule cuda_activation = {&op_activation, .run = run_activation};
const Rule cuda_dropout = {&op_dropout, .run = run_dropout};
const Rule cuda_add = {&op_add, .run = run_add};
const Rule cuda_concat = {&op_concat, .run = run_concat};
const Rule cuda_maxpool = {&op_maxpool, .plan = plan_maxpool, .run = run_pool};
const Rule cuda_avgpool = {&op_avgpool, .run = run_pool};
