/* The output layer with its loss, a chunk of rows at a time: cuBLAS makes a chunk's logits, one
 * kernel puts their gradient in their place, and cuBLAS takes that to the weights and the input. */
#include "backend/cuda/products.h"
#include "backend/cuda/rule.h"

enum {
    /* Enough for a product to outlast reading the weights and adding to their gradient. */
    MOST_CHUNK_ROWS = 4096,
    MOST_CHUNK_LOGITS = 1 << 27,
};

typedef struct {
    RegionPlan region;
    OutputFusion fusion;
    WeightCopy copy;
    int chunk_rows;
    size_t logits_offset; /* these two are in the workspace */
    size_t bias_offset;   /* of one chunk's part of the bias's gradient */
} OutputPlan;

typedef struct {
    const Context *context;
    const Region *region;
    const OutputPlan *plan;
    int first;     /* of the batch's rows */
    Extent extent; /* of its logits */
    void *logits;
} Chunk;

static int match(const Program *program, int first)
{
    return fusion_of_output(program, first).length;
}

static bool plan_output(const Context *context, Region *region)
{
    const Program *program = context->program;
    OutputPlan *plan = region->plan;
    OutputFusion fusion = plan->fusion = fusion_of_output(program, region->first);
    plan->copy = linear_plan_copy(context, region, fusion.forward);

    Extent extent = context_extent(context, fusion.forward->outputs[0]);
    int64_t most = clamped(MOST_CHUNK_LOGITS / extent.stride, 1, MOST_CHUNK_ROWS);
    extent.rows = plan->chunk_rows = (int)fusion_chunk_rows(extent.rows, most);
    size_t *bytes = &region->workspace_bytes;
    plan->logits_offset = arena_take(bytes, (size_t)extent.rows * (size_t)extent.stride *
                                                (size_t)program->storage.element_bytes);
    if (fusion.weights && fusion.weights->outputs[OPERAND_BIAS]) {
        plan->bias_offset = arena_take(bytes, (size_t)extent.channels * sizeof(float));
        context_plan_column_sums(context, region, extent);
    }
    region_report(region, text_label("cuBLAS, %d rows at a time", extent.rows).text);
    region->reports->workspace_bytes = *bytes;
    region->reports->tensor_cores = program->key.precision != PRECISION_FP32;
    return true;
}

/* The chunk's rows of the layer's input, or of that's gradient. */
static void *rows_in(const Chunk *chunk, const Value *value)
{
    const Buffer *buffer = program_buffer(chunk->context->program, value);
    return (char *)context_address(chunk->context, value) +
           (size_t)chunk->first * (size_t)buffer->stride * (size_t)buffer->element_bytes;
}

static bool multiply(const Chunk *chunk, const Node *node)
{
    const Context *context = chunk->context;
    bool sums = node->pass == PASS_WEIGHTS;
    const Value *input = node->pass == PASS_BACKWARD ? node->outputs[OPERAND_SOURCE]
                                                     : node_operand(node, OPERAND_SOURCE);
    void *weights = product_weights(context, node, sums ? (WeightCopy){0} : chunk->plan->copy);
    Gemm gemm =
        linear_gemm(context, node, (ProductOperands){rows_in(chunk, input), weights, chunk->logits},
                    chunk->extent.rows);
    gemm.accumulates = sums && chunk->first > 0;
    return gpu_multiply(context->gpu, &gemm, context->error);
}

static bool score(const Chunk *chunk)
{
    const Context *context = chunk->context;
    OutputFusion fusion = chunk->plan->fusion;
    bool trains = fusion.loss->outputs[0] != NULL;
    LossChunk loss = {
        .batch = {.state = context->step_state,
                  .objective = fusion.loss->attributes.objective,
                  .extent = context_extent(context, fusion.loss->inputs[0]),
                  .outputs = chunk->logits,
                  .targets = context_address(context, fusion.loss->inputs[1]),
                  .class_weights = context->state->class_weights,
                  .gradient = trains ? chunk->logits : NULL,
                  .tally = trains ? NULL : context->state->tally},
        .first = chunk->first,
        .rows = chunk->extent.rows,
        .bias = context_operand(context, fusion.forward, OPERAND_BIAS),
    };
    return CUDA_CALL(context->error, launch_loss_chunk(context->queue, &loss));
}

static bool add_to_bias_gradient(const Chunk *chunk)
{
    const Context *context = chunk->context;
    float *whole = context_address(context, chunk->plan->fusion.weights->outputs[OPERAND_BIAS]);
    if (!whole) {
        return true;
    }
    float *part = (float *)(context_workspace(context, chunk->region) + chunk->plan->bias_offset);
    EpilogueGradient sums = {.extent = chunk->extent,
                             .gradient = chunk->logits,
                             .bias_gradient = chunk->first == 0 ? whole : part,
                             .scratch = context_column_scratch(context, chunk->region)};
    return CUDA_CALL(context->error, launch_epilogue_gradient(context->queue, &sums)) &&
           (chunk->first == 0 ||
            CUDA_CALL(context->error, launch_add_floats(context->queue, chunk->extent.channels,
                                                        whole, part, whole)));
}

static bool run_output(const Context *context, const Region *region)
{
    const OutputPlan *plan = region->plan;
    OutputFusion fusion = plan->fusion;
    Extent whole = context_extent(context, fusion.forward->outputs[0]);
    Chunk chunk = {context, region, plan, .extent = whole,
                   .logits = context_workspace(context, region) + plan->logits_offset};
    bool going = true;
    for (; going && chunk.first < whole.rows; chunk.first += plan->chunk_rows) {
        chunk.extent.rows = (int)smaller(plan->chunk_rows, whole.rows - chunk.first);
        going = multiply(&chunk, fusion.forward) && score(&chunk) &&
                (!fusion.weights ||
                 (add_to_bias_gradient(&chunk) && multiply(&chunk, fusion.weights))) &&
                (!fusion.backward || multiply(&chunk, fusion.backward));
    }
    return going;
}

const Rule cuda_output = {
    .match = match, .plan = plan_output, .plan_bytes = sizeof(OutputPlan), .run = run_output};
