#include "ops/sweeps.h"

#include "ops/curves.h"
#include "ops/ops.h"

/* What a sweep's tensor may be: one of the forward node's operands, or one of these. */
typedef enum {
    A,
    B,
    C,
    RESULT, /* going backward, its gradient */
    ZERO,
    MINUS_ONE,
} Ingredient;

typedef struct {
    int formula;
    Ingredient sources[SWEEP_SOURCES];
} Recipe;

/* clang-format off */
#define AS_IT_IS {FUNCTION_COPY, {RESULT, ZERO, ZERO}}

/* For each operand that has a gradient. */
static const Recipe gradients[FUNCTION_COUNT][LOOP_OPERANDS] = {
    [FUNCTION_COPY] = {AS_IT_IS},
    [FUNCTION_ADD] = {AS_IT_IS, AS_IT_IS},
    [FUNCTION_SUBTRACT] = {AS_IT_IS, {FUNCTION_MULTIPLY, {RESULT, MINUS_ONE, ZERO}}},
    [FUNCTION_MULTIPLY] = {{FUNCTION_MULTIPLY, {RESULT, B, ZERO}},
                           {FUNCTION_MULTIPLY, {RESULT, A, ZERO}}},
    [FUNCTION_DIVIDE] = {{FUNCTION_DIVIDE, {RESULT, B, ZERO}},
                         {GRADIENT_OF_DIVISOR, {A, B, RESULT}}},
    [FUNCTION_POWER] = {{GRADIENT_OF_BASE, {A, B, RESULT}}, {GRADIENT_OF_EXPONENT, {A, B, RESULT}}},
    [FUNCTION_MAXIMUM] = {{GRADIENT_OF_LARGER, {A, B, RESULT}},
                          {GRADIENT_OF_LARGER, {B, A, RESULT}}},
    [FUNCTION_MINIMUM] = {{GRADIENT_OF_LARGER, {B, A, RESULT}},
                          {GRADIENT_OF_LARGER, {A, B, RESULT}}},
    [FUNCTION_REMAINDER] = {AS_IT_IS, {GRADIENT_OF_MODULUS, {A, B, RESULT}}},
    [FUNCTION_WHERE] = {[B] = {FUNCTION_WHERE, {A, RESULT, ZERO}},
                        [C] = {FUNCTION_WHERE, {A, ZERO, RESULT}}},
    [FUNCTION_ACTIVATE] = {{GRADIENT_BY_INPUT, {A, ZERO, RESULT}}},
    [FUNCTION_PRELU] = {{GRADIENT_OF_PRELU, {A, B, RESULT}}, {GRADIENT_OF_LEAK, {A, ZERO, RESULT}}},
};
/* clang-format on */

/* The first loop is over the samples. */
static void place(NodeSweep *work, int tensor, const Value *value, const Access *access)
{
    Sweep *sweep = &work->sweep;
    work->values[tensor] = value;
    sweep->offsets[tensor] = access->offset;
    sweep->loops[0].strides[tensor] =
        value_has_batch(value) ? (int32_t)shape_size(value->shape) : 0;
    for (int loop = 1; loop < sweep->count; loop++) {
        sweep->loops[loop].strides[tensor] = access->strides[loop - 1];
    }
}

static Recipe recipe_of(const Node *node)
{
    Function function = node->attributes.function;
    if (node->pass == PASS_FORWARD) {
        return (Recipe){function == FUNCTION_DETACH ? FUNCTION_COPY : (int)function, {A, B, C}};
    }
    Recipe recipe = gradients[function][op_map_differentiated(node)];
    if (function == FUNCTION_ACTIVATE && curve_keeps(node_curve(node)) == KEEPS_OUTPUT) {
        recipe.formula = GRADIENT_BY_OUTPUT;
    }
    return recipe;
}

static NodeSweep sweep_of_map(const Node *node)
{
    const Loops *loops = &node->attributes.loops;
    Recipe recipe = recipe_of(node);
    NodeSweep work = {.sweep = {recipe.formula, node_curve(node), .count = 1 + loops->count}};
    Access dense = {0};
    for (int loop = loops->count - 1, stride = 1; loop >= 0; stride *= loops->sizes[loop--]) {
        work.sweep.loops[1 + loop].size = loops->sizes[loop];
        dense.strides[loop] = stride;
    }

    for (int i = 0; i < SWEEP_SOURCES; i++) {
        Ingredient part = recipe.sources[i];
        if (part == RESULT) {
            place(&work, i, node->inputs[0], &dense);
        } else if (part > RESULT) {
            work.sweep.constants[i] = part == MINUS_ONE ? -1 : 0;
        } else if (node_operand(node, (int)part)) {
            place(&work, i, node_operand(node, (int)part), &loops->operands[part]);
        } else {
            work.sweep.constants[i] = node->attributes.constants[part];
        }
    }
    const Access *target =
        node->pass == PASS_FORWARD ? &dense : &loops->operands[op_map_differentiated(node)];
    place(&work, SWEEP_TARGET, node_first_output(node), target);
    return work;
}

static NodeSweep sweep_of_sum(const Node *node)
{
    Fold fold = node->attributes.fold;
    bool is_mean = node->attributes.reduction == REDUCTION_MEAN;
    NodeSweep work = {.sweep = {
                          .formula = is_mean ? FUNCTION_MULTIPLY : FUNCTION_COPY,
                          .constants = {[B] = 1 / (float)fold.count},
                          .count = 4,
                          .loops = {{0}, {fold.outer, {0}}, {fold.count, {0}}, {fold.inner, {0}}},
                      }};
    const Access whole = {.strides = {fold.count * fold.inner, fold.inner, 1}};
    const Access folded = {.strides = {fold.inner, 0, 1}};
    bool is_forward = node->pass == PASS_FORWARD;
    place(&work, A, node->inputs[0], is_forward ? &whole : &folded);
    place(&work, SWEEP_TARGET, node->outputs[0], is_forward ? &folded : &whole);
    return work;
}

bool op_is_sweep(const Node *node)
{
    Reduction reduction = node->attributes.reduction;
    return node->op == &op_map ||
           (node->op == &op_reduce && (reduction == REDUCTION_SUM || reduction == REDUCTION_MEAN));
}

NodeSweep op_sweep(const Node *node, int samples)
{
    NodeSweep work = node->op == &op_map ? sweep_of_map(node) : sweep_of_sum(node);
    work.sweep.loops[0].size = value_has_batch(node_result(node, 0)) ? samples : 1;
    sweep_simplify(&work.sweep);
    return work;
}
