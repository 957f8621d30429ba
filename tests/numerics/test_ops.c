/* Every op's own cases: its gradient rule against finite differences of its reference, and each of
 * the CPU's ways to run it. test_selftest.sh runs them on the stand-in. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "setups.h"

#include <string.h>

enum {
    DIRECTIONS = 2
};

#define LONGEST_STEP 1e-5
#define STEPS_TO_A_KINK 100
#define SLOPE_TOLERANCE 1e-6 /* of the gradient's norm */
#define LOSS_ROUNDING 1e-14

typedef bool CaseTest(const OpType *op, const OpCase *test);

static int failing_cases(CaseTest *passes)
{
    int failures = 0;
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        for (const OpCase *test = (*op)->cases; test && test->name; test++) {
            failures += !passes(*op, test);
        }
    }
    return failures;
}

static void every_op_has_cases(void **state __attribute__((unused)))
{
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        bool needs_ranks = (*op)->role == ROLE_COMMUNICATION;
        if (!needs_ranks && (!(*op)->cases || !(*op)->cases->name)) {
            fail_msg("%s has no cases", (*op)->name);
        }
    }
}

/* ---- Gradient rules ---- */

/* Numbers that the loss depends on, and what the backward pass gave as their gradient. */
typedef struct {
    const char *name;
    double *values;
    const double *gradient;
    int64_t count;
    const Node *first_reader; /* or any node before that */
} Variable;

static double loss_after_moving(Reference *reference, Variable variable, uint32_t direction,
                                double step)
{
    size_t bytes = (size_t)variable.count * sizeof(double);
    double *kept = memcpy(memory_new(1, bytes), variable.values, bytes);
    for (uint32_t i = 0; i < variable.count; i++) {
        variable.values[i] += step * random_between(direction, i, -1, 1);
    }
    for (const Node *node = variable.first_reader; node <= reference->loss; node++) {
        interpreter_run(&reference->interpreter, node);
    }
    memcpy(variable.values, kept, bytes);
    free(kept);
    return reference->interpreter.loss;
}

/* Along random directions, so that every element counts in each comparison. */
static bool slopes_agree(Reference *reference, Variable variable, double step)
{
    double norm =
        root_mean_square(variable.gradient, variable.count) * sqrt((double)variable.count);
    for (uint32_t direction = 1; direction <= DIRECTIONS; direction++) {
        double claimed = 0;
        for (uint32_t i = 0; i < variable.count; i++) {
            claimed += variable.gradient[i] * random_between(direction, i, -1, 1);
        }
        double above = loss_after_moving(reference, variable, direction, step);
        double below = loss_after_moving(reference, variable, direction, -step);
        double measured = (above - below) / (2 * step);
        if (!(fabs(measured - claimed) <= SLOPE_TOLERANCE * norm + LOSS_ROUNDING * above / step)) {
            fprintf(stderr, "the slope along %s is %.9g, and its gradient says %.9g\n",
                    variable.name, measured, claimed);
            return false;
        }
    }
    return true;
}

/* The first layer's output is what the case's layers take. Its backward node reads its gradient. */
static Variable source_of(const Reference *reference)
{
    const Interpreter *interpreter = &reference->interpreter;
    const Node *first = &reference->model->graph.nodes[0];
    const Node *backward = reference->loss;
    while (backward->primal != first) {
        backward++;
    }
    const Node *after_gather_and_first = reference->graph.nodes + 2;
    return (Variable){"the source", array_of(interpreter, first->outputs[0]),
                      array_of(interpreter, backward->inputs[0]),
                      count_of(interpreter, first->outputs[0]), after_gather_and_first};
}

static Variable variable_of(const Reference *reference, const Parameter *parameter)
{
    return (Variable){parameter->name, reference->state[STATE_PARAMETERS] + parameter->offset,
                      reference->state[STATE_GRADIENTS] + parameter->offset, parameter->size,
                      reference->graph.nodes};
}

static bool gradients_agree(const OpType *op, const OpCase *test)
{
    if (!op->differentiate && op->role != ROLE_LOSS) {
        return true;
    }
    Settings flags = setup_apply((Setup){"cpu", "", "", 1});
    SelftestRun run;
    Error error;
    require(selftest_open_op(&run, test, &flags, &error) && selftest_reset(&run, &error), &error);
    selftest_share(&run, STATE_PARAMETERS);
    selftest_share(&run, STATE_STATISTICS);

    Reference *reference = &run.reference;
    ReferenceBatch batch = selftest_next_batch(&run);
    reference_forward(reference, &batch);
    reference_backward(reference);
    double step = fmin(LONGEST_STEP, reference->interpreter.margin / STEPS_TO_A_KINK);

    bool agree = slopes_agree(reference, source_of(reference), step);
    const ParameterStore *store = &run.job.model.store;
    for (int i = 0; agree && i < store->count; i++) {
        agree = !parameter_trains(&store->parameters[i]) ||
                slopes_agree(reference, variable_of(reference, &store->parameters[i]), step);
    }
    if (!agree) {
        fprintf(stderr, "  in %s\n", selftest_op_name(op, test).text);
    }
    selftest_close(&run);
    return agree;
}

static void gradient_rules_match_finite_differences(void **state __attribute__((unused)))
{
    assert_int_equal(failing_cases(gradients_agree), 0);
}

/* ---- The CPU ---- */

static double largest_share;

static bool agrees_in(Setup setup, const OpType *op, const OpCase *test)
{
    Settings flags = setup_apply(setup);
    SelftestRun run;
    Error error;
    Discrepancy worst;
    require(selftest_open_op(&run, test, &flags, &error) &&
                selftest_check_op(&run, op, &worst, &error),
            &error);
    selftest_close(&run);
    largest_share = fmax(largest_share, worst.error / worst.tolerance);
    if (!discrepancy_is_tolerable(&worst)) {
        fprintf(stderr, "%s on %s: %s (off by %.1e)\n", selftest_op_name(op, test).text,
                setup_label(setup).text, worst.subject.text, worst.error);
    }
    return discrepancy_is_tolerable(&worst);
}

static bool agrees_on_the_cpu(const OpType *op, const OpCase *test)
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    bool agrees = true;
    for (int i = 0; i < count; i++) {
        agrees &= agrees_in(setups[i], op, test);
    }
    return agrees;
}

static void every_cpu_path_agrees(void **state __attribute__((unused)))
{
    assert_int_equal(failing_cases(agrees_on_the_cpu), 0);
    printf("measured: the CPU's paths use up to %.3f of an op's tolerance\n", largest_share);
}

static void a_batchnorm_larger_than_the_caches_agrees(void **state __attribute__((unused)))
{
    const OpCase large = {"large", NULL, IMAGE(67, 65, 48), .batch = 31};
    assert_true(agrees_in((Setup){"cpu", "", "", 2}, &op_batchnorm, &large));
}

static void every_layer_op_has_an_onnx_spelling(void **state __attribute__((unused)))
{
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        if ((*op)->role == ROLE_LAYER && !(*op)->onnx) {
            fail_msg("%s has no ONNX spelling", (*op)->name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_cases),
        cmocka_unit_test(every_layer_op_has_an_onnx_spelling),
        cmocka_unit_test(gradient_rules_match_finite_differences),
        cmocka_unit_test(every_cpu_path_agrees),
        cmocka_unit_test(a_batchnorm_larger_than_the_caches_agrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
