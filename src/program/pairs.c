#include "program/pairs.h"

#include "ops/ops.h"
#include "program/fusions.h"
#include "program/same_bytes.h"

/* Its `index`th value. A node may move the running statistics among its inputs. */
static bool writes(const Node *node, int index)
{
    const Value *value = node_value(node, index);
    return index >= MAX_OPERANDS || (value_is_state(value) && value->state == STATE_STATISTICS);
}

static bool must_keep_order(const Program *program, const Node *a, const Node *b)
{
    for (int i = 0; i < NODE_VALUES; i++) {
        for (int j = 0; node_value(a, i) && j < NODE_VALUES; j++) {
            if (are_same_bytes(program, node_value(a, i), node_value(b, j)) &&
                (writes(a, i) || writes(b, j))) {
                return true;
            }
        }
    }
    return false;
}

/* Moves a node next to another, unless one between them is in its way. */
static void move_beside(const Program *program, Node *mover, const Node *target)
{
    int step = mover < target ? 1 : -1;
    for (const Node *between = mover + step; between != target; between += step) {
        if (must_keep_order(program, mover, between)) {
            return;
        }
    }
    Node moved = *mover;
    for (; mover + step != target; mover += step) {
        *mover = mover[step];
    }
    *mover = moved;
}

static bool can_pair(const Program *program, const Node *node, Pass pass)
{
    return node->pass == pass && fusion_is_long_batchnorm(program, node) &&
           op_batchnorm_is_by_batch(node, program->key.batch);
}

static bool adds_output_of(const Program *program, const Node *add, const Node *norm)
{
    return node_is(add, &op_add, PASS_FORWARD) && can_pair(program, norm, PASS_FORWARD) &&
           (are_same_bytes(program, add->inputs[0], norm->outputs[0]) ||
            are_same_bytes(program, add->inputs[1], norm->outputs[0]));
}

/* The earlier of the two waits for the later. */
static void pair_forward(const Program *program, Graph *graph, const Node *norm)
{
    for (Node *other = graph->nodes; other < norm; other++) {
        if (adds_output_of(program, norm + 1, other)) {
            move_beside(program, other, norm);
            return;
        }
    }
}

/* The later comes up to the earlier. */
static void pair_backward(const Program *program, Graph *graph, Node *norm)
{
    for (Node *other = norm + 1; other < graph->nodes + graph->node_count; other++) {
        if (can_pair(program, other, PASS_BACKWARD) &&
            are_same_bytes(program, other->inputs[0], norm->inputs[0])) {
            move_beside(program, other, norm);
            return;
        }
    }
}

void pairs_bring_together(const Program *program, Graph *graph)
{
    for (Node *node = graph->nodes; node + 1 < graph->nodes + graph->node_count; node++) {
        if (adds_output_of(program, node + 1, node)) {
            pair_forward(program, graph, node);
        } else if (can_pair(program, node, PASS_BACKWARD)) {
            pair_backward(program, graph, node);
        }
    }
}
