/* The maximum over each window of adaptive pooling, for an image (B, C, H, W) or along the time of
 * a sequence (B, T, C). Of the attribute `resampling` it uses only `down.size` and `across.size`,
 * which is 1 for a sequence. A tie goes to the first. It saves where each maximum was. */
#include "base/memory.h"
#include "ops/maximum_file.h"
#include "ops/resample_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    outputs[1] = type_of_opaque();
    return infer_resized(node, outputs, misfit) ? 2 : 0;
}

static double flops(const Node *node)
{
    return (double)larger(shape_size(node_operand(node, 0)->shape),
                          shape_size(node_result(node, 0)->shape));
}

/* The element of x that wins in the window of one element of the result. */
static int64_t winner(Interpreter *interpreter, const Node *node, int64_t element)
{
    const double *x = array_of(interpreter, node->inputs[0]);
    Shape input = node->inputs[0]->shape;
    Shape output = node->outputs[0]->shape;
    Element at = element_at(output, element);
    Range down = adaptive_window(at.y, input.height, output.height);
    Range across = adaptive_window(at.x, input.width, output.width);

    int64_t best = -1;
    double second = -INFINITY;
    for (at.y = (int)down.begin; at.y < down.end; at.y++) {
        for (at.x = (int)across.begin; at.x < across.end; at.x++) {
            int64_t source = element_index(input, at);
            if (best >= 0 && x[source] != x[best]) {
                second = fmax(second, fmin(x[source], x[best]));
            }
            if (best < 0 || x[source] > x[best] || isnan(x[source])) {
                best = source;
            }
        }
    }
    interpreter->margin = fmin(interpreter->margin, x[best] - second);
    return best;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[0]);
    double *y = array_of(interpreter, node->outputs[0]);
    int64_t count = count_of(interpreter, node->outputs[0]);
    double *winners =
        interpreter_bind(interpreter, node_saved(node), interpreter_allocate(interpreter, count));
    for (int64_t i = 0; i < count; i++) {
        int64_t best = winner(interpreter, node, i);
        winners[i] = (double)best;
        y[i] = x[best];
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_adaptive_maxpool, .inputs = {spec->sources[0]}};
    return spec_size(builder, spec, &node.attributes.resampling) &&
           builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"adaptive_maxpool", OPTIONS("size"), build, .yields_to_blocks = true},
    {0},
};

/* Gathers each window, and repeats the last position of a short one. */
static OnnxTensor onnx_along(Onnx *onnx, OnnxTensor x, int axis, int inputs, int outputs)
{
    if (inputs == outputs) {
        return x;
    }
    int64_t taps = divide_up(inputs, outputs) + 1;
    int64_t *positions = memory_new((size_t)(outputs * taps), sizeof *positions);
    for (int64_t i = 0; i < outputs * taps; i++) {
        Range window = adaptive_window(i / taps, inputs, outputs);
        positions[i] = smaller(window.begin + i % taps, window.end - 1);
    }
    x = onnx_gather(onnx, x, axis, onnx_indices(onnx, INTEGERS(outputs, taps), positions));
    free(positions);
    x = onnx_reduce(onnx, "ReduceMax", x, INTEGERS(axis + 1));
    onnx_set_integer(onnx, "keepdims", false);
    return x;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[0];
    Shape result = node->outputs[0]->shape;
    int down = onnx_down_axis(source);
    OnnxTensor x =
        onnx_along(onnx, onnx_operand(onnx, node, 0), down, source->shape.height, result.height);
    return onnx_along(onnx, x, down + 1, source->shape.width, result.width);
}

static const OpCase cases[] = {
    {"images", "{type: adaptive_maxpool, size: [3, 7]}", IMAGE(8, 5, 19), .batch = 2},
    {"sequences", "{type: adaptive_maxpool, size: 1}", SEQUENCE(23, 5), .batch = 3},
    {0},
};

const OpType op_adaptive_maxpool = {
    .name = "adaptive_maxpool",
    .infer = infer,
    .differentiate = differentiate_maximum,
    .flops = flops,
    .reference = {forward, backward_to_winners},
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
