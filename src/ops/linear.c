/* y (B, T, O) = x (B, T, I) times the transpose of weight (O, I), plus bias (O). T may be absent.
 */
#include "ops/op_file.h"

static int outputs_of(const Node *node)
{
    return (int)node_operand(node, OPERAND_WEIGHT)->type.axes[0].size;
}

static int inputs_of(const Node *node)
{
    return node_operand(node, OPERAND_SOURCE)->shape.channels;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    Shape shape = node->inputs[OPERAND_SOURCE]->shape;
    if (shape.kind == SHAPE_IMAGE) {
        *misfit = (Misfit){.wanted = {"[features] or [time, features]"},
                           .remedy = "put flatten before it"};
        return 0;
    }
    const Value *weight = node->inputs[OPERAND_WEIGHT];
    if (!value_has_batch(node->inputs[OPERAND_SOURCE])) {
        TEXT_COPY(misfit->wanted.text, "a batch of samples");
        return 0;
    }
    if (!weight || !product_operand_fits(weight, 2)) {
        misfit->input = weight ? OPERAND_WEIGHT : OPERAND_SOURCE;
        TEXT_COPY(misfit->wanted.text, "a weight of [outputs, inputs]");
        return 0;
    }
    if (weight->type.axes[1].size != shape.channels) {
        TEXT_FORMAT(misfit->wanted.text, "%lld features", (long long)weight->type.axes[1].size);
        return 0;
    }
    if (!product_bias_fits(node, outputs_of(node), misfit)) {
        return 0;
    }
    shape.channels = outputs_of(node);
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, shape);
    return 1;
}

static double flops(const Node *node)
{
    return 2.0 * (double)shape_size(node_result(node, 0)->shape) * inputs_of(node);
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    const double *weight = array_of(interpreter, node->inputs[OPERAND_WEIGHT]);
    const double *bias = array_of(interpreter, node->inputs[OPERAND_BIAS]);
    double *y = array_of(interpreter, node->outputs[0]);
    int inputs = inputs_of(node);
    int outputs = outputs_of(node);

#pragma omp parallel for if (plain_is_worth_threads(interpreter->batch * flops(node)))
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = plain_dot(x + i / outputs * inputs, weight + i % outputs * inputs, inputs) +
               (bias ? bias[i % outputs] : 0);
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *weight = array_of(interpreter, node_operand(node, OPERAND_WEIGHT));
    double *dx = array_of(interpreter, node->outputs[OPERAND_SOURCE]);
    int inputs = inputs_of(node);
    int outputs = outputs_of(node);

#pragma omp parallel for if (plain_is_worth_threads(interpreter->batch * flops(node)))
    for (int64_t row = 0; row < rows_of(interpreter, node->inputs[0]); row++) {
        for (int64_t unit = 0; unit < outputs; unit++) {
            plain_add_scaled(dx + row * inputs, weight + unit * inputs, inputs,
                             dy[row * outputs + unit]);
        }
    }
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *x = array_of(interpreter, node_operand(node, OPERAND_SOURCE));
    double *weight_gradient = array_of(interpreter, node->outputs[OPERAND_WEIGHT]);
    double *bias_gradient = array_of(interpreter, node->outputs[OPERAND_BIAS]);
    int inputs = inputs_of(node);
    int outputs = outputs_of(node);

#pragma omp parallel for if (plain_is_worth_threads(interpreter->batch * flops(node)))
    for (int64_t unit = 0; unit < outputs; unit++) {
        for (int64_t row = 0; row < rows_of(interpreter, node->inputs[0]); row++) {
            double slope = dy[row * outputs + unit];
            plain_add_scaled(weight_gradient + unit * inputs, x + row * inputs, inputs, slope);
            if (bias_gradient) {
                bias_gradient[unit] += slope;
            }
        }
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    int inputs = spec->sources[0]->shape.channels;
    int units = 0;
    bool has_bias = true;
    bool is_transposed = false;
    Fill fill = {FILL_UNIFORM, 1 / sqrtf((float)inputs)};
    if (!spec_width(builder, spec, "units", &units) ||
        !spec_switch(builder, spec, "bias", &has_bias) ||
        !spec_switch(builder, spec, "transposed", &is_transposed) ||
        !spec_deviation(builder, spec, &fill)) {
        return false;
    }
    Node node = {&op_linear, .inputs = {spec->sources[0]}};
    node.inputs[OPERAND_WEIGHT] =
        builder_matrix(builder, spec, (int64_t[]){units, inputs, 0}, fill, is_transposed);
    if (has_bias) {
        node.inputs[OPERAND_BIAS] =
            builder_parameter(builder, spec, "bias", STATE_PARAMETERS, (int64_t[]){units, 0},
                              fill.kind == FILL_NORMAL ? (Fill){FILL_CONSTANT, 0} : fill);
    }
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"linear", OPTIONS("units", "bias", "std", "transposed"), .build = build},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    int64_t terms[PASS_COUNT] = {
        [PASS_FORWARD] = inputs_of(node),
        [PASS_BACKWARD] = outputs_of(node),
        [PASS_WEIGHTS] = batch * shape_rows(node_result(node, 0)->shape),
    };
    return (Rounding){terms[node->pass], 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    if (node->inputs[OPERAND_SOURCE]->shape.kind == SHAPE_VECTOR) {
        OnnxTensor y = onnx_apply_to_operands(onnx, "Gemm", node);
        onnx_set_integer(onnx, "transB", true);
        return y;
    }
    OnnxTensor weight =
        onnx_transpose(onnx, onnx_operand(onnx, node, OPERAND_WEIGHT), INTEGERS(1, 0));
    OnnxTensor y = ONNX(onnx, "MatMul", onnx_operand(onnx, node, OPERAND_SOURCE), weight);
    OnnxTensor bias = onnx_operand(onnx, node, OPERAND_BIAS);
    return bias ? ONNX(onnx, "Add", y, bias) : y;
}

static void read_linear(Call *call)
{
    View weight = call_tensor(call, "weight");
    View bias = call_has(call, "bias") ? call_tensor(call, "bias") : view_of_constant(0);
    Fill fill = fill_for_inputs(view_size(&weight, 1).size);
    call_initialises(call, &weight, fill);
    call_initialises(call, &bias, fill);
    call_return(call, compose_linear(call->composer, call_tensor(call, "self"), weight,
                                     call_has(call, "bias") ? &bias : NULL));
}

static const AtenSpelling aten[] = {{"linear", .read = read_linear}, {0}};

static const OpCase cases[] = {
    {"batch 1", "{type: linear, units: 3}", VECTOR(7), .batch = 1},
    {"sequences", "{type: linear, units: 17, bias: false}", SEQUENCE(5, 33), .batch = 7},
    {"many rows", "{type: linear, units: 19}", VECTOR(8), .batch = 701},
    {"wide", "{type: linear, units: 401}", VECTOR(389), .batch = 19},
    {"with activations",
     "{type: linear, units: 37}, relu, {type: linear, units: 16}, tanh, "
     "{type: linear, units: 9}, gelu",
     VECTOR(21), .batch = 13},
    {0},
};

const OpType op_linear = {
    .name = "linear",
    .can_be_head = true,
    .infer = infer,
    .differentiate = differentiate_product,
    .decode = decode_each_token,
    .flops = flops,
    .reference = {forward, backward, weights},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
