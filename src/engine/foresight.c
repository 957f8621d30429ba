/* Follows the values that have a row for each token, in the tokens' order, from the embedding to
 * the output. An op that may move rows ends the trail, so a model that pads, shifts or reverses its
 * way to being causal is never blamed. */
#include "engine/foresight.h"

#include "base/memory.h"
#include "ops/ops.h"

typedef struct {
    bool is_in_order; /* row t depends on token t */
    const char *way;  /* in which it depends on later ones too; or NULL */
    int layer;        /* that first does so */
} Trail;

static bool slides(const Node *node)
{
    return node->op == &op_conv || node->op == &op_maxpool || node->op == &op_avgpool;
}

/* Whether each row of the result depends on the same row of an input that has as many. */
static bool keeps_order(const Node *node, int input)
{
    const Attributes *attributes = &node->attributes;
    if (node->op == &op_map) {
        return input < LOOP_OPERANDS &&
               shape_equal(node->inputs[input]->shape, node->outputs[0]->shape) &&
               loops_run_in_order(&attributes->loops, input);
    }
    if (node->op == &op_attention) {
        return input == ATTENTION_QUERY ||
               (input != ATTENTION_MASK && !node->inputs[ATTENTION_MASK]);
    }
    if (slides(node)) {
        return node->inputs[input]->shape.kind == SHAPE_SEQUENCE &&
               attributes->window.down.stride == 1;
    }
    return node->op->decode || node->op->is_recurrent || node->op == &op_batchnorm ||
           node->op == &op_groupnorm;
}

/* How a node that keeps an input's order looks at its later rows; or NULL. */
static const char *way_ahead(const Node *node, int input)
{
    const Attributes *attributes = &node->attributes;
    if (node->op == &op_attention && input != ATTENTION_QUERY && !attributes->attention.causal &&
        attributes->attention.keys > 1) {
        return "its attention is not causal";
    }
    if (node->op->is_recurrent && attributes->reverse) {
        return "it also reads backwards";
    }
    if (slides(node) && attributes->window.down.after > 0) {
        return "its window reaches ahead";
    }
    return node->op == &op_groupnorm ? "its statistics span the whole context" : NULL;
}

static Trail follow(const Model *model, const Node *node, const Trail *trails)
{
    Trail trail = {.is_in_order = node->op == &op_embedding &&
                                  node->inputs[OPERAND_SOURCE] == model->graph.inputs[0].value};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *input = node->inputs[i];
        if (!input || !trails[input->id].is_in_order || !keeps_order(node, i)) {
            continue;
        }
        if (trails[input->id].way) {
            return trails[input->id];
        }
        if (!trail.way) {
            trail = (Trail){true, way_ahead(node, i), node->layer};
        }
    }
    return trail;
}

void foresight_notice(Model *model)
{
    const Graph *graph = &model->graph;
    int context = task_context(&model->task);
    Trail *trails = memory_new((size_t)graph->value_count, sizeof *trails);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const Value *result = node->outputs[0];
        if (context > 1 && result && shape_rows(result->shape) == context) {
            trails[result->id] = follow(model, node, trails);
        }
    }
    Trail output = trails[model->output->id];
    free(trails);
    if (output.way && output.layer != NO_LAYER) {
        const Layer *layer = &model->layers[output.layer];
        model_notice(model,
                     "layer '%s' (%s) sees the tokens that the model is to predict, since %s; the "
                     "loss will look good, and generated text will not",
                     layer->name, layer->type, output.way);
    }
}
