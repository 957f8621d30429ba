/* The output layer with its loss, a chunk of rows at a time. Only rows whose labels count are put
 * into chunks, so prompts and padding cost nothing here. The logits' gradient takes their place. */
#include "backend/cpu/rule.h"
#include "base/clock.h"

#include <string.h>

enum {
    /* Each chunk reads all of the weights twice, and their gradient once. */
    MOST_CHUNK_ROWS = 384
};

/* Offsets are in the workspace. R rows make a chunk, of C features and V classes. */
typedef struct {
    Plan plan;
    OutputFusion fusion;
    const Bf16Kernels *bf16;
    int64_t chunk_rows;
    size_t places;   /* (R), among the batch's rows */
    size_t labels;   /* (R) */
    size_t features; /* (R, C), and then their gradient */
    size_t logits;   /* (R, V), and then their gradient */
    size_t sums;     /* of each thread */
    size_t scratch;  /* likewise */
} OutputPlan;

typedef struct {
    Step *step;
    const Region *region;
    OutputFusion fusion;
    int64_t width;   /* C */
    int64_t classes; /* V */
    int64_t rows;
    bool is_first;
    int64_t *places;
    float *labels;
    float *features;
    float *logits;
    LossSums *sums;
    float *scratch;
    atomic_int *claimed; /* of the running part's product */
} Chunk;

static int match(const Planning *planning, int first)
{
    return fusion_of_output(planning->program, first).length;
}

static bool plan_output(const Planning *planning, Region *region)
{
    OutputPlan *plan = region->plan;
    plan->fusion = fusion_of_output(planning->program, region->first);
    plan->bf16 = planning->choices[region->first].bf16;
    Shape input = region->nodes->inputs[OPERAND_SOURCE]->shape;
    plan->chunk_rows =
        fusion_chunk_rows(planning->program->key.batch * shape_rows(input), MOST_CHUNK_ROWS);

    size_t *bytes = &region->workspace_bytes;
    size_t rows = (size_t)plan->chunk_rows;
    size_t threads = (size_t)plan->plan.threads;
    size_t classes = (size_t)region->nodes->outputs[0]->shape.channels;
    plan->places = arena_take(bytes, rows * sizeof(int64_t));
    plan->labels = arena_take(bytes, rows * sizeof(float));
    plan->features = arena_take(bytes, rows * (size_t)input.channels * sizeof(float));
    plan->logits = arena_take(bytes, rows * classes * sizeof(float));
    plan->sums = arena_take(bytes, threads * sizeof(LossSums));
    plan->scratch =
        arena_take(bytes, threads * planning->kernels->matrix->scratch_floats * sizeof(float));
    region->reports->workspace_bytes = *bytes;
    for (int i = 0; i < region->count; i++) {
        TEXT_FORMAT(region->reports[i].algorithm, "panels%s, %zu rows at a time",
                    choice_suffix(plan->bf16 != NULL), rows);
        region->reports[i].joined = false;
    }
    return true;
}

/* Takes the next rows that count, from row `next` of the batch on. Returns the row after them. */
static int64_t fill_chunk(Chunk *chunk, int64_t next, int64_t end, int64_t most)
{
    const float *targets = step_address(chunk->step, chunk->fusion.loss->inputs[1]);
    for (chunk->rows = 0; next < end && chunk->rows < most; next++) {
        if (targets[next] != IGNORED_LABEL) {
            chunk->places[chunk->rows] = next;
            chunk->labels[chunk->rows] = targets[next];
            chunk->rows++;
        }
    }
    return next;
}

static void multiply(const Chunk *chunk, Share share, MatrixProduct product)
{
    const MatrixKernels *kernels = chunk->step->kernels->matrix;
    product.bf16 = ((const OutputPlan *)chunk->region->plan)->bf16;
    product.claimed = chunk->claimed;
    kernels->multiply(&product, share,
                      chunk->scratch + (size_t)share.index * kernels->scratch_floats);
}

static void find_logits(const Chunk *chunk, Share share)
{
    const Node *node = chunk->fusion.forward;
    const float *source = step_operand(chunk->step, node, OPERAND_SOURCE);
    Range mine = share_of(share, chunk->rows, 1);
    for (int64_t row = mine.begin; row < mine.end; row++) {
        memcpy(chunk->features + row * chunk->width, source + chunk->places[row] * chunk->width,
               (size_t)chunk->width * sizeof(float));
    }
#pragma omp barrier
    multiply(
        chunk, share,
        (MatrixProduct){.rows = chunk->rows,
                        .columns = chunk->classes,
                        .depth = chunk->width,
                        .a = {chunk->features, chunk->width, 1},
                        .b = {step_operand(chunk->step, node, OPERAND_WEIGHT), 1, chunk->width},
                        .c = chunk->logits,
                        .epilogue.bias = step_operand(chunk->step, node, OPERAND_BIAS)});
}

static void score_logits(const Chunk *chunk, Share share)
{
    const Step *step = chunk->step;
    const Node *loss = chunk->fusion.loss;
    Range mine = share_of(share, chunk->rows, 1);
    float *logits = chunk->logits + mine.begin * chunk->classes;
    LossRows rows = {
        .objective = loss->attributes.objective,
        .rows = mine.end - mine.begin,
        .columns = (int)chunk->classes,
        .outputs = logits,
        .targets = chunk->labels + mine.begin,
        .class_weights = step->workload->class_weights,
        .smoothing = step->inputs->label_smoothing,
        .gradient_scale = (float)(1 / step->loss_weight),
        .gradient = loss->outputs[0] ? logits : NULL,
        .tally = step->inputs->tallies && !loss->outputs[0] ? step->tally : NULL,
    };
    step->kernels->loss->add_losses(&rows, &chunk->sums[share.index]);
}

static void add_to_weight_gradient(const Chunk *chunk, Share share)
{
    const Value *const *gradients = chunk->fusion.weights->outputs;
    multiply(chunk, share,
             (MatrixProduct){.rows = chunk->classes,
                             .columns = chunk->width,
                             .depth = chunk->rows,
                             .a = {chunk->logits, 1, chunk->classes},
                             .b = {chunk->features, chunk->width, 1},
                             .c = step_address(chunk->step, gradients[OPERAND_WEIGHT]),
                             .epilogue.accumulate = !chunk->is_first});
    float *bias = step_address(chunk->step, gradients[OPERAND_BIAS]);
    if (bias) {
        chunk->step->kernels->matrix->add_column_sums(
            chunk->logits, chunk->rows, chunk->classes,
            share_of(share, chunk->classes, PARAMETER_ALIGNMENT), bias);
    }
}

static void pass_gradient_back(const Chunk *chunk, Share share)
{
    const Node *node = chunk->fusion.backward;
    multiply(
        chunk, share,
        (MatrixProduct){.rows = chunk->rows,
                        .columns = chunk->width,
                        .depth = chunk->classes,
                        .a = {chunk->logits, chunk->classes, 1},
                        .b = {step_operand(chunk->step, node, OPERAND_WEIGHT), chunk->width, 1},
                        .c = chunk->features});
#pragma omp barrier
    float *gradient = step_address(chunk->step, node->outputs[OPERAND_SOURCE]);
    Range mine = share_of(share, chunk->rows, 1);
    for (int64_t row = mine.begin; row < mine.end; row++) {
        memcpy(gradient + chunk->places[row] * chunk->width, chunk->features + row * chunk->width,
               (size_t)chunk->width * sizeof(float));
    }
}

/* Runs one node's part, if there is that node, and notes its time. */
static void run_part(const Chunk *chunk, const Node *node, void (*part)(const Chunk *, Share))
{
    if (!node) {
        return;
    }
    *chunk->claimed = 0;
    double started = chunk->step->profile ? clock_now() : 0;
#pragma omp parallel num_threads(step_threads(chunk->step, chunk->region))
    part(chunk, processor_join());
    if (chunk->step->profile) {
        program_report(chunk->step->program, node)->milliseconds +=
            (float)(1000 * (clock_now() - started));
    }
}

static void clear_output(const Step *step, const Node *node, int index, Share share)
{
    const Value *value = node ? node->outputs[index] : NULL;
    if (value) {
        Range mine =
            share_of(share, type_size(&value->type, step->program->key.batch), PARAMETER_ALIGNMENT);
        memset(step_address(step, value) + mine.begin, 0,
               (size_t)(mine.end - mine.begin) * sizeof(float));
    }
}

static bool run_output(Step *step, const Region *region)
{
    const OutputPlan *plan = region->plan;
    OutputFusion fusion = plan->fusion;
    Shape input = fusion.forward->inputs[OPERAND_SOURCE]->shape;
    atomic_int claimed = 0;
    Chunk chunk = {
        .step = step,
        .region = region,
        .fusion = fusion,
        .width = input.channels,
        .classes = fusion.forward->outputs[0]->shape.channels,
        .is_first = true,
        .places = step_workspace(step, region, plan->places),
        .labels = step_workspace(step, region, plan->labels),
        .features = step_workspace(step, region, plan->features),
        .logits = step_workspace(step, region, plan->logits),
        .sums = step_workspace(step, region, plan->sums),
        .scratch = step_workspace(step, region, plan->scratch),
        .claimed = &claimed,
    };
    memset(chunk.sums, 0, (size_t)plan->plan.threads * sizeof *chunk.sums);

    int64_t end = step->program->key.batch * shape_rows(input);
    int64_t next = fill_chunk(&chunk, 0, end, plan->chunk_rows);
#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        clear_output(step, fusion.backward, OPERAND_SOURCE, share);
        clear_output(step, fusion.weights, OPERAND_BIAS, share);
        if (chunk.rows == 0) {
            clear_output(step, fusion.weights, OPERAND_WEIGHT, share);
        }
    }
    while (chunk.rows > 0) {
        run_part(&chunk, fusion.forward, find_logits);
        run_part(&chunk, fusion.loss, score_logits);
        run_part(&chunk, fusion.weights, add_to_weight_gradient);
        run_part(&chunk, fusion.backward, pass_gradient_back);
        chunk.is_first = false;
        next = fill_chunk(&chunk, next, end, plan->chunk_rows);
    }
    for (int thread = 0; thread < plan->plan.threads; thread++) {
        step->sums.loss += chunk.sums[thread].loss;
        step->sums.metric += chunk.sums[thread].metric;
    }
    return true;
}

const Rule cpu_output = {
    .match = match, .plan = plan_output, .run = run_output, .plan_bytes = sizeof(OutputPlan)};
