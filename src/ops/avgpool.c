/* The mean under a window, as torch.nn.AvgPool1d and AvgPool2d, with the attributes `window`, which
 * has no dilation, `ceil_mode` and `averaging`. It takes images, or sequences with the window's
 * `across` at window_axis(1, 1, 0). */
#include "base/memory.h"
#include "graph/window.h"
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    Window window = node->attributes.window;
    if (window.down.dilation > 1 || window.across.dilation > 1) {
        TEXT_COPY(misfit->wanted.text, "no dilation");
        return 0;
    }
    return window_infer_pool(node, outputs, misfit);
}

static void describe(const Node *node, Phrase *problem)
{
    Averaging averaging = node->attributes.averaging;
    window_describe(node, problem);
    if (averaging.divisor) {
        TEXT_APPEND(problem->text, ", divisor %d", averaging.divisor);
    } else if (averaging.skips_padding) {
        TEXT_APPEND(problem->text, ", padding not counted");
    }
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, 1}});
}

/* Counts the taps over the image, or over the image as if its padding were part of it. */
static double divisor_of(const Node *node, int64_t row)
{
    Averaging averaging = node->attributes.averaging;
    if (averaging.divisor) {
        return averaging.divisor;
    }
    Sliding sliding = window_sliding(node);
    if (!averaging.skips_padding) {
        sliding.input.height += sliding.window.down.before + sliding.window.down.after;
        sliding.input.width += sliding.window.across.before + sliding.window.across.after;
        sliding.window.down.before = sliding.window.across.before = 0;
    }
    int count = 0;
    for (int tap = 0; tap < window_taps(sliding.window); tap++) {
        count += window_row_under(&sliding, row, tap) >= 0;
    }
    return count;
}

static void either_pass(Interpreter *interpreter, const Node *node)
{
    bool is_forward = node->pass == PASS_FORWARD;
    const double *from = array_of(interpreter, node->inputs[0]);
    double *to = array_of(interpreter, node->outputs[0]);
    Sliding sliding = window_sliding(node);
    int channels = sliding.input.channels;
    for (int64_t row = 0; row < rows_of(interpreter, node_result(node, 0)); row++) {
        double share = 1 / divisor_of(node, row);
        for (int tap = 0; tap < window_taps(sliding.window); tap++) {
            int64_t under = window_row_under(&sliding, row, tap);
            if (under >= 0) {
                plain_add_scaled(to + (is_forward ? row : under) * channels,
                                 from + (is_forward ? under : row) * channels, channels, share);
            }
        }
    }
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_avgpool, .inputs = {spec->sources[0]}};
    Averaging *averaging = &node.attributes.averaging;
    const YamlNode *divisor = NULL;
    bool counts_padding = true;
    if (!spec_window(builder, spec, true, &node.attributes.window) ||
        !spec_switch(builder, spec, "ceil_mode", &node.attributes.ceil_mode) ||
        !spec_switch(builder, spec, "count_include_pad", &counts_padding) ||
        !spec_option(builder, spec, "divisor_override", &divisor) ||
        !yaml_integer(divisor, "divisor_override", 1, MAX_WIDTH, &averaging->divisor,
                      builder->error)) {
        return false;
    }
    averaging->skips_padding = !counts_padding;
    return builder_apply(builder, spec, node);
}

/* It gives a vector, so that a linear layer may follow with or without flatten. */
static bool build_global(Builder *builder, const LayerSpec *spec)
{
    Shape image = spec->sources[0]->shape;
    Window whole = {window_axis(image.height, 1, 0), window_axis(image.width, 1, 0)};
    Node node = {&op_avgpool, .attributes.window = whole, .inputs = {spec->sources[0]}};
    return builder_apply(builder, spec, node) &&
           builder_apply(builder, spec, op_map_flattening(builder->last));
}

static const Spelling spellings[] = {
    {"avgpool",
     OPTIONS("kernel", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override"),
     .build = build},
    {"global_avgpool", .build = build_global},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    (void)batch;
    return (Rounding){window_taps(node->attributes.window), 1};
}

/* From the mean over all of a window's taps to the node's own. */
static OnnxTensor onnx_redivide(Onnx *onnx, const Node *node, OnnxTensor y)
{
    Shape output = node->outputs[0]->shape;
    float *factors = memory_new((size_t)shape_rows(output), sizeof *factors);
    bool differs = false;
    for (int64_t row = 0; row < shape_rows(output); row++) {
        factors[row] = (float)(window_taps(node->attributes.window) / divisor_of(node, row));
        differs |= factors[row] != 1;
    }
    if (differs) {
        Integers shape = onnx_spatial(node->outputs[0], output.height, output.width);
        y = ONNX(onnx, "Mul", y, onnx_numbers(onnx, shape, factors));
    }
    free(factors);
    return y;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[0];
    OnnxTensor y =
        ONNX(onnx, "AveragePool", onnx_swap_time(onnx, onnx_operand(onnx, node, 0), source));
    onnx_set_window(onnx, onnx_pool_window(node), source);
    onnx_set_integer(onnx, "count_include_pad", true);
    return onnx_swap_time(onnx, onnx_redivide(onnx, node, y), source);
}

static void read_avgpool(Call *call)
{
    View input = call_tensor(call, "self");
    Node node = {&op_avgpool, .inputs = {compose_image(call->composer, input)}};
    node.attributes.window = call_window(call, &input, NULL);
    node.attributes.ceil_mode = call_integer(call, "ceil_mode", false);
    node.attributes.averaging = (Averaging){!call_integer(call, "count_include_pad", true),
                                            call_entry(call, "divisor_override", 0, 0)};
    call_return(call, image_result(&input, compose_node(call->composer, node)));
}

/* LocalResponseNorm averages along the first of three axes alone, which is a pool in two. */
static void read_avgpool_in_depth(Call *call)
{
    View input = call_tensor(call, "self");
    bool is_flat = input.rank == 5 && call_entry(call, "padding", 0, 0) == 0;
    for (int i = 1; i <= 2; i++) {
        is_flat &= call_entry(call, "kernel_size", i, 1) == 1 &&
                   call_entry(call, "stride", i, 1) == 1 && call_entry(call, "padding", i, 0) == 0;
    }
    if (!is_flat || view_size(&input, 1).size != 1) {
        call_fail(call, "is supported only as LocalResponseNorm uses it");
        return;
    }
    Sizes sizes = view_sizes(&input);
    View planes = compose_merge(call->composer, view_remove_axis(&input, 1), 2, 2);
    planes = view_transpose(&planes, 1, 2);
    int size = call_entry(call, "kernel_size", 0, 1);
    Node node = {&op_avgpool, .inputs = {compose_image(call->composer, planes)}};
    node.attributes.window =
        (Window){window_axis(size, call_entry(call, "stride", 0, size), 0), window_axis(1, 1, 0)};
    node.attributes.ceil_mode = call_integer(call, "ceil_mode", false);
    node.attributes.averaging.divisor = call_entry(call, "divisor_override", 0, 0);
    View result = image_result(&planes, compose_node(call->composer, node));
    sizes.axes[2] = view_size(&result, 2);
    call_return(call, compose_reshape(call->composer, view_transpose(&result, 1, 2), sizes));
}

static const AtenSpelling aten[] = {
    {"avg_pool3d", .read = read_avgpool_in_depth},
    {"avg_pool1d", .read = read_avgpool},
    {"avg_pool2d", .read = read_avgpool},
    {0},
};

static const OpCase cases[] = {
    {"overlapping", "{type: avgpool, kernel: 3, stride: 2, padding: 1}", IMAGE(9, 8, 19),
     .batch = 3},
    {"global", "global_avgpool", IMAGE(7, 9, 33), .batch = 3},
    {"large windows",
     "{type: avgpool, kernel: [7, 6], stride: [9, 8], padding: 2, ceil_mode: true, "
     "count_include_pad: false}",
     IMAGE(13, 12, 5), .batch = 2},
    {"global, long", "global_avgpool", SEQUENCE(300, 19), .batch = 2},
    {"ceil mode",
     "{type: avgpool, kernel: [3, 2], stride: [2, 1], padding: 1, ceil_mode: true}, "
     "{type: avgpool, kernel: 3, stride: 1, padding: 1, count_include_pad: false}, "
     "{type: avgpool, kernel: 2, ceil_mode: true, divisor_override: 3}",
     IMAGE(8, 6, 5), .batch = 2},
    {"sequences", "{type: avgpool, kernel: 2, ceil_mode: true}, global_avgpool", SEQUENCE(11, 7),
     .batch = 2},
    {0},
};

const OpType op_avgpool = {
    .name = "avgpool",
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = window_flops,
    .reference = {either_pass, either_pass},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
