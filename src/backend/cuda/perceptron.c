/* The small linear layers that end a model, with the loss and their backward pass, in one kernel.
 * Where this rule declines, those for products and for the loss take the same nodes. */
#include "backend/cuda/perceptron.h"

#include "backend/cuda/products.h"
#include "backend/cuda/race.h"
#include "backend/cuda/rule.h"
#include "cuda/perceptron.h"
#include "program/perceptron.h"

#define ON_CHIP "perceptron-on-chip"
#define BY_CUBLAS "perceptron-cublas"

enum {
    /* A layer saves about five launches. Past these, tensor cores gain more than those cost. */
    MOST_WEIGHTS_FOR_A_LAYER = 8192,
    MOST_MULTIPLICATIONS = 1 << 29, /* going forward */
};

_Static_assert((int)MAX_FUSED_LAYERS <= (int)PERCEPTRON_MAX_LAYERS, "the kernel takes every layer");

typedef struct {
    RegionPlan region;
    PerceptronFusion fusion;
    Perceptron outline; /* with no addresses */
} PerceptronPlan;

static Perceptron outline_of(const PerceptronFusion *fusion)
{
    Perceptron outline = {.layer_count = fusion->layer_count};
    for (int i = 0; i < fusion->layer_count; i++) {
        FusedLayer layer = fusion->layers[i];
        outline.layers[i] = (PerceptronLayer){
            .inputs = layer.forward->inputs[OPERAND_SOURCE]->shape.channels,
            .outputs = layer.forward->outputs[0]->shape.channels,
            .curve = node_curve(layer.activation),
            .keeps_output = layer.activation &&
                            op_activation_kept(layer.activation) == layer.activation->outputs[0],
            .trains = layer.weights != NULL,
            .passes_gradient = layer.backward != NULL,
        };
    }
    return outline;
}

static bool is_small(const Program *program, const PerceptronFusion *fusion)
{
    Perceptron outline = outline_of(fusion);
    int64_t rows = program->key.batch * shape_rows(fusion->loss->inputs[0]->shape);
    int64_t weights = 0;
    for (int i = 0; i < outline.layer_count; i++) {
        weights += (int64_t)outline.layers[i].inputs * outline.layers[i].outputs;
    }
    return weights <= (int64_t)MOST_WEIGHTS_FOR_A_LAYER * outline.layer_count &&
           rows * weights <= MOST_MULTIPLICATIONS && perceptron_lay_out(&outline);
}

/* A ruling names a run's first layer, and holds for the shorter runs that start after that one. */
static bool is_ruled(const Program *program, int first, const Rulings *rulings, const char *engine)
{
    for (const Node *node = program->graph->nodes; node <= &program->graph->nodes[first]; node++) {
        if (node_is(node, &op_linear, PASS_FORWARD) &&
            rulings_hold(rulings, node_problem(program, node).text, engine)) {
            return true;
        }
    }
    return false;
}

/* How many nodes it would take, were it not barred. */
static int wanted_nodes(const Program *program, int first)
{
    PerceptronFusion fusion = fusion_of_perceptron(program, first);
    bool takes = fusion.length > 0 && !program->key.unchained && is_small(program, &fusion) &&
                 !is_ruled(program, first, program->preferred, BY_CUBLAS);
    return takes ? fusion.length : 0;
}

static int match(const Program *program, int first)
{
    int length = wanted_nodes(program, first);
    return length > 0 && !is_ruled(program, first, program->barred, ON_CHIP) ? length : 0;
}

const char *perceptron_passed_over(const Program *program, int first)
{
    return wanted_nodes(program, first) > match(program, first) ? ON_CHIP : "";
}

static bool plan_perceptron(const Context *context, Region *region)
{
    struct cudaDeviceProp device;
    if (!CUDA_CALL(context->error, cudaGetDeviceProperties(&device, context->gpu->index))) {
        return false;
    }
    PerceptronPlan *plan = region->plan;
    plan->fusion = fusion_of_perceptron(context->program, region->first);
    Perceptron *outline = &plan->outline;
    *outline = outline_of(&plan->fusion);
    const Node *loss = plan->fusion.loss;
    outline->loss = (LossRows){.objective = loss->attributes.objective,
                               .extent = context_extent(context, loss->inputs[0]),
                               .rows_per_sample = (int)shape_rows(loss->inputs[0]->shape)};
    outline->input_stride = context_extent(context, region->nodes->inputs[0]).stride;
    perceptron_lay_out(outline);
    perceptron_divide(outline, &device);

    arena_take(&region->workspace_bytes, perceptron_partial_bytes(outline));
    region_report(region, text_label("on chip, %d rows at a time", outline->tile_rows).text);
    region_report_engine(region, ON_CHIP);
    region->reports->workspace_bytes = region->workspace_bytes;
    return true;
}

static void *gradient_address(const Context *context, const Node *node, int operand)
{
    return node ? context_address(context, node->outputs[operand]) : NULL;
}

static Perceptron with_addresses(const Context *context, const Region *region)
{
    const PerceptronPlan *plan = region->plan;
    const FusedLayer *fused = plan->fusion.layers;
    Perceptron work = plan->outline;
    work.loss.state = context->step_state;
    work.loss.targets = context_address(context, plan->fusion.loss->inputs[1]);
    work.loss.class_weights = context->state->class_weights;
    work.input = context_operand(context, fused->forward, OPERAND_SOURCE);
    work.input_gradient = gradient_address(context, fused->backward, OPERAND_SOURCE);
    work.partials = (float *)context_workspace(context, region);
    for (int i = 0; i < work.layer_count; i++) {
        PerceptronLayer *layer = &work.layers[i];
        layer->weight = context_operand(context, fused[i].forward, OPERAND_WEIGHT);
        layer->bias = context_operand(context, fused[i].forward, OPERAND_BIAS);
        layer->weight_gradient = gradient_address(context, fused[i].weights, OPERAND_WEIGHT);
        layer->bias_gradient = gradient_address(context, fused[i].weights, OPERAND_BIAS);
    }
    return work;
}

static bool run(const Context *context, const Region *region)
{
    Perceptron work = with_addresses(context, region);
    return CUDA_CALL(context->error, launch_perceptron(context->queue, &work));
}

/* ---- Benchmark mode ---- */

typedef struct {
    const Context *context;
    const Region *region;
    ProductOperands scratch; /* each is large enough for any of the region's tensors */
} Race;

static bool race_on_chip(const void *subject, Error *error)
{
    const Race *race = subject;
    Perceptron work = with_addresses(race->context, race->region);
    work.input = race->scratch.input;
    work.loss.targets = race->scratch.input;
    work.input_gradient = race->scratch.output;
    return CUDA_CALL(error, launch_perceptron(race->context->queue, &work));
}

/* The products alone. If they win, whole steps are timed, with the kernels between them. */
static bool race_by_cublas(const void *subject, Error *error)
{
    const Race *race = subject;
    const Region *region = race->region;
    int rows = context_extent(race->context, region->nodes->inputs[0]).rows;
    bool going = true;
    for (const Node *node = region->nodes; going && node < region->nodes + region->count; node++) {
        if (node->op == &op_linear) {
            Gemm gemm = linear_gemm(race->context, node, race->scratch, rows);
            going = gpu_multiply(race->context->gpu, &gemm, error);
        }
    }
    return going;
}

static size_t largest_tensor_bytes(const Context *context, const Perceptron *outline)
{
    int64_t widest = outline->input_stride;
    for (int i = 0; i < outline->layer_count; i++) {
        widest = larger(widest, round_up(outline->layers[i].outputs,
                                         context->program->storage.channel_multiple));
    }
    return (size_t)(widest * larger(widest, outline->loss.extent.rows)) * sizeof(float);
}

static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    const Gpu *gpu = context->gpu;
    Error *error = context->error;
    size_t bytes = largest_tensor_bytes(context, &((const PerceptronPlan *)region->plan)->outline);
    size_t all_bytes = 0;
    size_t input = arena_take(&all_bytes, bytes);
    size_t weights = arena_take(&all_bytes, bytes);
    size_t output = arena_take(&all_bytes, bytes);
    char *memory = gpu_allocate_scratch(gpu, all_bytes, "timing a perceptron", error);
    if (!memory) {
        return false;
    }
    Race race = {context, region, {memory + input, memory + weights, memory + output}};
    bool timed = race_against(context, (Trial){race_on_chip, &race}, (Trial){race_by_cublas, &race},
                              BY_CUBLAS, nominee);
    cudaFree(memory);
    return timed;
}

const Rule cuda_perceptron = {.match = match,
                              .plan = plan_perceptron,
                              .plan_bytes = sizeof(PerceptronPlan),
                              .run = run,
                              .nominate = nominate};
