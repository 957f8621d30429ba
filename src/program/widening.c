#include "program/widening.h"

#include "base/memory.h"
#include "ops/ops.h"

#include <math.h>

#define FP16_LEAST_NORMAL 0x1p-14f

/* What is known of one value. */
typedef struct {
    bool is_needed_narrow; /* by an op with a kernel of its own, or as the model's result */
    bool is_worked_on;     /* by general arithmetic, which could use more bits */
    bool is_wide;
} Use;

/* A map or a reduce, which take any scalars, or an op that a map can stand for. */
static bool is_general(const Node *node)
{
    return node->op == &op_map || node->op == &op_reduce || node->op == &op_activation ||
           node->op == &op_add;
}

/* Such as the epsilon that keeps a logarithm or a quotient finite. */
static bool is_tiny(float constant)
{
    return constant != 0 && fabsf(constant) < FP16_LEAST_NORMAL;
}

static bool curve_leaves_range(Curve curve)
{
    static const bool leaves[ACTIVATION_COUNT] = {
        [ACTIVATION_POWER] = true,      [ACTIVATION_EXP] = true,   [ACTIVATION_EXPM1] = true,
        [ACTIVATION_LOG] = true,        [ACTIVATION_LOG1P] = true, [ACTIVATION_RSQRT] = true,
        [ACTIVATION_RECIPROCAL] = true, [ACTIVATION_TAN] = true,   [ACTIVATION_SOFTPLUS] = true,
    };
    return leaves[curve.kind] || is_tiny(curve.a) || is_tiny(curve.b);
}

static bool map_leaves_range(const Node *node)
{
    Function function = node->attributes.function;
    bool leaves = function == FUNCTION_POWER ||
                  (function == FUNCTION_MULTIPLY && node->inputs[0] == node->inputs[1]) ||
                  (function == FUNCTION_ACTIVATE && curve_leaves_range(node_curve(node)));
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        leaves |= !node->inputs[i] && is_tiny(node->attributes.constants[i]);
    }
    return leaves;
}

static bool leaves_range(const Node *node)
{
    Reduction reduction = node->attributes.reduction;
    if (node->op == &op_reduce) {
        return reduction == REDUCTION_SUM || reduction == REDUCTION_CUMSUM;
    }
    return (node->op == &op_map && map_leaves_range(node)) ||
           (node->op == &op_activation && curve_leaves_range(node_curve(node)));
}

static bool may_be_wide(Use use)
{
    return use.is_worked_on && !use.is_needed_narrow;
}

/* A copy has no use for more bits than it passes on. */
static void find_uses(const Model *model, Use *uses)
{
    uses[model->output->id].is_needed_narrow = true;
    if (model->members) {
        uses[model->members->id].is_needed_narrow = true;
    }
    for (int index = model->graph.node_count - 1; index >= 0; index--) {
        const Node *node = &model->graph.nodes[index];
        bool is_copy = node->op == &op_map && node->attributes.function == FUNCTION_COPY;
        bool works = !is_copy || may_be_wide(uses[node->outputs[0]->id]);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (node->inputs[i]) {
                uses[node->inputs[i]->id].is_needed_narrow |= !is_general(node);
                uses[node->inputs[i]->id].is_worked_on |= works;
            }
        }
    }
}

static bool reads_wide(const Node *node, const Use *uses)
{
    bool reads = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        reads |= node->inputs[i] && uses[node->inputs[i]->id].is_wide;
    }
    return reads;
}

/* Returns whether there are any. */
static bool find_wide_values(const Graph *graph, Use *uses)
{
    bool found = false;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        Use *use = &uses[node->outputs[0]->id];
        use->is_wide = node->outputs[0]->type.scalar == SCALAR_ACTIVATION && may_be_wide(*use) &&
                       (leaves_range(node) || reads_wide(node, uses));
        found |= use->is_wide;
    }
    return found;
}

/* An activation or an addition as the map that does the same. */
static void make_map(Node *node)
{
    Attributes *attributes = &node->attributes;
    attributes->function = node->op == &op_add ? FUNCTION_ADD : FUNCTION_ACTIVATE;
    attributes->loops =
        (Loops){.count = 1, .sizes = {(int32_t)shape_size(node->outputs[0]->shape)}};
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        attributes->loops.operands[i].strides[0] = node->inputs[i] != NULL;
    }
    node->op = &op_map;
}

/* For a node that reads or makes a wide value. */
static void widen_node(Widening *widening, Node *node, bool makes_wide)
{
    Value **values = widening->graph.values;
    int id = node->outputs[0]->id;
    if (makes_wide) {
        widening->values[id] = *node->outputs[0];
        widening->values[id].type.scalar = SCALAR_FLOAT;
        node->outputs[0] = values[id] = &widening->values[id];
    }
    for (int i = 0; i < MAX_OPERANDS; i++) {
        node->inputs[i] = node->inputs[i] ? values[node->inputs[i]->id] : NULL;
    }
    if (node->op == &op_activation || node->op == &op_add) {
        make_map(node);
    }
    node->attributes.result = node->outputs[0]->type;
}

static Widening *widened(const Graph *graph, const Use *uses)
{
    Widening *widening = NEW(Widening);
    widening->graph = graph_borrow(graph);
    widening->values = memory_new((size_t)graph->value_count, sizeof(Value));
    for (int index = 0; index < graph->node_count; index++) {
        Node *node = graph_add_node(&widening->graph, graph->nodes[index]);
        bool makes_wide = uses[node->outputs[0]->id].is_wide;
        if (makes_wide || reads_wide(node, uses)) {
            widen_node(widening, node, makes_wide);
        }
    }
    return widening;
}

Widening *widening_new(const Model *model)
{
    Use *uses = memory_new((size_t)model->graph.value_count, sizeof *uses);
    find_uses(model, uses);
    Widening *widening =
        find_wide_values(&model->graph, uses) ? widened(&model->graph, uses) : NULL;
    free(uses);
    return widening;
}

void widening_free(Widening *widening)
{
    if (widening) {
        graph_free(&widening->graph);
        free(widening->values);
    }
    free(widening);
}
