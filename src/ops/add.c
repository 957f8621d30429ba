/* The sum of two batches of activations of one shape; any other is a map. Differentiation sums
 * gradients of every type with it too, in nodes of the backward pass that have no primal. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    for (int i = 0; i < 2; i++) {
        if (node->inputs[i]->type.scalar != SCALAR_ACTIVATION) {
            misfit->input = i;
            TEXT_COPY(misfit->wanted.text, "real numbers that depend on the sample");
            return 0;
        }
    }
    return infer_like_both(node, outputs, misfit);
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_pass_through(tape, 1);
    tape_pass_through(tape, 0);
}

static void add(Interpreter *interpreter, const Node *node)
{
    const double *a = array_of(interpreter, node->inputs[0]);
    const double *b = array_of(interpreter, node->inputs[1]);
    double *sum = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        sum[i] = a[i] + b[i];
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    return layer_combine(builder, spec, FUNCTION_ADD);
}

static const Spelling spellings[] = {
    {"add", .build = build, .joins = true, .yields_to_blocks = true},
    {0},
};

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    return onnx_apply_to_operands(onnx, "Add", node);
}

static const OpCase cases[] = {
    {"branches", "{type: tanh, name: a}, {type: add, from: [a, source, a]}", SEQUENCE(5, 19),
     .batch = 7},
    {"shared weights", "{type: linear, name: a, units: 9}, {type: linear, units: 9, share: a}",
     VECTOR(9), .batch = 5},
    {0},
};

const OpType op_add = {
    .name = "add",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .flops = flops_for_each_output,
    .reference = {add, add},
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
