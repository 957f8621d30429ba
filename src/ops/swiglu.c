/* y = silu(gate) up, for two inputs of one shape. The backward pass reads only those two, and works
 * the gate's activation out again. */
#include "ops/op_file.h"

static void differentiate(Tape *tape, const Node *node)
{
    tape_derive(tape,
                (Derivative){PASS_BACKWARD,
                             {OPERAND_GATE, OPERAND_UP + 1},
                             .reads = {node->inputs[OPERAND_GATE], node->inputs[OPERAND_UP]}});
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *gate = array_of(interpreter, node->inputs[OPERAND_GATE]);
    const double *up = array_of(interpreter, node->inputs[OPERAND_UP]);
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = gate[i] * plain_sigmoid(gate[i]) * up[i];
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *gate = array_of(interpreter, node_operand(node, OPERAND_GATE));
    const double *up = array_of(interpreter, node_operand(node, OPERAND_UP));
    double *gate_gradient = array_of(interpreter, node->outputs[OPERAND_GATE]);
    double *up_gradient = array_of(interpreter, node->outputs[OPERAND_UP]);
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        double share = plain_sigmoid(gate[i]);
        if (gate_gradient) {
            gate_gradient[i] = dy[i] * up[i] * share * (1 + gate[i] * (1 - share));
        }
        if (up_gradient) {
            up_gradient[i] = dy[i] * gate[i] * share;
        }
    }
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    for (int i = OPERAND_GATE; i <= OPERAND_UP; i++) {
        if (node->inputs[i]->type.scalar != SCALAR_ACTIVATION) {
            misfit->input = i;
            TEXT_COPY(misfit->wanted.text, "real numbers that depend on the sample");
            return 0;
        }
    }
    return infer_like_both(node, outputs, misfit);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    if (spec->source_count != 2) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (swiglu) takes two inputs, as in 'from: [gate, up]'",
                          spec->name);
    }
    return builder_apply(builder, spec,
                         (Node){&op_swiglu, .inputs = {spec->sources[0], spec->sources[1]}});
}

static const Spelling spellings[] = {
    {"swiglu", .build = build, .may_join = true, .yields_to_blocks = true},
    {0},
};

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    OnnxTensor gate = onnx_operand(onnx, node, OPERAND_GATE);
    OnnxTensor activated = ONNX(onnx, "Mul", gate, ONNX(onnx, "Sigmoid", gate));
    return ONNX(onnx, "Mul", activated, onnx_operand(onnx, node, OPERAND_UP));
}

static const OpCase cases[] = {
    {"both train", "{type: linear, name: gate, units: 19}, {type: swiglu, from: [gate, source]}",
     SEQUENCE(5, 19), .batch = 7},
    {"one trains",
     "{type: swiglu, name: one, from: [input, source]}, {type: swiglu, from: [one, input]}",
     VECTOR(37), .batch = 3},
    {0},
};

const OpType op_swiglu = {
    .name = "swiglu",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .flops = flops_for_each_output,
    .reference = {forward, backward},
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
