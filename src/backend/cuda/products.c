/* Linear and convolution layers. The product goes to cuBLAS or cuDNN. One kernel then adds the bias
 * and activates; going backward, one takes the activation's derivative and the bias's gradient. A
 * tail or a batchnorm beside the product may do that in its place. */
#include "backend/cuda/products.h"

#include "backend/cuda/epilogue.h"
#include "backend/cuda/fork.h"
#include "backend/cuda/framing.h"
#include "backend/cuda/perceptron.h"
#include "backend/cuda/rule.h"

typedef struct {
    RegionPlan region;
    Fusion fusion;
    WeightCopy copy;
    Framing framing;
    size_t library_offset; /* of cuDNN's part of the workspace */
    Convolution *convolution;
    BoundOperands operands; /* the convolution's, made at activation */
} ProductPlan;

static Fusion fusion_at(const Program *program, int first)
{
    Fusion fusion = fusion_of_product(program, first);
    if (!fusion.main) {
        return fusion_of_bias_gradient(program, first);
    }
    bool activates = fusion.main->pass == PASS_FORWARD && !fusion_lends_bias(program, fusion.main);
    return activates ? fusion : fusion_without_activation(fusion);
}

static int match(const Program *program, int first)
{
    return fusion_at(program, first).length;
}

/* ---- Running ---- */

void *product_weights(const Context *context, const Node *node, WeightCopy copy)
{
    if (copy.exists) {
        return context_copies(context) + copy.offset;
    }
    return node->pass == PASS_WEIGHTS ? context_address(context, node->outputs[OPERAND_WEIGHT])
                                      : context_operand(context, node, OPERAND_WEIGHT);
}

static void *result_address(const Context *context, const Region *region)
{
    return context_address(context, region->nodes[region->count - 1].outputs[0]);
}

ProductOperands product_operands(const Context *context, const Region *region, const Node *node,
                                 WeightCopy copy)
{
    void *source = context_address(context, node->inputs[0]);
    void *result = result_address(context, region);
    void *x = node->pass == PASS_FORWARD    ? source
              : node->pass == PASS_BACKWARD ? result
                                            : context_operand(context, node, OPERAND_SOURCE);
    void *y = node->pass == PASS_FORWARD ? result : source;
    bool is_adjoint = product_geometry(node).is_adjoint;
    return (ProductOperands){is_adjoint ? y : x, product_weights(context, node, copy),
                             is_adjoint ? x : y};
}

static ProductOperands operands_of(const Context *context, const Region *region)
{
    const ProductPlan *plan = region->plan;
    return product_operands(context, region, plan->fusion.main, plan->copy);
}

Gemm linear_gemm(const Context *context, const Node *node, ProductOperands operands, int rows)
{
    Extent in = context_extent(context, node_operand(node, OPERAND_SOURCE));
    Extent out = context_extent(context, node_result(node, 0));
    Gemm gemm = {.precision = context->program->key.precision, .rows = rows};
    if (node->pass == PASS_FORWARD) {
        gemm.columns = gemm.result_stride = out.stride;
        gemm.depth = in.stride;
        gemm.left = (Matrix){operands.input, in.stride, false};
        gemm.right = (Matrix){operands.weights, in.stride, true};
        gemm.result = operands.output;
    } else if (node->pass == PASS_BACKWARD) {
        gemm.columns = gemm.result_stride = in.stride;
        gemm.depth = out.stride;
        gemm.left = (Matrix){operands.output, out.stride, false};
        gemm.right = (Matrix){operands.weights, in.stride, false};
        gemm.result = operands.input;
    } else {
        gemm.rows = out.channels;
        gemm.columns = gemm.result_stride = in.channels;
        gemm.depth = rows;
        gemm.left = (Matrix){operands.output, out.stride, true};
        gemm.right = (Matrix){operands.input, in.stride, false};
        gemm.result = operands.weights;
        gemm.result_is_fp32 = true;
    }
    return gemm;
}

static bool multiply(const Context *context, const Region *region)
{
    const ProductPlan *plan = region->plan;
    ProductOperands operands = operands_of(context, region);
    if (plan->convolution) {
        char *workspace = context_workspace(context, region);
        return framing_copy_in(context, &plan->framing, operands, workspace) &&
               convolution_run(context->gpu, context->queue, plan->convolution, &plan->operands,
                               context->error) &&
               framing_copy_out(context, &plan->framing, operands, workspace);
    }
    const Node *node = plan->fusion.main;
    Gemm gemm =
        linear_gemm(context, node, operands, context_extent(context, node_result(node, 0)).rows);
    return gpu_multiply(context->gpu, &gemm, context->error);
}

static bool finish_forward(const Context *context, const Region *region, Fusion fusion)
{
    void *output = result_address(context, region);
    Epilogue epilogue = {
        .extent = context_extent(context, fusion.main->outputs[0]),
        .curve = node_curve(fusion.activation),
        .source = output,
        .bias = context_operand(context, fusion.main, OPERAND_BIAS),
        .result = output,
    };
    return (!epilogue.bias && !fusion.activation) ||
           CUDA_CALL(context->error, launch_epilogue(context->queue, &epilogue));
}

static bool take_bias_gradient(const Context *context, const Region *region, Fusion fusion)
{
    EpilogueGradient gradient = {
        .extent = context_extent(context, node_result(fusion.main, 0)),
        .curve = node_curve(fusion.activation),
        .gradient = context_address(context, region->nodes->inputs[0]),
        .bias_gradient = context_address(context, fusion.main->outputs[OPERAND_BIAS]),
        .scratch = context_column_scratch(context, region),
    };
    if (fusion.activation) {
        gradient.kept = context_address(context, op_activation_kept(fusion.activation));
        gradient.result = context_address(context, fusion.activation->outputs[0]);
    }
    return !gradient.bias_gradient ||
           CUDA_CALL(context->error, launch_epilogue_gradient(context->queue, &gradient));
}

static bool run(const Context *context, const Region *region)
{
    Fusion fusion = ((const ProductPlan *)region->plan)->fusion;
    bool lends_bias = fusion_lends_bias(context->program, fusion.main);
    switch (fusion.main->pass) {
    case PASS_FORWARD:
        return multiply(context, region) && (lends_bias || finish_forward(context, region, fusion));
    case PASS_BACKWARD:
        return multiply(context, region);
    default:
        return (lends_bias || take_bias_gradient(context, region, fusion)) &&
               fork_run(context, region, multiply);
    }
}

/* ---- Planning ---- */

/* Grouped filters have no padding within them, so they are copied as one row. */
static Packing packing_of(const Context *context, const Node *node, const Framing *framing)
{
    Geometry geometry = product_geometry(node);
    int multiple = context->program->storage.channel_multiple;
    int filters = geometry.sliding.output.channels;
    int taps = window_taps(geometry.sliding.window);
    int channels = geometry.sliding.input.channels / geometry.groups;
    if (geometry.groups == 1) {
        return (Packing){.rows = filters,
                         .taps = taps,
                         .columns = channels,
                         .padded_rows = (int)round_up(filters, multiple),
                         .padded_columns = (int)round_up(channels, multiple)};
    }
    int64_t shown = (int64_t)framing->output.shown.channels * taps * channels;
    return (Packing){.rows = 1,
                     .taps = 1,
                     .columns = filters * taps * channels,
                     .padded_rows = 1,
                     .padded_columns = (int)round_up(shown, multiple)};
}

static WeightCopy plan_packing(const Context *context, const Region *region, const Node *node,
                               int operand, Packing packing)
{
    bool differs = context->queue.narrow || packing.rows != packing.padded_rows ||
                   packing.columns != packing.padded_columns;
    if (!differs) {
        return (WeightCopy){0};
    }

    const Value *weights = node_operand(node, operand);
    size_t bytes = (size_t)packing.padded_rows * packing.taps * packing.padded_columns *
                   context->program->storage.element_bytes;
    if (node->pass == PASS_WEIGHTS) {
        packing.copy_offset = context_take_copy(context, bytes);
        context_add_unpacking(context, region, node->outputs[operand], packing);
    } else if (!context_find_packing(context, weights, &packing)) {
        packing.copy_offset = context_take_copy(context, bytes);
        context_add_packing(context, region, weights, packing);
    }
    return (WeightCopy){true, packing.copy_offset};
}

/* cuBLAS writes an fp32 gradient of any size straight to its place; cuDNN cannot. */
static WeightCopy plan_copy(const Context *context, const Region *region, const Node *node,
                            const Framing *framing)
{
    return node_is(node, &op_linear, PASS_WEIGHTS)
               ? (WeightCopy){0}
               : plan_packing(context, region, node, OPERAND_WEIGHT,
                              packing_of(context, node, framing));
}

WeightCopy linear_plan_bias_copy(const Context *context, const Region *region, const Node *node)
{
    Extent output = context_extent(context, node->outputs[0]);
    Packing row = {.rows = 1,
                   .taps = 1,
                   .columns = output.channels,
                   .padded_rows = 1,
                   .padded_columns = output.stride};
    return plan_packing(context, region, node, OPERAND_BIAS, row);
}

WeightCopy linear_plan_copy(const Context *context, const Region *region, const Node *node)
{
    return plan_copy(context, region, node, &(Framing){0});
}

static bool plan_convolution(const Context *context, Region *region, NodeReport *report)
{
    const Program *program = context->program;
    ProductPlan *plan = region->plan;
    const Node *node = plan->fusion.main;
    const Framing *framing = &plan->framing;
    if (!framing_plan(context, region, node, &plan->framing)) {
        return false;
    }
    ConvolutionProblem problem = {
        .name = node_problem(program, node),
        .barred = program->barred,
        .key = program->key,
        .pass = framing->pass,
        .input = framing->input.shown,
        .output = framing->output.shown,
        .window = framing->window,
        .groups = framing->groups,
    };
    const char *preferred = rulings_find(program->preferred, problem.name.text);
    plan->convolution = convolution_acquire(context->convolutions, context->gpu, &problem,
                                            preferred, context->error);
    if (!plan->convolution) {
        return false;
    }
    bool joined = report->joined;
    *report = convolution_report(plan->convolution);
    report->joined = joined;
    plan->library_offset = arena_take(&region->workspace_bytes, report->workspace_bytes);
    return true;
}

/* Going forward our kernel reads and writes the product's result. Going backward the library reads
 * the gradient that the kernel has summed. */
static void report_kernel_bytes(const Program *program, const Region *region, Fusion fusion)
{
    const Node *node = fusion.main;
    bool forward = node->pass == PASS_FORWARD;
    bool has_bias = (forward ? node->inputs : node->outputs)[OPERAND_BIAS] != NULL;
    if (fusion.activation || (has_bias && !fusion_lends_bias(program, node))) {
        Size size = program_value_size(program, forward ? node->outputs[0] : node->inputs[0]);
        double pass = (double)program->key.batch * (double)size.per_sample;
        double bytes =
            fmax(program_report(program, node)->moved_bytes, region_bytes(program, region));
        region_report_bytes(region, bytes + (forward ? 2 : 1) * pass);
    }
}

static const char *passed_over(const Context *context, const Region *region, const Node *node)
{
    const char *perceptron = perceptron_passed_over(context->program, region->first);
    return *perceptron || node != region->nodes ? perceptron : epilogue_passed_over(context, node);
}

static bool plan_product(const Context *context, Region *region)
{
    const Program *program = context->program;
    ProductPlan *plan = region->plan;
    plan->fusion = fusion_at(program, region->first);
    const Node *node = plan->fusion.main;

    region_report(region, "own kernel, with the bias");
    NodeReport *report = program_report(program, node);
    TEXT_COPY(report->algorithm, "cuBLAS");
    TEXT_COPY(report->passed_over, passed_over(context, region, node));
    report->tensor_cores = program->key.precision != PRECISION_FP32;
    if (node_is_convolution(node) && !plan_convolution(context, region, report)) {
        return false;
    }
    plan->copy = plan_copy(context, region, node, &plan->framing);
    report_kernel_bytes(program, region, plan->fusion);

    if (node->pass == PASS_WEIGHTS) {
        context_plan_column_sums(context, region, context_extent(context, node_result(node, 0)));
        region->stores_all = true; /* the library reads the activation's result from memory */
        plan->region.may_fork = value_is_state(node->outputs[OPERAND_WEIGHT]);
    }
    return true;
}

static bool bind(const Context *context, const Region *region)
{
    ProductPlan *plan = region->plan;
    if (!plan->convolution) {
        return true;
    }
    engines_unbind(plan->operands.pack);
    char *workspace = context_workspace(context, region);
    ProductOperands shown =
        framing_operands(&plan->framing, operands_of(context, region), workspace);
    return convolution_bind(plan->convolution, shown, workspace + plan->library_offset,
                            &plan->operands, context->error);
}

static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    const ProductPlan *plan = region->plan;
    return !plan->convolution ||
           convolution_nominate(context->gpu, plan->convolution, nominee, context->error);
}

static void release(const Context *context, void *region_plan)
{
    ProductPlan *plan = region_plan;
    engines_unbind(plan->operands.pack);
    convolution_release(context->convolutions, plan->convolution);
}

const Rule cuda_product = {.match = match,
                           .plan = plan_product,
                           .plan_bytes = sizeof(ProductPlan),
                           .run = run,
                           .bind = bind,
                           .nominate = nominate,
                           .release = release};
