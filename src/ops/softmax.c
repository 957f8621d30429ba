/* The softmax of each row of x over its channels, or with the attribute `logarithmic` its
 * logarithm. x is a vector, a sequence or an image. An entry of minus infinity gets exactly 0, or
 * minus infinity; so do all of a row that has no other, where torch.softmax gives NaN. */
#include "ops/norm_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    return source_has_rows(node, misfit) ? infer_like_input(node, outputs, misfit) : 0;
}

static void differentiate(Tape *tape, const Node *node)
{
    tape_derive(tape, (Derivative){PASS_BACKWARD, {0, 1}, .reads = {node->outputs[0]}});
}

static void describe(const Node *node, Phrase *problem)
{
    if (node->attributes.logarithmic) {
        TEXT_APPEND(problem->text, ", logarithmic");
    }
}

static double log_of_sum(const double *x, int width)
{
    double largest = -INFINITY;
    for (int i = 0; i < width; i++) {
        largest = fmax(largest, x[i]);
    }
    double shift = largest == -INFINITY ? 0 : largest;
    double sum = 0;
    for (int i = 0; i < width; i++) {
        sum += exp(x[i] - shift);
    }
    return sum == 0 ? 0 : shift + log(sum);
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[0]);
    double *y = array_of(interpreter, node->outputs[0]);
    int width = node->inputs[0]->shape.channels;
    for (int64_t first = 0; first < count_of(interpreter, node->inputs[0]); first += width) {
        double total = log_of_sum(x + first, width);
        for (int64_t i = first; i < first + width; i++) {
            y[i] = node->attributes.logarithmic ? x[i] - total : exp(x[i] - total);
        }
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *y = array_of(interpreter, node_result(node, 0));
    double *dx = array_of(interpreter, node->outputs[0]);
    bool logarithmic = node->attributes.logarithmic;
    int width = node->inputs[0]->shape.channels;
    for (int64_t first = 0; first < count_of(interpreter, node->inputs[0]); first += width) {
        double sum = 0;
        for (int64_t i = first; i < first + width; i++) {
            sum += logarithmic ? dy[i] : dy[i] * y[i];
        }
        for (int64_t i = first; i < first + width; i++) {
            dx[i] = logarithmic ? dy[i] - exp(y[i]) * sum : y[i] * (dy[i] - sum);
        }
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    return builder_apply(builder, spec, (Node){&op_softmax, .inputs = {spec->sources[0]}});
}

static bool build_logarithm(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_softmax, .attributes.logarithmic = true, .inputs = {spec->sources[0]}};
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"softmax", .build = build, .yields_to_blocks = true},
    {"log_softmax", .build = build_logarithm, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    (void)batch;
    return (Rounding){node->inputs[0]->shape.channels, 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    return onnx_softmax(onnx, onnx_operand(onnx, node, 0), onnx_channel_axis(node->inputs[0]),
                        node->attributes.logarithmic);
}

static void read_softmax(Call *call)
{
    View view = call_tensor(call, "self");
    Rows rows = compose_rows(call->composer, view, call_axis(call, "dim", -1, view.rank));
    Node node = {&op_softmax, .attributes.logarithmic = call->variant, .inputs = {rows.value}};
    call_return(call, rows_result(&rows, compose_node(call->composer, node)));
}

static const AtenSpelling aten[] = {
    {"softmax", read_softmax, false},       {"_softmax", read_softmax, false},
    {"_safe_softmax", read_softmax, false}, {"log_softmax", read_softmax, true},
    {"_log_softmax", read_softmax, true},   {0},
};

static const OpCase cases[] = {
    {"short rows", "softmax, log_softmax", SEQUENCE(7, 17), .batch = 5},
    {"pixels", "log_softmax, softmax", IMAGE(3, 5, 3), .batch = 3},
    {"long rows", "log_softmax, softmax", VECTOR(1031), .batch = 5},
    {0},
};

const OpType op_softmax = {
    .name = "softmax",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .describe = describe,
    .flops = flops_of_norm,
    .reference = {forward, backward},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
