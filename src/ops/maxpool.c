/* The maximum under a window, as torch.nn.MaxPool1d and MaxPool2d, with the attributes `window` and
 * `ceil_mode`. It takes images, or sequences with the window's `across` at window_axis(1, 1, 0).
 * It ignores the padding, and gives a tie to the first. It saves where each maximum was. */
#include "graph/window.h"
#include "ops/maximum_file.h"
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    if (!window_infer_pool(node, outputs, misfit)) {
        return 0;
    }
    if (window_taps(node->attributes.window) > UINT16_MAX + 1) {
        TEXT_FORMAT(misfit->wanted.text, "a kernel of at most %s places",
                    text_count(UINT16_MAX + 1).text);
        return 0;
    }
    outputs[1] = type_of_opaque();
    return 2;
}

static int64_t winner(const Node *node, const double *x, int64_t element)
{
    int64_t best = -1;
    for (int tap = 0; tap < window_taps(node->attributes.window); tap++) {
        int64_t source = window_element_under(node, element, tap);
        if (source >= 0 && (best < 0 || x[source] > x[best])) {
            best = source;
        }
    }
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
        int64_t best = winner(node, x, i);
        winners[i] = (double)best;
        y[i] = x[best];
        for (int tap = 0; tap < window_taps(node->attributes.window); tap++) {
            int64_t source = window_element_under(node, i, tap);
            if (source >= 0 && x[source] < y[i]) {
                interpreter->margin = fmin(interpreter->margin, y[i] - x[source]);
            }
        }
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_maxpool, .inputs = {spec->sources[0]}};
    return spec_window(builder, spec, true, &node.attributes.window) &&
           spec_switch(builder, spec, "ceil_mode", &node.attributes.ceil_mode) &&
           builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"maxpool", OPTIONS("kernel", "stride", "padding", "dilation", "ceil_mode"), .build = build},
    {0},
};

/* Runtimes refuse padding of as many places as there are taps, which dilation allows. */
static OnnxTensor onnx_pad_apart(Onnx *onnx, OnnxTensor x, const Value *source, int axis,
                                 WindowAxis *window)
{
    if (larger(window->before, window->after) >= window->size) {
        x = onnx_pad(onnx, x, source, axis, window->before, window->after, -INFINITY);
        window->before = window->after = 0;
    }
    return x;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[0];
    Window window = onnx_pool_window(node);
    OnnxTensor x = onnx_operand(onnx, node, 0);
    x = onnx_pad_apart(onnx, x, source, onnx_down_axis(source), &window.down);
    x = onnx_pad_apart(onnx, x, source, onnx_down_axis(source) + 1, &window.across);
    OnnxTensor y = ONNX(onnx, "MaxPool", onnx_swap_time(onnx, x, source));
    onnx_set_window(onnx, window, source);
    return onnx_swap_time(onnx, y, source);
}

static void read_maxpool(Call *call)
{
    View input = call_tensor(call, "self");
    Node node = {&op_maxpool, .inputs = {compose_image(call->composer, input)}};
    node.attributes.window = call_window(call, &input, NULL);
    node.attributes.ceil_mode = call_integer(call, "ceil_mode", false);
    call_return(call, image_result(&input, compose_node(call->composer, node)));
    call_refuse_second_result(call);
}

static const AtenSpelling aten[] = {
    {"max_pool1d", .read = read_maxpool},
    {"max_pool2d", .read = read_maxpool},
    {"max_pool1d_with_indices", .read = read_maxpool},
    {"max_pool2d_with_indices", .read = read_maxpool},
    {0},
};

static const OpCase cases[] = {
    {"overlapping", "{type: maxpool, kernel: 3, stride: 2, padding: 1}", IMAGE(9, 8, 19),
     .batch = 3},
    {"with a remainder", "{type: maxpool, kernel: 2}", IMAGE(7, 5, 8), .batch = 3},
    {"ceil mode",
     "{type: maxpool, kernel: [3, 2], stride: [2, 3], dilation: [2, 1], padding: [1, 0], "
     "ceil_mode: true}, {type: maxpool, kernel: 2, ceil_mode: true}",
     IMAGE(10, 7, 5), .batch = 2},
    {"with neighbours",
     "{type: conv, channels: 9, kernel: 1}, {type: maxpool, kernel: 3, stride: 2, padding: 1}, "
     "relu, dropout, {type: conv, channels: 5, kernel: 1}, {type: maxpool, kernel: 2, stride: 1}, "
     "hardswish, {type: conv, channels: 6, kernel: 1}, tanh, {type: maxpool, kernel: 2}, sigmoid, "
     "dropout",
     IMAGE(9, 8, 3), .batch = 3},
    {"sequences", "{type: maxpool, kernel: 3, stride: 2}", SEQUENCE(12, 7), .batch = 2},
    {0},
};

const OpType op_maxpool = {
    .name = "maxpool",
    .infer = infer,
    .differentiate = differentiate_maximum,
    .describe = window_describe,
    .flops = window_flops,
    .reference = {forward, backward_to_winners},
    .spellings = spellings,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
