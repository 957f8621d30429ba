/* Probes a perceptron that runs as one with its loss. The batch is a few distinct rows in a
 * shuffled order. A row is left out if it comes near a corner of any activation, where the device
 * might decide otherwise by rounding. */
#include "prepare/probe.h"

#include "ops/curves.h"
#include "ops/ops.h"
#include "program/perceptron.h"

#include <string.h>

enum {
    DRAWN_ROWS = 31,
    ROWS_SEED = 31,
};

/* Of a tensor's typical value; far more than it is off by in fp32. */
#define NEAR_A_CORNER 1e-4

typedef struct {
    Probe *probe;
    PerceptronFusion fusion;
    int64_t count;     /* of the batch's rows */
    Permutation order; /* row r is the drawn row used[order(r) % used_count] */
    int used[DRAWN_ROWS];
    int used_count;
    int repeats[DRAWN_ROWS];
    Interpreter few; /* whose samples are the drawn rows */
} Drawing;

static int drawn_row(const Drawing *rows, int64_t row)
{
    return rows->used[permutation_at(rows->order, (uint32_t)row) % (uint32_t)rows->used_count];
}

/* A whole batch of rows, from the drawn ones. */
static double *repeat_rows(const Drawing *rows, const double *few, int64_t width)
{
    double *all = probe_array(rows->probe, rows->count * width);
    for (int64_t row = 0; row < rows->count; row++) {
        memcpy(all + row * width, few + drawn_row(rows, row) * width, (size_t)width * sizeof *all);
    }
    return all;
}

/* Runs a node on the drawn rows. `source` is its first input, for which it may have another value,
 * if a view lies between. Returns its first output. */
static double *follow(Drawing *rows, const Node *node, double *source)
{
    interpreter_bind(&rows->few, node->inputs[0], source);
    probe_follow_by_rows(&rows->few, node);
    return array_of(&rows->few, node->outputs[0]);
}

static bool take_parameters(Drawing *rows, const Node *linear)
{
    bool going = true;
    for (int i = OPERAND_WEIGHT; going && i <= OPERAND_BIAS; i++) {
        const Value *parameter = linear->inputs[i];
        going = probe_provide_inputs(rows->probe, &(Node){linear->op, .inputs = {parameter}});
        if (parameter) {
            interpreter_bind(&rows->few, parameter, array_of(&rows->probe->plain, parameter));
        }
    }
    return going;
}

static bool nears_a_corner(const Drawing *rows, const Node *activation, int row)
{
    const double *inputs = array_of(&rows->few, activation->inputs[0]);
    int64_t width = activation->inputs[0]->shape.channels;
    double near = NEAR_A_CORNER * root_mean_square(inputs + row * width, width);
    for (int64_t i = row * width; i < (row + 1) * width; i++) {
        if (fabs(curve_margin(node_curve(activation), inputs[i])) < near) {
            return true;
        }
    }
    return false;
}

/* The last row is used in any case if no other is. */
static void choose_rows(Drawing *rows)
{
    for (int row = 0; row < DRAWN_ROWS; row++) {
        bool is_safe = true;
        for (int i = 0; i < rows->fusion.layer_count; i++) {
            const Node *activation = rows->fusion.layers[i].activation;
            is_safe &= !activation || !nears_a_corner(rows, activation, row);
        }
        if (is_safe || (row == DRAWN_ROWS - 1 && rows->used_count == 0)) {
            rows->used[rows->used_count++] = row;
        }
    }
    for (int64_t row = 0; row < rows->count; row++) {
        rows->repeats[drawn_row(rows, row)]++;
    }
}

/* Gives the device a batch of inputs, and the plain path the outputs for it. */
static bool follow_forward(Drawing *rows)
{
    Probe *probe = rows->probe;
    const Node *first = rows->fusion.layers[0].forward;
    const Value *input = first->inputs[OPERAND_SOURCE];
    double *inputs = probe_random_numbers(probe, (int64_t)DRAWN_ROWS * input->shape.channels);
    double *outputs = inputs;
    for (const Node *node = first; node < rows->fusion.loss; node++) {
        if (node->op == &op_linear && !take_parameters(rows, node)) {
            return false;
        }
        outputs = follow(rows, node, outputs);
    }
    choose_rows(rows);
    const Value *scored = rows->fusion.loss->inputs[0];
    interpreter_bind(&probe->plain, scored, repeat_rows(rows, outputs, scored->shape.channels));
    return probe_write(probe, input, repeat_rows(rows, inputs, input->shape.channels));
}

static bool follow_loss(Drawing *rows)
{
    Probe *probe = rows->probe;
    const Value *targets = rows->fusion.loss->inputs[1];
    int64_t width = count_of(&probe->plain, targets) / rows->count;
    double *few = probe_array(probe, DRAWN_ROWS * width);
    for (uint32_t i = 0; i < DRAWN_ROWS * width; i++) {
        few[i] = probe_random_target(&probe->program->model->task, ROWS_SEED, i);
    }
    if (!probe_write(probe, targets, repeat_rows(rows, few, width))) {
        return false;
    }
    interpreter_run(&probe->plain, rows->fusion.loss);
    return true;
}

/* The backward pass is linear in the gradient, so each drawn row takes the sum of its repeats'. */
static double *gather_gradient(const Drawing *rows)
{
    const Value *gradient = rows->fusion.loss->outputs[0];
    int64_t width = gradient->shape.channels;
    const double *all = array_of(&rows->probe->plain, gradient);
    double *few = probe_array(rows->probe, DRAWN_ROWS * width);
    for (int64_t row = 0; row < rows->count; row++) {
        double *sums = few + drawn_row(rows, row) * width;
        for (int64_t i = 0; i < width; i++) {
            sums[i] += all[row * width + i];
        }
    }
    return few;
}

/* A few sums may all be small by chance, so errors are measured against one term at least. */
static bool compare_parameters(Drawing *rows, const Node *weights)
{
    Probe *probe = rows->probe;
    const Value *slopes = weights->inputs[0];
    double term = root_mean_square(array_of(&rows->few, slopes),
                                   (int64_t)DRAWN_ROWS * slopes->shape.channels);
    bool going = true;
    for (int i = OPERAND_WEIGHT; going && i <= OPERAND_BIAS; i++) {
        const Value *gradient = weights->outputs[i];
        if (!gradient) {
            continue;
        }
        double *wanted = interpreter_bind(&probe->plain, gradient, array_of(&rows->few, gradient));
        double typical = root_mean_square(wanted, count_of(&probe->plain, gradient));
        Phrase name;
        TEXT_FORMAT(name.text, "the gradient of %s",
                    model_parameter(probe->program->model, node_operand(weights, i))->name);
        going = probe_compare_whole(
            probe, gradient,
            (Yardstick){name.text, probe_tolerance(probe, PRECISION_FP32), fmax(typical, term)});
    }
    return going;
}

static bool compare_input_gradient(Drawing *rows, const Value *gradient)
{
    int64_t width = gradient->shape.channels;
    double *few = array_of(&rows->few, gradient);
    for (int64_t i = 0; i < DRAWN_ROWS * width; i++) {
        int repeats = rows->repeats[i / width];
        few[i] /= fmax(repeats, 1);
    }
    interpreter_bind(&rows->probe->plain, gradient, repeat_rows(rows, few, width));
    return probe_compare_above(rows->probe, gradient, "the input's gradient", 0);
}

static bool compare_gradients(Drawing *rows)
{
    const FusedLayer *first = rows->fusion.layers;
    const Node *end = first->forward + rows->fusion.length;
    double *gradient = gather_gradient(rows);
    bool going = true;
    for (const Node *node = rows->fusion.loss + 1; going && node < end; node++) {
        double *passed = follow(rows, node, gradient);
        if (node->pass == PASS_WEIGHTS) {
            going = compare_parameters(rows, node);
        } else {
            gradient = passed;
        }
    }
    return going && (!first->backward || compare_input_gradient(rows, first->backward->outputs[0]));
}

bool probe_perceptron(Probe *probe, const Region *region)
{
    const Program *program = probe->program;
    Drawing rows = {probe, fusion_of_perceptron(program, region->first),
                    .count = rows_of(&probe->plain, region->nodes->outputs[0])};
    rows.order = permutation_make((uint32_t)rows.count, ROWS_SEED);
    interpreter_open(&rows.few, program->graph, DRAWN_ROWS);

    StepResult result;
    bool going = follow_forward(&rows) && follow_loss(&rows) &&
                 probe_run(probe, region, &probe->plain.step, &result);
    if (going) {
        Yardstick yardstick = {"the loss", probe_tolerance(probe, PRECISION_FP32), 1};
        agreement_compare(&probe->agreement, yardstick, &result.loss, &probe->plain.loss,
                          (Range){0, 1});
        probe_expect_scaled_gradients(probe);
        going = compare_gradients(&rows);
    }
    interpreter_close(&rows.few);
    return going;
}
