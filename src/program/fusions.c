#include "program/fusions.h"

#include "ops/curves.h"
#include "ops/ops.h"

bool node_is_product(const Node *node)
{
    return node->op == &op_linear || node_is_convolution(node);
}

bool node_is_convolution(const Node *node)
{
    return node->op == &op_conv || node->op == &op_conv_transpose;
}

Geometry product_geometry(const Node *node)
{
    const WindowAxis point = window_axis(1, 1, 0);
    if (!node_is_convolution(node)) {
        Sliding rows = {node_operand(node, 0)->shape, node_result(node, 0)->shape, {point, point}};
        return (Geometry){rows, .groups = 1, .pass = node->pass};
    }
    Geometry geometry = op_conv_geometry(node);
    Sliding own = geometry.sliding;
    if (own.input.kind == SHAPE_SEQUENCE) {
        geometry.sliding = (Sliding){shape_image(1, own.input.height, own.input.channels),
                                     shape_image(1, own.output.height, own.output.channels),
                                     {point, own.window.down}};
    }
    return geometry;
}

/* Node `index` if it is of this op and pass; else NULL. */
static const Node *node_at(const Program *program, int index, const OpType *op, Pass pass)
{
    const Graph *graph = program->graph;
    return index < graph->node_count && node_is(&graph->nodes[index], op, pass)
               ? &graph->nodes[index]
               : NULL;
}

/* The next node, if it is of this op and pass and its first input is this one's result. */
static const Node *reader_of(const Program *program, const Node *node, const OpType *op, Pass pass)
{
    const Node *next = node_at(program, program_index(program, node) + 1, op, pass);
    const Value *result = node->outputs[0];
    if (!next || !result) {
        return NULL;
    }
    int source = program_buffer(program, next->inputs[0])->home;
    return source == program_buffer(program, result)->home ? next : NULL;
}

/* Likewise, if nothing else reads that result. */
static const Node *only_reader_of(const Program *program, const Node *node, const OpType *op,
                                  Pass pass)
{
    const Node *next = reader_of(program, node, op, pass);
    const Buffer *result = next ? program_buffer(program, node->outputs[0]) : NULL;
    return result && result->reads == 1 && !result->kept ? next : NULL;
}

static const Node *if_relu(const Node *activation)
{
    return activation && activation->attributes.activation == ACTIVATION_RELU ? activation : NULL;
}

static Fusion with_length(Fusion fusion)
{
    fusion.length = fusion.main ? 1 + (fusion.add != NULL) + (fusion.activation != NULL) : 0;
    return fusion;
}

static Fusion batchnorm_forward(const Program *program, const Node *norm)
{
    const Node *add = only_reader_of(program, norm, &op_add, PASS_FORWARD);
    const Node *relu =
        if_relu(only_reader_of(program, add ? add : norm, &op_activation, PASS_FORWARD));
    return with_length((Fusion){.main = norm, .add = add, .activation = relu});
}

static Fusion batchnorm_backward(const Program *program, int first)
{
    const Node *add = node_at(program, first, &op_add, PASS_BACKWARD);
    const Node *relu = if_relu(add ? only_reader_of(program, add, &op_activation, PASS_BACKWARD)
                                   : node_at(program, first, &op_activation, PASS_BACKWARD));
    const Node *norm = relu ? reader_of(program, relu, &op_batchnorm, PASS_BACKWARD)
                            : node_at(program, first, &op_batchnorm, PASS_BACKWARD);
    return with_length((Fusion){.main = norm, .add = add, .activation = relu});
}

Fusion fusion_of_batchnorm(const Program *program, int first)
{
    const Node *norm = node_at(program, first, &op_batchnorm, PASS_FORWARD);
    return norm ? batchnorm_forward(program, norm) : batchnorm_backward(program, first);
}

Fusion fusion_of_product(const Program *program, int first)
{
    const Node *product = &program->graph->nodes[first];
    if (!node_is_product(product)) {
        return (Fusion){0};
    }
    const Node *activation = only_reader_of(program, product, &op_activation, product->pass);
    bool joins = activation && op_activation_is_gentle(activation) &&
                 fusion_of_batchnorm(program, first + 1).length == 0;
    return with_length((Fusion){.main = product, .activation = joins ? activation : NULL});
}

Fusion fusion_of_bias_gradient(const Program *program, int first)
{
    const Node *activation = node_at(program, first, &op_activation, PASS_BACKWARD);
    if (!activation) {
        return (Fusion){0};
    }
    const OpType *const products[] = {&op_linear, &op_conv, &op_conv_transpose};
    const Node *product = NULL;
    for (int i = 0; !product && i < COUNT_OF(products); i++) {
        product = reader_of(program, activation, products[i], PASS_WEIGHTS);
    }
    bool has_bias = product && product->outputs[OPERAND_BIAS];
    return with_length((Fusion){.main = has_bias ? product : NULL, .activation = activation});
}

Fusion fusion_without_activation(Fusion product)
{
    product.activation = NULL;
    return with_length(product);
}
