/* Batchnorm, with the addition and the activation after it and, if it has few rows, a bias and an
 * activation before it. */
#include "backend/cuda/batchnorm.h"

static size_t moments_bytes(Extent extent)
{
    return BATCHNORM_SAVED_ROWS * (size_t)extent.stride * sizeof(float);
}

void *batchnorm_after_moments(const Batchnorm *norm)
{
    return (char *)norm->saved + moments_bytes(norm->extent);
}

static NormPrologue prologue_of(const Context *context, const Region *region,
                                const Node *activation)
{
    NormPrologue prologue = {.curve = node_curve(activation)};
    void *bias = context_address(context, region_borrowed_bias(region));
    if (activation && activation->pass == PASS_FORWARD) {
        prologue.source = context_address(context, activation->inputs[0]);
        prologue.bias = bias;
        prologue.result = context_address(context, activation->outputs[0]);
    } else if (activation) {
        prologue.kept = context_address(context, op_activation_kept(activation));
        prologue.bias_gradient = bias;
    }
    return prologue;
}

Batchnorm batchnorm_of_node(const Context *context, const Node *node)
{
    Batchnorm norm = {
        .extent = context_extent(context, node_operand(node, OPERAND_SOURCE)),
        .by_batch = op_batchnorm_is_by_batch(node, context->program->key.batch),
        .tracks = op_batchnorm_tracks(node, context->program->key.batch),
        .momentum = node->attributes.momentum,
        .epsilon = node->attributes.epsilon,
        .input = context_operand(context, node, OPERAND_SOURCE),
        .result = context_address(context, node->outputs[0]),
        .weight = context_operand(context, node, OPERAND_WEIGHT),
        .bias = context_operand(context, node, OPERAND_BIAS),
        .saved = context_address(context, node_saved(node)),
    };
    if (node->pass == PASS_FORWARD) {
        norm.running_mean = context_operand(context, node, OPERAND_RUNNING_MEAN);
        norm.running_variance = context_operand(context, node, OPERAND_RUNNING_VARIANCE);
        norm.batches_tracked = context_operand(context, node, OPERAND_BATCHES_TRACKED);
    } else {
        norm.weight_gradient = context_address(context, node->outputs[OPERAND_WEIGHT]);
        norm.bias_gradient = context_address(context, node->outputs[OPERAND_BIAS]);
    }
    return norm;
}

Batchnorm batchnorm_of_region(const Context *context, const Region *region)
{
    const BatchnormPlan *plan = region->plan;
    Batchnorm norm = batchnorm_of_node(context, plan->fusion.norm.main);
    norm.at_once = plan->fusion.is_at_once;
    norm.prologue = prologue_of(context, region, plan->fusion.earlier_activation);
    norm.neighbours = norm_neighbours(context, plan->values);
    norm.result = context_address(context, plan->values.result);
    norm.coefficients = (float *)context_workspace(context, region);
    norm.scratch = context_column_scratch(context, region);
    if (plan->has_gates) {
        norm.neighbours.gates = batchnorm_after_moments(&norm);
        norm.neighbours.kept = NULL;
    }
    return norm;
}

static bool run(const Context *context, const Region *region)
{
    Batchnorm norm = batchnorm_of_region(context, region);
    return region->nodes->pass == PASS_FORWARD
               ? CUDA_CALL(context->error, launch_batchnorm_forward(context->queue, &norm))
               : CUDA_CALL(context->error, launch_batchnorm_backward(context->queue, &norm));
}

static int match(const Program *program, int first)
{
    return fusion_of_batchnorm(program, first).length;
}

/* After an addition, the backward pass cannot work a ReLU's input out again. Its gates are a
 * sixteenth of the bytes of its output. */
static bool saves_gates(const Program *program, Fusion fusion)
{
    return fusion.add && fusion.activation && op_is_relu(fusion.activation) &&
           program_buffer(program, node_saved(fusion.main))->reads > 0;
}

const BatchnormPlan *batchnorm_forward_plan(const Program *program, const Node *node)
{
    return program_region_of(program, program_buffer(program, node_saved(node))->first_node)->plan;
}

static bool finds_gates(const Program *program, const BatchnormPlan *plan)
{
    const Node *node = plan->fusion.norm.main;
    const BatchnormPlan *forward = batchnorm_forward_plan(program, node);
    return forward->has_gates && plan->values.kept == forward->values.result &&
           node_saved(forward->fusion.norm.main) == node_saved(node);
}

double batchnorm_tensor_bytes(const Program *program, const Value *value)
{
    return value
               ? (double)program->key.batch * (double)program_value_size(program, value).per_sample
               : 0;
}

double batchnorm_neighbours_bytes(const Program *program, const BatchnormPlan *plan)
{
    NormValues values = plan->values;
    double tensor = batchnorm_tensor_bytes(program, node_result(plan->fusion.norm.main, 0));
    return batchnorm_tensor_bytes(program, values.gradient) +
           batchnorm_tensor_bytes(program, values.addend) +
           (plan->has_gates ? tensor / PACKET_BYTES : batchnorm_tensor_bytes(program, values.kept));
}

/* Both of the passes over the tensor count, though a cache may serve the second. */
static double moved_bytes(const Program *program, const BatchnormPlan *plan)
{
    const Node *node = plan->fusion.norm.main;
    NormValues values = plan->values;
    double tensor = batchnorm_tensor_bytes(program, node_operand(node, OPERAND_SOURCE));
    double neighbours = batchnorm_neighbours_bytes(program, plan);
    double prologue = plan->fusion.earlier_activation ? tensor : 0;
    if (node->pass == PASS_FORWARD) {
        double summed = op_batchnorm_is_by_batch(node, program->key.batch) ? tensor : 0;
        return 2 * prologue + summed + 2 * tensor + neighbours;
    }
    double passed = values.passed_gradient ? tensor : 0;
    double applied = (values.passed_gradient ? passed : neighbours) + 2 * tensor + prologue;
    return neighbours + tensor + passed + (values.result ? applied : 0);
}

void batchnorm_plan(const Context *context, Region *region, BatchnormFusion fusion)
{
    const Program *program = context->program;
    BatchnormPlan *plan = region->plan;
    plan->fusion = fusion;
    plan->values = fusion_norm_values(program, fusion.norm);
    region->lender = fusion.lender;
    const Node *node = fusion.norm.main;
    const Value *input = node_operand(node, OPERAND_SOURCE);
    Extent extent = context_extent(context, input);

    if (node->pass == PASS_FORWARD) {
        plan->has_gates = saves_gates(program, fusion.norm);
        region->saves_jointly = plan->has_gates || region->lender || fusion.pool;
    } else {
        plan->has_gates = finds_gates(program, plan);
        if (region->lender) {
            plan->values.result = fusion.earlier_activation->outputs[0];
        }
    }
    size_t packets = program_value_size(program, input).per_sample / PACKET_BYTES;
    program_report(program, node)->saved =
        (Size){.per_sample = plan->has_gates ? packets : 0, .fixed = moments_bytes(extent)};
    if (fusion.partner) {
        program_report(program, fusion.partner)->saved = (Size){.fixed = moments_bytes(extent)};
    }
    arena_take(&region->workspace_bytes,
               BATCHNORM_COEFFICIENT_ROWS * (size_t)extent.stride * sizeof(float));
    context_plan_column_sums(context, region, extent);
}

static bool plan_batchnorm(const Context *context, Region *region)
{
    const Program *program = context->program;
    const BatchnormPlan *plan = region->plan;
    batchnorm_plan(context, region, fusion_of_batchnorm(program, region->first));
    if (plan->fusion.is_at_once) {
        region_report(region, region->count > 1 ? "own kernel, fused" : "own kernel");
        region_report_engine(region, BATCHNORM_AT_ONCE_ENGINE);
    } else {
        region_report(region, region->count > 1 ? "own kernels, fused" : "own kernels");
    }
    region_report_bytes(region, moved_bytes(program, plan));
    return true;
}

const Rule cuda_batchnorm = {
    .match = match, .plan = plan_batchnorm, .plan_bytes = sizeof(BatchnormPlan), .run = run};
