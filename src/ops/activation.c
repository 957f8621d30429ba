/* A function of one number, applied to each element: the attribute `activation`, with its
 * `activation_parameters` (base/elementwise.h). The input has a batch and is of SCALAR_ACTIVATION,
 * and the output has its type. For any other value, there is map's FUNCTION_ACTIVATE. */
#include "ops/curves.h"
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Value *x = node->inputs[0];
    if (!value_has_batch(x) || x->type.scalar != SCALAR_ACTIVATION) {
        TEXT_COPY(misfit->wanted.text, "real numbers that depend on the sample");
        return 0;
    }
    if (!curve_is_sound(node_curve(node))) {
        TEXT_COPY(misfit->wanted.text, "a function with parameters for which it is defined");
        return 0;
    }
    return infer_like_input(node, outputs, misfit);
}

const Value *op_activation_kept(const Node *node)
{
    return curve_keeps(node_curve(node)) == KEEPS_OUTPUT ? node_result(node, 0)
                                                         : node_operand(node, 0);
}

bool op_is_relu(const Node *node)
{
    return node->op == &op_activation && node->attributes.activation == ACTIVATION_RELU;
}

bool op_activation_is_gentle(const Node *node)
{
    Activation kind = node->attributes.activation;
    bool jumps = kind == ACTIVATION_HARDSHRINK || kind == ACTIVATION_THRESHOLD;
    return (kind < ACTIVATION_EXP && !jumps) || kind == ACTIVATION_ABS || kind == ACTIVATION_AFFINE;
}

static bool blocks_gradient(const Node *node, int input)
{
    (void)input;
    return curve_keeps(node_curve(node)) == KEEPS_NOTHING;
}

static void differentiate(Tape *tape, const Node *node)
{
    tape_derive(tape, (Derivative){PASS_BACKWARD, {0, 1}, .reads = {op_activation_kept(node)}});
}

/* A layer that is named for its function needs no more said of it. */
static void describe(const Node *node, Phrase *problem)
{
    if (!text_starts_with(problem->text, curve_name(node->attributes.activation)) ||
        node->attributes.activation > ACTIVATION_GELU) {
        curve_describe(node_curve(node), problem);
    }
}

static void forward(Interpreter *interpreter, const Node *node)
{
    Curve curve = node_curve(node);
    const double *x = array_of(interpreter, node->inputs[0]);
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = curve_value(curve, x[i]);
        interpreter_note_margin(interpreter, curve_margin(curve, x[i]));
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    Curve curve = node_curve(node);
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *kept = array_of(interpreter, op_activation_kept(node));
    double *dx = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        dx[i] = dy[i] * curve_slope(curve, kept[i]);
    }
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    return curve_onnx(onnx, node_curve(node), onnx_operand(onnx, node, 0));
}

static const OpCase cases[] = {
    {"vectors", "tanh, relu, sigmoid, gelu", VECTOR(37), .batch = 13},
    {"images", "gelu, relu, tanh, sigmoid", IMAGE(5, 7, 16), .batch = 3},
    {"smooth",
     "silu, mish, {type: gelu, approximate: tanh}, log_sigmoid, {type: celu, alpha: 2}, "
     "softsign, tanhshrink, {type: affine, scale: 40, shift: 1}, {type: softplus, beta: 2, "
     "threshold: 3}",
     VECTOR(19), .batch = 5},
    {"with corners",
     "selu, {type: affine, scale: 3}, hardswish, elu, leaky_relu, "
     "{type: leaky_relu, negative_slope: -2}, relu6, hardsigmoid",
     VECTOR(19), .batch = 5},
    {"with bounds",
     "softshrink, hardshrink, {type: clamp, max: 1.25}, {type: hardtanh, min_val: -0.9}, "
     "{type: threshold, threshold: -0.7, value: 2}, abs",
     VECTOR(19), .batch = 5},
    {"plain functions",
     "sin, expm1, exp, sqrt, log1p, rsqrt, reciprocal, log, cos, tan, atan, erf, "
     "{type: power, exponent: 3}, {type: power, exponent: -1.5}",
     VECTOR(19), .batch = 5},
    {"steps",
     "{type: floor, name: a}, {type: ceil, name: b, from: source}, {type: round, name: c, "
     "from: source}, {type: trunc, name: d, from: source}, {type: sign, name: e, from: source}, "
     "{type: add, from: [a, b, c, d, e, source]}",
     VECTOR(19), .batch = 5},
    {0},
};

const OpType op_activation = {
    .name = "activation",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .blocks_gradient = blocks_gradient,
    .describe = describe,
    .flops = flops_for_each_output,
    .reference = {forward, backward},
    .spellings = curve_spellings,
    .aten = curve_calls,
    .cases = cases,
    .onnx = onnx_spelling,
};
