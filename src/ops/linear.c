/* y (B, T, O) = x (B, T, I) times the transpose of weight (O, I), plus bias (O). T may be absent.
 *
 * A layer with groups is spelt as a convolution with a kernel of 1, which is the same product. */
#include "ops/op_file.h"

static int outputs_of(const Node *node)
{
    return (int)node_operand(node, OPERAND_WEIGHT)->type.axes[0].size;
}

static int inputs_of(const Node *node)
{
    return node_operand(node, OPERAND_SOURCE)->shape.channels;
}

static Misfit misfit_of_image(void)
{
    return (Misfit){.wanted = {"[features] or [time, features]"},
                    .remedy = "put flatten before it"};
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    Shape shape = node->inputs[OPERAND_SOURCE]->shape;
    if (shape.kind == SHAPE_IMAGE) {
        *misfit = misfit_of_image();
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

typedef struct {
    int groups;
    int inputs; /* of one group */
    int units;  /* of all */
    bool has_bias;
    bool is_transposed;
    Fill fill;
} LinearOptions;

/* `units: auto` gives each group all of the dataset's outputs. */
static bool read_options(Builder *builder, const LayerSpec *spec, LinearOptions *options)
{
    int features = spec->sources[0]->shape.channels;
    const YamlNode *units = NULL;
    *options = (LinearOptions){.groups = 1, .has_bias = true};
    if (!spec_width(builder, spec, "units", &options->units) ||
        !spec_option(builder, spec, "units", &units) ||
        !spec_integer(builder, spec, "groups", 1, MAX_WIDTH, &options->groups)) {
        return false;
    }
    int groups = options->groups;
    if (text_same_name(units->text, "auto")) {
        options->units = (int)smaller((int64_t)options->units * groups, MAX_TENSOR_ELEMENTS);
    }
    if (features % groups != 0 || options->units % groups != 0) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) has %d groups, which must divide both the %d features "
                          "that it takes and the %d that it gives",
                          spec->name, spec->type, groups, features, options->units);
    }
    options->inputs = features / groups;
    options->fill = (Fill){FILL_UNIFORM, 1 / sqrtf((float)options->inputs)};
    return spec_switch(builder, spec, "bias", &options->has_bias) &&
           spec_switch(builder, spec, "transposed", &options->is_transposed) &&
           spec_deviation(builder, spec, &options->fill);
}

/* NULL if it has none. */
static const Value *add_bias(Builder *builder, const LayerSpec *spec, const LinearOptions *options)
{
    Fill fill = options->fill.kind == FILL_NORMAL ? (Fill){FILL_CONSTANT, 0} : options->fill;
    return options->has_bias ? builder_parameter(builder, spec, "bias", STATE_PARAMETERS,
                                                 (int64_t[]){options->units, 0}, fill)
                             : NULL;
}

/* A vector goes through the convolution as a sequence of one step. */
static bool build_grouped(Builder *builder, const LayerSpec *spec, const LinearOptions *options)
{
    const Value *source = spec->sources[0];
    if (source->shape.kind == SHAPE_IMAGE) {
        Misfit misfit = misfit_of_image();
        return builder_refuse(builder, spec, &(Node){.inputs = {source}}, &misfit);
    }
    if (options->is_transposed) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) cannot have both 'groups' and 'transposed'", spec->name,
                          spec->type);
    }
    Composer composer = {.model = builder->model};
    bool is_vector = source->shape.kind == SHAPE_VECTOR;
    View rows = view_of(source);
    if (!layer_conclude(builder, spec, &composer, is_vector ? view_insert_axis(&rows, 1) : rows)) {
        return false;
    }

    Node node = {&op_conv, .inputs = {builder->last}};
    node.attributes.window = (Window){window_axis(1, 1, 0), window_axis(1, 1, 0)};
    node.attributes.groups = options->groups;
    node.inputs[OPERAND_WEIGHT] = builder_filters(
        builder, spec, (int64_t[]){options->units, options->inputs, 1, 0}, options->fill);
    node.inputs[OPERAND_BIAS] = add_bias(builder, spec, options);
    if (!builder_apply(builder, spec, node)) {
        return false;
    }
    rows = view_of(builder->last);
    return layer_conclude(builder, spec, &composer, is_vector ? view_remove_axis(&rows, 1) : rows);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    LinearOptions options;
    if (!read_options(builder, spec, &options)) {
        return false;
    }
    if (options.groups > 1) {
        return build_grouped(builder, spec, &options);
    }
    Node node = {&op_linear, .inputs = {spec->sources[0]}};
    node.inputs[OPERAND_WEIGHT] =
        builder_matrix(builder, spec, (int64_t[]){options.units, options.inputs, 0}, options.fill,
                       options.is_transposed);
    node.inputs[OPERAND_BIAS] = add_bias(builder, spec, &options);
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"linear", OPTIONS("units", "bias", "std", "transposed", "groups"), .build = build},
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
    {"wide enough to round", "{type: linear, units: 67}", VECTOR(35), .batch = 33},
    {"with activations",
     "{type: linear, units: 37}, relu, {type: linear, units: 16}, tanh, "
     "{type: linear, units: 9}, gelu",
     VECTOR(21), .batch = 13},
    {"with epilogues",
     "{type: linear, units: 37}, {type: relu, name: a}, {type: linear, units: 48}, "
     "{type: gelu, approximate: tanh}, {type: linear, name: b, units: 37}, "
     "{type: add, from: [a, b]}",
     VECTOR(36), .batch = 33},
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
