#include "program/epilogue.h"

#include "ops/ops.h"
#include "program/same_bytes.h"

bool fusion_stores_result(const Program *program, const Node *node)
{
    const Buffer *result = program_buffer(program, node->outputs[0]);
    return result->reads > 1 || result->kept;
}

/* The next node, if it activates this one's result, whoever else reads that. */
static const Node *activation_after(const Program *program, const Node *node)
{
    const Node *next = node + 1;
    const Value *result = node->outputs[0];
    bool activates = program_index(program, next) < program->graph->node_count &&
                     node_is(next, &op_activation, PASS_FORWARD) &&
                     are_same_bytes(program, next->inputs[0], result);
    return activates ? next : NULL;
}

Fusion fusion_of_epilogue(const Program *program, int first)
{
    const Node *product = &program->graph->nodes[first];
    if (product->op != &op_linear || fusion_lends_bias(program, product)) {
        return (Fusion){0};
    }
    if (product->pass == PASS_WEIGHTS) {
        return (Fusion){1, .main = product};
    }
    const Node *activation = product->pass == PASS_FORWARD
                                 ? activation_after(program, product)
                                 : fusion_of_product(program, first).activation;
    return activation ? (Fusion){2, product, .activation = activation}
                      : fusion_of_sum(program, first);
}
