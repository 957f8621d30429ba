/* y (B, C) is the last time step of x (B, T, C); with the attribute `reverse`, the first. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    (void)misfit;
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, shape_vector(node->inputs[0]->shape.channels));
    return 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, 1}});
}

static int64_t position_in(const Node *node, int64_t element)
{
    Shape sequence = node_operand(node, 0)->shape;
    int64_t step = node->attributes.reverse ? 0 : sequence.height - 1;
    int64_t sample = element / sequence.channels;
    return (sample * sequence.height + step) * sequence.channels + element % sequence.channels;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[0]);
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = x[position_in(node, i)];
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    double *dx = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        dx[position_in(node, i)] = dy[i];
    }
}

static const OpCase cases[] = {
    {"odd", "{type: lstm, hidden: 19, output: last}", SEQUENCE(5, 3), .batch = 7},
    {"both ways", "{type: gru, hidden: 5, bidirectional: true, output: last}", SEQUENCE(3, 3),
     .batch = 2},
    {0},
};

const OpType op_last_step = {
    .name = "last step",
    .infer = infer,
    .differentiate = differentiate,
    .reference = {forward, backward},
    .cases = cases,
};
