/* Products that are regions of their own: large matrices by panels, large convolutions by the
 * batch, and anything through oneDNN. */
#include "backend/cpu/onednn.h"
#include "backend/cpu/rule.h"
#include "cpu/batch_product.h"

#include <string.h>

typedef struct {
    Plan plan;
    OnednnProduct *onednn;
} OnednnPlan;

typedef struct {
    Plan plan;
    const Bf16Kernels *bf16;
} PanelsPlan;

static int match_method(const Planning *planning, int first, Method method)
{
    Choice choice = planning->choices[first];
    return choice.method == method ? choice_fusion(planning->program, first, choice).length : 0;
}

/* The ReLU or the addition, if one is absorbed; or else the product. */
static const Node *last_of(const Region *region)
{
    return &region->nodes[region->count - 1];
}

/* The convolution's operands, or the gradients that take their places in this pass. */
static void find_operands(const Step *step, const Region *region, float *operands[ONEDNN_COUNT])
{
    const Node *node = region->nodes;
    float *source = step_address(step, node->inputs[0]);
    float *result = step_address(step, last_of(region)->outputs[0]);
    float *x = node->pass == PASS_FORWARD    ? source
               : node->pass == PASS_BACKWARD ? result
                                             : step_operand(step, node, OPERAND_SOURCE);
    float *y = node->pass == PASS_FORWARD ? result : source;
    bool is_adjoint = product_geometry(node).is_adjoint;
    const Value *const *own =
        node->pass == PASS_WEIGHTS ? node->outputs : (node->primal ? node->primal : node)->inputs;
    operands[ONEDNN_INPUT] = is_adjoint ? y : x;
    operands[ONEDNN_OUTPUT] = is_adjoint ? x : y;
    operands[ONEDNN_WEIGHTS] = step_address(step, own[OPERAND_WEIGHT]);
    operands[ONEDNN_BIAS] = step_address(step, own[OPERAND_BIAS]);
}

static Epilogue epilogue_of(const Step *step, const Region *region)
{
    const Node *node = region->nodes;
    const Node *last = last_of(region);
    bool activates = last->op == &op_activation;
    Epilogue epilogue = {.addend = step_address(step, fusion_addend(step->program, node, last))};
    if (node->pass == PASS_FORWARD) {
        epilogue.bias = step_operand(step, node, OPERAND_BIAS);
        epilogue.relu = activates;
    } else if (activates) {
        epilogue.gate = step_address(step, op_activation_kept(last));
    }
    return epilogue;
}

/* One thread's share of the bias's gradient, if the node gives that. */
static void sum_bias_gradient(const Step *step, const Node *node, Share share)
{
    float *bias = step_address(step, node->outputs[OPERAND_BIAS]);
    if (!bias) {
        return;
    }
    Shape shape = node->inputs[0]->shape;
    Range mine = share_of(share, shape.channels, PARAMETER_ALIGNMENT);
    memset(bias + mine.begin, 0, (size_t)(mine.end - mine.begin) * sizeof(float));
    step->kernels->matrix->add_column_sums(step_address(step, node->inputs[0]),
                                           step->program->key.batch * shape_rows(shape),
                                           shape.channels, mine, bias);
}

/* ---- Panels ---- */

static MatrixProduct matrices_of(const Step *step, const Region *region)
{
    Product product = product_of(step->program, region->nodes);
    int64_t rows = product.tile * shape_rows(product.input);
    int64_t inputs = product.input.channels;
    int64_t outputs = product.output.channels;
    float *operands[ONEDNN_COUNT];
    find_operands(step, region, operands);

    switch (product.pass) {
    case PASS_FORWARD:
        return (MatrixProduct){.rows = rows,
                               .columns = outputs,
                               .depth = inputs,
                               .a = {operands[ONEDNN_INPUT], inputs, 1},
                               .b = {operands[ONEDNN_WEIGHTS], 1, inputs},
                               .c = operands[ONEDNN_OUTPUT],
                               .epilogue = epilogue_of(step, region)};
    case PASS_BACKWARD:
        return (MatrixProduct){.rows = rows,
                               .columns = inputs,
                               .depth = outputs,
                               .a = {operands[ONEDNN_OUTPUT], outputs, 1},
                               .b = {operands[ONEDNN_WEIGHTS], inputs, 1},
                               .c = operands[ONEDNN_INPUT],
                               .epilogue = epilogue_of(step, region)};
    default:
        return (MatrixProduct){.rows = outputs,
                               .columns = inputs,
                               .depth = rows,
                               .a = {operands[ONEDNN_OUTPUT], 1, outputs},
                               .b = {operands[ONEDNN_INPUT], inputs, 1},
                               .c = operands[ONEDNN_WEIGHTS]};
    }
}

static int match_panels(const Planning *planning, int first)
{
    return match_method(planning, first, METHOD_PANELS);
}

static bool plan_panels(const Planning *planning, Region *region)
{
    PanelsPlan *plan = region->plan;
    plan->bf16 = planning->choices[region->first].bf16;
    size_t threads = (size_t)plan->plan.threads;
    region->workspace_bytes = threads * planning->kernels->matrix->scratch_floats * sizeof(float);
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_FORMAT(region->reports->algorithm, "panels%s", choice_suffix(plan->bf16 != NULL));
    return true;
}

static bool run_panels(Step *step, const Region *region)
{
    const MatrixKernels *kernels = step->kernels->matrix;
    MatrixProduct product = matrices_of(step, region);
    product.bf16 = ((const PanelsPlan *)region->plan)->bf16;
    float *scratch = step_workspace(step, region, 0);
    atomic_int claimed = 0;
    product.claimed = &claimed;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        kernels->multiply(&product, share, scratch + (size_t)share.index * kernels->scratch_floats);
        sum_bias_gradient(step, region->nodes, share);
    }
    return true;
}

const Rule cpu_panel_product = {.match = match_panels,
                                .plan = plan_panels,
                                .run = run_panels,
                                .plan_bytes = sizeof(PanelsPlan)};

/* ---- By the batch ---- */

typedef struct {
    Plan plan;
    const BatchAlgorithm *algorithm;
    const Bf16Kernels *bf16;
    int64_t chunks;
    size_t scratch_offset; /* the shared memory comes first */
    size_t scratch_bytes;  /* each thread's */
} BatchPlan;

static int match_batch(const Planning *planning, int first)
{
    return match_method(planning, first, METHOD_BATCH);
}

static bool plan_batch(const Planning *planning, Region *region)
{
    BatchPlan *plan = region->plan;
    Product product = product_of(planning->program, region->nodes);
    Choice choice = planning->choices[region->first];
    plan->algorithm = choice.batch_algorithm;
    plan->bf16 = choice.bf16;
    BatchNeeds needs = plan->algorithm->needs(&product);
    plan->chunks = needs.chunks;
    arena_take(&plan->scratch_offset, needs.shared_floats * sizeof(float));
    arena_take(&plan->scratch_bytes, needs.scratch_floats * sizeof(float));
    region->workspace_bytes =
        plan->scratch_offset + (size_t)plan->plan.threads * plan->scratch_bytes;
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_COPY(region->reports->algorithm, choice_name(choice).text);
    return true;
}

/* All but what is each thread's own. */
static BatchWork batch_work_of(const Step *step, const Region *region, const Product *product)
{
    static const int results[PASS_COUNT] = {[PASS_FORWARD] = ONEDNN_OUTPUT,
                                            [PASS_BACKWARD] = ONEDNN_INPUT,
                                            [PASS_WEIGHTS] = ONEDNN_WEIGHTS};
    float *operands[ONEDNN_COUNT];
    find_operands(step, region, operands);
    return (BatchWork){
        .product = product,
        .source = operands[product->pass == PASS_FORWARD ? ONEDNN_INPUT : ONEDNN_OUTPUT],
        .input = operands[ONEDNN_INPUT],
        .weights = operands[ONEDNN_WEIGHTS],
        .result = operands[results[product->pass]],
        .epilogue = epilogue_of(step, region),
        .shared = step_workspace(step, region, 0),
    };
}

static bool run_batch(Step *step, const Region *region)
{
    const BatchPlan *plan = region->plan;
    Product product = product_of(step->program, region->nodes);
    _Alignas(64) atomic_int claimed = 0;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        BatchWork work = batch_work_of(step, region, &product);
        work.share = share;
        work.claimed = &claimed;
        work.bf16 = plan->bf16;
        work.scratch = step_workspace(
            step, region, plan->scratch_offset + (size_t)share.index * plan->scratch_bytes);
        sum_bias_gradient(step, region->nodes, share);
        for (int64_t chunk = 0; chunk < plan->chunks; chunk++) {
            plan->algorithm->rearrange(&work, chunk);
            claimed = 0;
#pragma omp barrier
            plan->algorithm->multiply(&work, chunk);
#pragma omp barrier
        }
    }
    return true;
}

const Rule cpu_batch_product = {
    .match = match_batch, .plan = plan_batch, .run = run_batch, .plan_bytes = sizeof(BatchPlan)};

/* ---- oneDNN ---- */

static int match_onednn(const Planning *planning, int first)
{
    return match_method(planning, first, METHOD_ONEDNN);
}

static bool plan_onednn(const Planning *planning, Region *region)
{
    const Program *program = planning->program;
    const Node *node = region->nodes;
    OnednnPlan *plan = region->plan;
    bool is_adjoint = product_geometry(node).is_adjoint;
    OnednnRequest request = {
        .product = product_of(program, node),
        .bias = node_operand(node, OPERAND_BIAS) && node->pass != PASS_BACKWARD && !is_adjoint,
        .relu = region->count > 1 && !is_adjoint,
        .bf16 = planning->choices[region->first].in_bf16,
        .implementation = planning->choices[region->first].implementation,
        .threads = plan->plan.threads,
    };
    plan->onednn = onednn_create(&request, planning->error);
    /* A winner was timed alone. With a ReLU or other threads, oneDNN may not offer it. */
    if (!plan->onednn && program->graph->node_count > 1 && request.implementation > 0) {
        request.implementation = 0;
        plan->onednn = onednn_create(&request, planning->error);
    }
    if (!plan->onednn) {
        return error_within(planning->error, "layer '%s'", node_name(program, node));
    }
    region->workspace_bytes = onednn_workspace_bytes(plan->onednn);
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_FORMAT(region->reports->algorithm, "oneDNN %s%s", onednn_name(plan->onednn),
                choice_suffix(request.bf16));
    return true;
}

/* A transposed convolution's bias is on the side where oneDNN's convolution has none. */
static void finish_adjoint(const Step *step, const Region *region)
{
    const Node *node = region->nodes;
    Shape shape = node_result(node, 0)->shape;
    int64_t rows = step->program->key.batch * shape_rows(shape);
    Epilogue epilogue = epilogue_of(step, region);
    float *result = step_address(step, last_of(region)->outputs[0]);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        if (epilogue.bias || epilogue.relu) {
            step->kernels->matrix->finish_rows(&epilogue, result, share_of(share, rows, 1),
                                               shape.channels);
        }
        sum_bias_gradient(step, node, share);
    }
}

static bool run_onednn(Step *step, const Region *region)
{
    const OnednnPlan *plan = region->plan;
    float *operands[ONEDNN_COUNT];
    find_operands(step, region, operands);
    if (!onednn_run(plan->onednn, operands, step_workspace(step, region, 0), step->error)) {
        return false;
    }
    if (product_geometry(region->nodes).is_adjoint && region->nodes->pass != PASS_BACKWARD) {
        finish_adjoint(step, region);
    }
    return true;
}

static void release_onednn(void *plan)
{
    OnednnProduct *onednn = ((OnednnPlan *)plan)->onednn;
    if (onednn) {
        onednn_destroy(onednn);
    }
}

const Rule cpu_onednn_product = {.match = match_onednn,
                                 .plan = plan_onednn,
                                 .run = run_onednn,
                                 .release = release_onednn,
                                 .plan_bytes = sizeof(OnednnPlan)};
