/* y (B, T, C) = x (B, T, C) + the first T rows of weight (L, C): learned positions. In generation
 * the rows start at the step's `cached_tokens`, and the padding of a prompt may run past the last,
 * which then repeats. */
#include "ops/op_file.h"

static int64_t length_of(const Node *node)
{
    return node_operand(node, OPERAND_WEIGHT)->type.axes[0].size;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Value *x = node->inputs[OPERAND_SOURCE];
    if (x->shape.kind != SHAPE_SEQUENCE) {
        *misfit = (Misfit){.wanted = {"[time, features]"}, .rank = 3};
        return 0;
    }
    return infer_like_input(node, outputs, misfit);
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_WEIGHTS, .of = {OPERAND_WEIGHT, OPERAND_WEIGHT + 1}});
    tape_pass_through(tape, OPERAND_SOURCE);
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    const double *table = array_of(interpreter, node->inputs[OPERAND_WEIGHT]);
    double *y = array_of(interpreter, node->outputs[0]);
    Shape shape = node->outputs[0]->shape;
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        int64_t position = interpreter->step.cached_tokens + i / shape.channels % shape.height;
        int64_t row = smaller(position, length_of(node) - 1);
        y[i] = x[i] + table[row * shape.channels + i % shape.channels];
    }
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    double *gradient = array_of(interpreter, node->outputs[OPERAND_WEIGHT]);
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        gradient[i % shape_size(node->inputs[0]->shape)] += dy[i];
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Shape shape = spec->sources[0]->shape;
    int length = shape.height;
    double deviation = 1;
    if (!spec_integer(builder, spec, "length", 1, MAX_IDS, &length) ||
        !spec_number(builder, spec, "std", 0, MAX_WIDTH, &deviation)) {
        return false;
    }
    const Value *table = builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                                           (int64_t[]){length, shape.channels, 0},
                                           (Fill){FILL_NORMAL, (float)deviation});
    Node node = {&op_positions, .inputs = {spec->sources[0], table}};
    if (shape.kind == SHAPE_SEQUENCE && shape.height > length) {
        Misfit misfit = {.remedy = "use a shorter --context, or raise this layer's 'length'"};
        TEXT_FORMAT(misfit.wanted.text, "a context of at most %s tokens", text_count(length).text);
        return builder_refuse(builder, spec, &node, &misfit);
    }
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"positions", OPTIONS("length", "std"), build, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    return (Rounding){node->pass == PASS_WEIGHTS ? batch : 0, 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    Range used = {0, node->outputs[0]->shape.height};
    OnnxTensor rows = onnx_slice(onnx, onnx_operand(onnx, node, OPERAND_WEIGHT), 0, used);
    return ONNX(onnx, "Add", onnx_operand(onnx, node, OPERAND_SOURCE), rows);
}

static const OpCase cases[] = {
    {"every row", "positions", SEQUENCE(7, 37), .batch = 5},
    {"spare rows", "{type: positions, length: 9}", SEQUENCE(5, 16), .batch = 3},
    {0},
};

const OpType op_positions = {
    .name = "positions",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .flops = flops_for_each_output,
    .reference = {[PASS_FORWARD] = forward, [PASS_WEIGHTS] = weights},
    .spellings = spellings,
    .rounding = rounding,
    .cases = cases,
    .onnx = onnx_spelling,
};
