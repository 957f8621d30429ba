/* Normalises each row of x over its C channels, then scales by weight (C) and shifts by bias (C),
 * as torch.nn.LayerNorm with the attribute `epsilon`. x is a vector, a sequence (B, T, C) or an
 * image, whose rows are its pixels; weight and bias may each be absent. With
 * `norm.root_mean_square` the mean is taken to be 0, as in torch.nn.RMSNorm. It saves each row's
 * mean and deviation. */
#include "ops/norm_file.h"

#include <float.h>

/* What the reference saves for each row. */
enum {
    MEAN,
    DEVIATION,
    SAVED_FIELDS
};

static void differentiate(Tape *tape, const Node *node)
{
    const Value *x = node->inputs[OPERAND_SOURCE];
    tape_derive(tape, (Derivative){PASS_WEIGHTS,
                                   {OPERAND_WEIGHT, OPERAND_BIAS + 1},
                                   .reads = {x, node_saved(node)}});
    tape_derive(tape, (Derivative){PASS_BACKWARD,
                                   {OPERAND_SOURCE, OPERAND_SOURCE + 1},
                                   .reads = {x, node_saved(node), node->inputs[OPERAND_WEIGHT]}});
}

static void describe(const Node *node, Phrase *problem)
{
    if (node->attributes.norm.root_mean_square) {
        TEXT_APPEND(problem->text, ", root mean square");
    }
}

/* One element of x, normalised. */
static double normal_at(const Interpreter *interpreter, const Node *node, int64_t element)
{
    const Value *x = node_operand(node, OPERAND_SOURCE);
    const double *row =
        array_of(interpreter, node_saved(node)) + element / x->shape.channels * SAVED_FIELDS;
    return (array_of(interpreter, x)[element] - row[MEAN]) / row[DEVIATION];
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    double *y = array_of(interpreter, node->outputs[0]);
    int width = node->outputs[0]->shape.channels;
    int64_t rows = rows_of(interpreter, node->outputs[0]);
    double *saved = interpreter_bind(interpreter, node_saved(node),
                                     interpreter_allocate(interpreter, rows * SAVED_FIELDS));

    for (int64_t first = 0; first < rows * width; first += width, saved += SAVED_FIELDS) {
        double variance = 0;
        for (int i = 0; !node->attributes.norm.root_mean_square && i < width; i++) {
            saved[MEAN] += x[first + i] / width;
        }
        for (int i = 0; i < width; i++) {
            variance += pow(x[first + i] - saved[MEAN], 2) / width;
        }
        saved[DEVIATION] = sqrt(variance + node->attributes.epsilon);
        for (int i = 0; i < width; i++) {
            y[first + i] =
                scaled_and_shifted(interpreter, node, i, normal_at(interpreter, node, first + i));
        }
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *saved = array_of(interpreter, node_saved(node));
    double *dx = array_of(interpreter, node->outputs[OPERAND_SOURCE]);
    int width = node->inputs[0]->shape.channels;
    int64_t count = count_of(interpreter, node->inputs[0]);

    for (int64_t first = 0; first < count; first += width, saved += SAVED_FIELDS) {
        double through_mean = 0;
        double through_deviation = 0;
        for (int i = 0; i < width; i++) {
            double slope = weight_of_channel(interpreter, node, i) * dy[first + i];
            through_mean += node->attributes.norm.root_mean_square ? 0 : slope / width;
            through_deviation += slope * normal_at(interpreter, node, first + i) / width;
        }
        for (int i = 0; i < width; i++) {
            double slope = weight_of_channel(interpreter, node, i) * dy[first + i] - through_mean -
                           through_deviation * normal_at(interpreter, node, first + i);
            dx[first + i] = slope / saved[DEVIATION];
        }
    }
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    int width = node->inputs[0]->shape.channels;
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        add_to_affine_gradients(interpreter, node, i % width, dy[i],
                                normal_at(interpreter, node, i));
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_layernorm, .attributes.epsilon = DEFAULT_NORM_EPSILON};
    bool has_bias = true;
    return spec_switch(builder, spec, "bias", &has_bias) &&
           spec_norm(builder, spec, true, has_bias, &node) && builder_apply(builder, spec, node);
}

static bool build_root_mean_square(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_layernorm,
                 .attributes = {.epsilon = FLT_EPSILON, .norm.root_mean_square = true}};
    return spec_norm(builder, spec, true, false, &node) && builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"layernorm", OPTIONS("eps", "bias", "affine"), build, .yields_to_blocks = true},
    {"rmsnorm", OPTIONS("eps", "affine"), build_root_mean_square, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    Shape x = node_operand(node, OPERAND_SOURCE)->shape;
    int64_t rows = node->pass == PASS_FORWARD ? 0 : batch * shape_rows(x);
    return (Rounding){larger(x.channels, rows), 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    float epsilon = node->attributes.epsilon;
    OnnxTensor x = onnx_operand(onnx, node, OPERAND_SOURCE);
    if (node->attributes.norm.root_mean_square) {
        x = onnx_standardise(onnx, x, INTEGERS(onnx_channel_axis(source)), epsilon, false);
        return norm_onnx_affine(onnx, node, x);
    }
    x = onnx_to_memory_order(onnx, x, source);
    OnnxTensor weight = onnx_channel_operand(onnx, node, OPERAND_WEIGHT, 1);
    OnnxTensor y =
        ONNX(onnx, "LayerNormalization", x, weight, onnx_operand(onnx, node, OPERAND_BIAS));
    onnx_set_number(onnx, "epsilon", epsilon);
    return source->shape.kind == SHAPE_IMAGE ? onnx_transpose(onnx, y, INTEGERS(0, 3, 1, 2)) : y;
}

static const Value *flat_weight(Call *call, const char *name, float start)
{
    if (!call_has(call, name)) {
        return NULL;
    }
    View weight = call_tensor(call, name);
    call_initialises(call, &weight, (Fill){FILL_CONSTANT, start});
    return compose_weight(call->composer, compose_merge(call->composer, weight, 0, weight.rank),
                          LAYOUT_ROW_MAJOR);
}

static void read_layernorm(Call *call)
{
    View view = call_tensor(call, "self");
    int count = call_sizes(call, "normalized_shape").rank;
    int axis = call_axis(call, "", -count, view.rank);
    Rows rows =
        compose_rows(call->composer, compose_merge(call->composer, view, axis, count), axis);
    Node node = {&op_layernorm, .inputs = {rows.value, flat_weight(call, "weight", 1),
                                           flat_weight(call, "bias", 0)}};
    node.attributes.norm.root_mean_square = call->variant;
    node.attributes.epsilon = (float)call_number(call, "eps", call->variant ? FLT_EPSILON : 1e-5);
    View result = rows_result(&rows, compose_node(call->composer, node));
    call_return(call, compose_reshape(call->composer, result, view_sizes(&view)));
}

static const AtenSpelling aten[] = {
    {"layer_norm", read_layernorm, false},
    {"rms_norm", read_layernorm, true},
    {0},
};

static const OpCase cases[] = {
    {"vectors", "layernorm", VECTOR(37), .batch = 13},
    {"wide sequences", "layernorm", SEQUENCE(5, 1031), .batch = 3},
    {"many rows", "{type: layernorm, eps: 0.01}", SEQUENCE(43, 16), .batch = 7},
    {"pixels", "{type: layernorm, affine: false}, {type: rmsnorm, affine: false}", IMAGE(3, 5, 19),
     .batch = 3},
    {"root mean square", "rmsnorm", SEQUENCE(5, 37), .batch = 5},
    {0},
};

const OpType op_layernorm = {
    .name = "layernorm",
    .infer = infer_norm,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .describe = describe,
    .flops = flops_of_norm,
    .reference = {forward, backward, weights},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
