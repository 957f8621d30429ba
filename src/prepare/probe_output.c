/* Probes an output layer that runs in chunks with its loss. A whole batch's logits would take the
 * plain path hours, so the batch is a few distinct rows, repeated equally in a shuffled order. Its
 * mean loss and its weights' gradient are then those of the few. */
#include "prepare/probe.h"

#include "ops/ops.h"
#include "program/fusions.h"

enum {
    LEAST_DISTINCT_ROWS = 7,
    ROWS_SEED = 29,
};

typedef struct {
    Probe *probe;
    int64_t count;     /* of the batch's rows */
    int distinct;      /* which divides that */
    Permutation order; /* row r is the distinct row order(r) % distinct */
    Interpreter plain; /* whose samples are the distinct rows */
} Rows;

void probe_follow_by_rows(Interpreter *plain, const Node *node)
{
    Value values[NODE_VALUES];
    Node flat = *node;
    for (int i = 0; i < NODE_VALUES; i++) {
        const Value *value = node_value(node, i);
        if (value && value_has_batch(value)) {
            values[i] = *value;
            values[i].shape = shape_vector(value->shape.channels);
            values[i].type = type_of_batch(value->type.scalar, values[i].shape);
            *(i < MAX_OPERANDS ? &flat.inputs[i] : &flat.outputs[i - MAX_OPERANDS]) = &values[i];
        }
    }
    interpreter_run(plain, &flat);
}

/* A whole batch of a value, from its distinct rows times a factor. */
static double *repeat_rows(const Rows *rows, const Value *value, double factor)
{
    int64_t width = value->shape.channels;
    const double *few = array_of(&rows->plain, value);
    double *all = probe_array(rows->probe, rows->count * width);
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t which = permutation_at(rows->order, (uint32_t)row) % (uint32_t)rows->distinct;
        for (int64_t i = 0; i < width; i++) {
            all[row * width + i] = factor * few[which * width + i];
        }
    }
    return all;
}

/* The distinct rows are the first of the random ones that the probe has for a value. */
static bool give_rows(Rows *rows, const Value *value, double *numbers)
{
    interpreter_bind(&rows->plain, value, numbers);
    return !value_has_batch(value) || probe_write(rows->probe, value, repeat_rows(rows, value, 1));
}

static bool give_inputs(Rows *rows, OutputFusion fusion)
{
    Probe *probe = rows->probe;
    const Value *targets = fusion.loss->inputs[1];
    bool going = probe_provide_inputs(probe, fusion.forward) &&
                 give_rows(rows, targets, probe_random_targets(probe, targets));
    for (int i = 0; going && i < MAX_OPERANDS; i++) {
        const Value *input = fusion.forward->inputs[i];
        going = !input || give_rows(rows, input, array_of(&probe->plain, input));
    }
    return going;
}

/* A view between two of the region's nodes is another value for the same numbers. */
static void follow_region(Rows *rows, OutputFusion fusion)
{
    probe_follow_by_rows(&rows->plain, fusion.forward);
    interpreter_bind(&rows->plain, fusion.loss->inputs[0],
                     array_of(&rows->plain, fusion.forward->outputs[0]));
    for (const Node *node = fusion.loss; node < fusion.forward + fusion.length; node++) {
        if (node != fusion.loss) {
            interpreter_bind(&rows->plain, node->inputs[0],
                             array_of(&rows->plain, fusion.loss->outputs[0]));
        }
        probe_follow_by_rows(&rows->plain, node);
    }
}

/* A row of a weight's gradient is a sum of a few large terms, from its class's labels, and of many
 * small ones. The large ones set the scale of its errors. */
static bool compare_gradients(Rows *rows, OutputFusion fusion)
{
    Probe *probe = rows->probe;
    double tolerance = probe_tolerance(probe, probe->program->key.precision);
    bool going = true;
    for (int i = OPERAND_WEIGHT; fusion.weights && going && i <= OPERAND_BIAS; i++) {
        const Value *gradient = fusion.weights->outputs[i];
        if (gradient) {
            interpreter_bind(&probe->plain, gradient, array_of(&rows->plain, gradient));
            going = probe_compare_whole(probe, gradient,
                                        (Yardstick){"the gradient of the output layer's weights",
                                                    tolerance, 1.0 / rows->distinct});
        }
    }
    if (going && fusion.backward) {
        const Value *gradient = fusion.backward->outputs[OPERAND_SOURCE];
        double share = (double)rows->distinct / (double)rows->count;
        interpreter_bind(&probe->plain, gradient, repeat_rows(rows, gradient, share));
        going = probe_compare_above(probe, gradient, "the input's gradient", 0);
    }
    return going;
}

bool probe_output(Probe *probe, const Region *region)
{
    const Program *program = probe->program;
    OutputFusion fusion = fusion_of_output(program, region->first);
    Rows rows = {probe, .count = rows_of(&probe->plain, fusion.forward->outputs[0])};
    rows.distinct = (int)smaller(LEAST_DISTINCT_ROWS, rows.count);
    while (rows.count % rows.distinct != 0) {
        rows.distinct++;
    }
    rows.order = permutation_make((uint32_t)rows.count, ROWS_SEED);
    interpreter_open(&rows.plain, program->graph, rows.distinct);
    rows.plain.step = probe->plain.step;
    rows.plain.class_weights = probe->plain.class_weights;

    StepResult result;
    bool going =
        give_inputs(&rows, fusion) && probe_run(probe, region, &probe->plain.step, &result);
    if (going) {
        follow_region(&rows, fusion);
        /* The metric is left out, since rounding may favour either of two logits. */
        Yardstick yardstick = {"the loss", probe_tolerance(probe, program->key.precision), 1};
        agreement_compare(&probe->agreement, yardstick, &result.loss, &rows.plain.loss,
                          (Range){0, 1});
        probe_expect_scaled_gradients(probe);
        going = compare_gradients(&rows, fusion);
    }
    interpreter_close(&rows.plain);
    return going;
}
