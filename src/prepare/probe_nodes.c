/* Probes a region of a model's own nodes: follows them on the plain path, runs them, and compares.
 */
#include "prepare/probe.h"

#include "ops/curves.h"
#include "program/fusions.h"

/* Far more than a norm's output is off by in fp32. */
#define NEAR_A_CORNER 1e-3

static bool is_stored(const Probe *probe, const Value *value)
{
    return !program_buffer(probe->program, value)->internal;
}

/* Once a region that saves jointly has run: takes what it stored, and saves again from that. */
static bool adopt_stored(Probe *probe, const Region *region, const Node *saver)
{
    bool going = true;
    for (const Node *node = region->nodes; going && node < region->nodes + region->count; node++) {
        if (node == saver && node != region->nodes) {
            interpreter_run(&probe->plain, node);
        }
        going = !is_stored(probe, node->outputs[0]) || probe_read(probe, node->outputs[0]);
    }
    return going;
}

/* What a node saves has a form that only the device knows, so its forward pass runs first. A
 * recurrent ReLU may then have decided otherwise by rounding, so the device's output is taken. */
static bool make_saved(Probe *probe, const Node *node, const StepInputs *inputs)
{
    const Value *saved = node_saved(node);
    if (!saved || node->pass == PASS_FORWARD || array_of(&probe->plain, saved)) {
        return true;
    }
    const Program *program = probe->program;
    const Node *forward = program_producer(program, saved);
    const Region *region = program_region_of(program, program_index(program, forward));
    const Node *last = region->saves_jointly ? region->nodes + region->count - 1 : forward;
    for (const Node *each = region->nodes; each <= last; each++) {
        if (!probe_provide_inputs(probe, each)) {
            return false;
        }
        interpreter_run(&probe->plain, each);
    }
    StepResult unused;
    return probe_run(probe, region, inputs, &unused) &&
           (!region->saves_jointly || adopt_stored(probe, region, forward)) &&
           (!node->op->is_recurrent || probe_read(probe, forward->outputs[0]));
}

static bool is_near_a_corner(const Node *activation, double input)
{
    return fabs(curve_margin(node_curve(activation), input)) < NEAR_A_CORNER;
}

/* The device may find a value on the other side of a corner, so it is given no gradient there. */
static bool avoid_corners(Probe *probe, const Node *activation, const Value *gradient)
{
    const double *input = array_of(&probe->plain, node_operand(activation, 0));
    double *numbers = array_of(&probe->plain, gradient);
    for (int64_t i = 0; i < count_of(&probe->plain, gradient); i++) {
        if (is_near_a_corner(activation, input[i])) {
            numbers[i] = 0;
        }
    }
    return probe_write(probe, gradient, numbers);
}

/* Likewise for the gradient of a pooling after the activation, and each value under a window. */
static bool avoid_pooled_corners(Probe *probe, BatchnormFusion run, const Value *gradient)
{
    const Node *activation = run.norm.activation;
    const double *input = array_of(&probe->plain, node_operand(activation, 0));
    double *numbers = array_of(&probe->plain, gradient);
    for (int64_t i = 0; i < count_of(&probe->plain, gradient); i++) {
        for (int tap = 0; tap < window_taps(run.pool->attributes.window); tap++) {
            int64_t under = window_element_under(run.pool, i, tap);
            numbers[i] = under >= 0 && is_near_a_corner(activation, input[under]) ? 0 : numbers[i];
        }
    }
    return probe_write(probe, gradient, numbers);
}

static bool follow_pooled(Probe *probe, const Region *region)
{
    BatchnormFusion run = fusion_of_pooled_batchnorm(probe->program, region->first);
    if (run.length != region->count || !run.norm.activation || run.pool->pass == PASS_FORWARD) {
        return true;
    }
    NormValues values = fusion_norm_values(probe->program, run.norm);
    return probe_provide_inputs(probe, region->nodes) &&
           avoid_pooled_corners(probe, run, values.gradient) &&
           (!values.addend || avoid_pooled_corners(probe, run, values.addend));
}

/* For a region that works an activation's input out again, after its norm's forward pass has run.
 */
static bool follow_recomputed(Probe *probe, const Region *region)
{
    Fusion fusion = fusion_of_norm(probe->program, region->first);
    const Node *activation = fusion.activation;
    if (fusion.length == 0 || !activation ||
        !fusion_recomputes_at(probe->program, program_index(probe->program, activation))) {
        return true;
    }
    if (!probe_provide_inputs(probe, activation->primal) ||
        !probe_provide_inputs(probe, region->nodes)) {
        return false;
    }
    interpreter_run(&probe->plain, activation->primal);
    NormValues values = fusion_norm_values(probe->program, fusion);
    return avoid_corners(probe, activation, values.gradient) &&
           (!values.addend || avoid_corners(probe, activation, values.addend));
}

/* A copy of the distinct samples' values, each times its repeats to the given power. */
static double *weighted(Probe *probe, const Value *value, int power)
{
    const double *values = array_of(&probe->plain, value);
    int64_t size = shape_size(value->shape);
    double *result = probe_array(probe, probe->distinct * size);
    for (int which = 0; which < probe->distinct; which++) {
        double factor = pow(probe_repeats(probe, which), power);
        for (int64_t i = which * size; i < (which + 1) * size; i++) {
            result[i] = factor * values[i];
        }
    }
    return result;
}

/* A sample counts in parameters' gradients as often as it comes in the batch. */
static void follow_backward(Probe *probe, const Node *node)
{
    Interpreter *plain = &probe->plain;
    double *unweighted[MAX_OPERANDS] = {0};
    for (int i = 0; i < node_result_count(node); i++) {
        unweighted[i] = array_of(plain, node->inputs[i]);
        if (unweighted[i]) {
            interpreter_bind(plain, node->inputs[i], weighted(probe, node->inputs[i], 1));
        }
    }
    interpreter_run(plain, node);
    for (int i = node_result_count(node) - 1; i >= 0; i--) {
        if (unweighted[i]) {
            interpreter_bind(plain, node->inputs[i], unweighted[i]);
        }
    }
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (node->outputs[i] && value_has_batch(node->outputs[i])) {
            interpreter_bind(plain, node->outputs[i], weighted(probe, node->outputs[i], -1));
        }
    }
}

static bool sums_over_batch(const Node *node)
{
    bool gives_weights = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        gives_weights |= node->outputs[i] && !value_has_batch(node->outputs[i]);
    }
    return node->primal && value_has_batch(node_result(node, 0)) && gives_weights;
}

static bool lends_bias(const Probe *probe, const Node *node)
{
    return node_is_product(node) && fusion_lends_bias(probe->program, node);
}

static bool follow(Probe *probe, const Node *node)
{
    if (!probe_provide_inputs(probe, node)) {
        return false;
    }
    if (sums_over_batch(node)) {
        follow_backward(probe, node);
    } else if (lends_bias(probe, node)) {
        Node bare = *node;
        bare.inputs[OPERAND_BIAS] = NULL;
        interpreter_run(&probe->plain, &bare);
    } else {
        interpreter_run(&probe->plain, node);
    }
    return true;
}

bool probe_compare_whole(Probe *probe, const Value *value, Yardstick yardstick)
{
    const Rehearsal *rehearsal = probe->rehearsal;
    if (!value_is_state(value)) {
        return probe_compare_by(probe, value, yardstick);
    }
    Block found;
    if (!rehearsal_read(rehearsal, value->state, &found)) {
        return false;
    }
    const Parameter *parameter = model_parameter(probe->program->model, value);
    agreement_compare(&probe->agreement, yardstick, (const float *)found.data + parameter->offset,
                      array_of(&probe->plain, value), (Range){0, parameter->size});
    block_free(&found);
    return true;
}

bool probe_compare_gradient(Probe *probe, const Node *node, int index, bool follows_rounding)
{
    const Value *gradient = node->outputs[index];
    int64_t size = shape_size(gradient->shape);
    Phrase name = {"the sum of the gradients"};
    if (node->primal) {
        const Value *weight = node_operand(node, index);
        TEXT_FORMAT(name.text, "the gradient of %s",
                    value_is_state(weight) ? model_parameter(probe->program->model, weight)->name
                                           : "a computed weight");
    }

    /* A plain fp32 sum of exact values is held to that, or some of its rows could go missing. */
    bool is_exact =
        !node->primal || (gradient->type.rank == 1 && !node->op->is_recurrent && !follows_rounding);
    Precision precision = is_exact ? PRECISION_FP32 : probe->program->key.precision;

    /* Each is a sum over the rows, and a few such sums may all be small by chance. */
    double rows = (double)rows_of(&probe->plain, node_result(node, 0));
    double natural =
        probe_repeats(probe, 0) * sqrt(rows) * probe_gradient_size(probe, node_result(node, 0));
    double typical = root_mean_square(array_of(&probe->plain, gradient), size);
    return probe_compare_whole(probe, gradient,
                               (Yardstick){name.text, probe_tolerance(probe, precision),
                                           fmax(typical, natural / (2 * (double)size))});
}

static bool compare_output(Probe *probe, const Node *node, int index, bool follows_rounding)
{
    const Value *output = node->outputs[index];
    if (!output || output->type.scalar == SCALAR_OPAQUE || !is_stored(probe, output) ||
        (index == OPERAND_BIAS && lends_bias(probe, node))) {
        return true;
    }
    const char *name = node->pass == PASS_FORWARD ? "the output" : "the input's gradient";
    double largest = node->op->largest_rows ? node->op->largest_rows(node) : 0;
    if (largest > 0) {
        return probe_compare_above(probe, output, name, largest);
    }
    return value_has_batch(output) || node->pass == PASS_FORWARD
               ? probe_compare(probe, output, name, 1)
               : probe_compare_gradient(probe, node, index, follows_rounding);
}

/* Running statistics are fp32 in every precision. */
static bool compare_statistic(Probe *probe, const Value *input)
{
    if (!input || !value_is_state(input) || input->state != STATE_STATISTICS) {
        return true;
    }
    const char *name = model_parameter(probe->program->model, input)->name;
    return probe_compare_whole(probe, input,
                               (Yardstick){name, probe_tolerance(probe, PRECISION_FP32), 1});
}

/* A norm may magnify the rounding of what its region has stored for it. So that is compared first,
 * and the plain path goes on from the device's. */
static bool adopt_rounding(Probe *probe, const Node *node)
{
    const Region *region = probe->region;
    if (!region->saves_jointly || region_find(region, &op_batchnorm) != node + 1) {
        return true;
    }
    StepResult unused;
    return probe_run(probe, region, &probe->plain.step, &unused) &&
           compare_output(probe, node, 0, false) && probe_read(probe, node->outputs[0]) &&
           rehearsal_write(probe->rehearsal, STATE_STATISTICS, probe->weights.statistics);
}

bool probe_nodes(Probe *probe, const Region *region)
{
    const Node *end = region->nodes + region->count;
    StepInputs *inputs = &probe->plain.step;
    inputs->dropout_scale = 1;

    bool going = true;
    for (const Node *node = region->nodes; going && node < end; node++) {
        going = make_saved(probe, node, inputs);
    }
    going = going && follow_recomputed(probe, region) && follow_pooled(probe, region) &&
            probe_add_borrowed_bias(probe, region);
    for (const Node *node = region->nodes; going && node < end; node++) {
        going = follow(probe, node) && adopt_rounding(probe, node);
    }
    StepResult unused;
    going = going && probe_run(probe, region, inputs, &unused);

    bool has_rounded = false;
    for (const Node *node = region->nodes; node < end; node++) {
        for (int i = 0; going && i < MAX_OPERANDS; i++) {
            going = compare_output(probe, node, i, has_rounded) &&
                    compare_statistic(probe, node->inputs[i]);
        }
        has_rounded |= node->attributes.activation != ACTIVATION_RELU;
    }
    return going && probe_compare_borrowed_gradient(probe, region);
}
