/* Cross-correlation in one or two dimensions, as torch.nn.Conv1d and Conv2d, and its transpose, as
 * ConvTranspose1d and ConvTranspose2d. The attributes are `window` and `groups`, G, from 1.
 *
 * x is images (B, H, W, I) in memory and y (B, H', W', O); or both are sequences, (B, T, I) and
 * (B, T', O), and the window's `across` is window_axis(1, 1, 0). The bias (O) may be absent.
 *
 * op_conv's weight has the axes (O, I / G, KH, KW), or for sequences (O, I / G, K).
 * op_conv_transpose's has (I, O / G, KH, KW) or (I, O / G, K). Either has LAYOUT_CHANNELS_LAST, so
 * that axis 1 is innermost, unless that axis or the kernel is of size 1 and the order is the same.
 *
 * The transpose is the adjoint of the convolution from y to x that has the same weight and window:
 * H' = (H - 1) stride - before - after + span + `output_padding`. That last attribute is less than
 * the stride plus `after`. */
#include "graph/window.h"
#include "ops/op_file.h"

static bool is_transposed(const Node *node)
{
    return node->op == &op_conv_transpose;
}

/* ---- Shapes ---- */

/* The weight's axis 0 counts the channels of the whole of one side, and axis 1 those of one group
 * of the other. Returns the output's channels, or 0. */
static int output_channels(const Node *node, Misfit *misfit)
{
    const Value *weight = node->inputs[OPERAND_WEIGHT];
    Shape source = node->inputs[OPERAND_SOURCE]->shape;
    Window window = node->attributes.window;
    int64_t groups = node->attributes.groups;
    int rank = source.kind == SHAPE_IMAGE ? 4 : 3;
    if (!weight || !product_operand_fits(weight, rank) ||
        weight->type.axes[2].size != window.down.size ||
        (rank == 4 && weight->type.axes[3].size != window.across.size)) {
        misfit->input = weight ? OPERAND_WEIGHT : OPERAND_SOURCE;
        TEXT_FORMAT(misfit->wanted.text, "a weight of %d axes that end with its kernel's", rank);
        return 0;
    }

    int64_t whole = weight->type.axes[0].size;
    int64_t part = weight->type.axes[1].size;
    bool order_matters = part > 1 && window_taps(window) > 1;
    if (groups < 1 || whole % groups != 0 || part * groups > MAX_TENSOR_ELEMENTS ||
        (order_matters && weight->type.layout != LAYOUT_CHANNELS_LAST)) {
        misfit->input = OPERAND_WEIGHT;
        TEXT_FORMAT(misfit->wanted.text,
                    "a weight with its channels last, whose first axis divides into %d groups",
                    (int)groups);
        return 0;
    }
    int64_t inputs = is_transposed(node) ? whole : part * groups;
    if (source.channels != inputs) {
        TEXT_FORMAT(misfit->wanted.text, "%lld channels", (long long)inputs);
        return 0;
    }
    return (int)(is_transposed(node) ? part * groups : whole);
}

static int infer_transposed(const Node *node, int channels, Type *outputs, Misfit *misfit)
{
    Shape source = node->inputs[OPERAND_SOURCE]->shape;
    const WindowAxis axes[] = {node->attributes.window.down, node->attributes.window.across};
    int64_t sizes[] = {source.height, source.width};
    for (int i = 0; i < COUNT_OF(axes); i++) {
        int extra = node->attributes.output_padding[i];
        if (extra < 0 || extra >= axes[i].stride + axes[i].after) {
            TEXT_COPY(misfit->wanted.text,
                      "an output_padding that is less than its stride and padding together");
            return 0;
        }
        sizes[i] = (sizes[i] - 1) * axes[i].stride - axes[i].before - axes[i].after +
                   window_span(axes[i]) + extra;
        if (sizes[i] < 1) {
            TEXT_COPY(misfit->wanted.text, "an input so large that its padding leaves an output");
            return 0;
        }
    }
    return window_output(node, sizes, channels, outputs, misfit);
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    int channels = window_fits(node, misfit) ? output_channels(node, misfit) : 0;
    if (channels == 0 || !product_bias_fits(node, channels, misfit)) {
        return 0;
    }
    if (node->attributes.ceil_mode) {
        TEXT_COPY(misfit->wanted.text, "no ceil_mode");
        return 0;
    }
    return is_transposed(node) ? infer_transposed(node, channels, outputs, misfit)
                               : window_infer(node, channels, outputs, misfit);
}

/* Output padding of a whole stride would make room for one more window, so it replaces padding. */
static WindowAxis adjoint_axis(WindowAxis axis, int output_padding)
{
    axis.after -= (int)larger(0, output_padding - axis.stride + 1);
    return axis;
}

Geometry op_conv_geometry(const Node *node)
{
    Geometry geometry = {window_sliding(node), node->attributes.groups, .pass = node->pass};
    if (!is_transposed(node)) {
        return geometry;
    }
    static const Pass adjoint_passes[PASS_COUNT] = {[PASS_FORWARD] = PASS_BACKWARD,
                                                    [PASS_BACKWARD] = PASS_FORWARD,
                                                    [PASS_WEIGHTS] = PASS_WEIGHTS};
    Sliding own = geometry.sliding;
    const int *output_padding = node->attributes.output_padding;
    Window window = {adjoint_axis(own.window.down, output_padding[0]),
                     adjoint_axis(own.window.across, output_padding[1])};
    return (Geometry){
        {own.output, own.input, window}, geometry.groups, adjoint_passes[node->pass], true};
}

static double flops(const Node *node)
{
    Geometry geometry = op_conv_geometry(node);
    Sliding sliding = geometry.sliding;
    int group_inputs = sliding.input.channels / geometry.groups;
    return 2 * (double)shape_size(sliding.output) * window_taps(sliding.window) * group_inputs;
}

static void describe(const Node *node, Phrase *problem)
{
    window_describe(node, problem);
    if (node->attributes.groups > 1) {
        TEXT_APPEND(problem->text, ", %d groups", node->attributes.groups);
    }
    if (is_transposed(node)) {
        TEXT_APPEND(problem->text, ", transposed");
    }
}

/* ---- The reference ---- */

/* A convolution on arrays, one of which is a result to add to. Each may stand for its gradient. */
typedef struct {
    Sliding sliding;
    int group_inputs;
    int group_outputs;
    int taps;
    int64_t rows; /* of the output */
    bool is_large;
    double *input;
    double *weight;
    double *output;
} Plain;

/* `x` and `y` are on the node's own source and result sides. */
static Plain plain_of(const Interpreter *interpreter, const Node *node, const Value *x,
                      const Value *weight, const Value *y)
{
    Geometry geometry = op_conv_geometry(node);
    Sliding sliding = geometry.sliding;
    return (Plain){
        .sliding = sliding,
        .group_inputs = sliding.input.channels / geometry.groups,
        .group_outputs = sliding.output.channels / geometry.groups,
        .taps = window_taps(sliding.window),
        .rows = interpreter->batch * shape_rows(sliding.output),
        .is_large = plain_is_worth_threads(interpreter->batch * flops(node)),
        .input = array_of(interpreter, geometry.is_adjoint ? y : x),
        .weight = array_of(interpreter, weight),
        .output = array_of(interpreter, geometry.is_adjoint ? x : y),
    };
}

/* The weights for one output channel and one tap. */
static double *filter_at(const Plain *plain, int64_t channel, int tap)
{
    return plain->weight + (channel * plain->taps + tap) * plain->group_inputs;
}

/* The channels of an input row that one output channel sees. */
static double *inputs_at(const Plain *plain, int64_t row, int64_t channel)
{
    return plain->input + row * plain->sliding.input.channels +
           channel / plain->group_outputs * plain->group_inputs;
}

static void add_to_output(const Plain *plain)
{
    int outputs = plain->sliding.output.channels;
#pragma omp parallel for if (plain->is_large)
    for (int64_t row = 0; row < plain->rows; row++) {
        for (int tap = 0; tap < plain->taps; tap++) {
            int64_t source = window_row_under(&plain->sliding, row, tap);
            for (int channel = 0; source >= 0 && channel < outputs; channel++) {
                plain->output[row * outputs + channel] +=
                    plain_dot(inputs_at(plain, source, channel), filter_at(plain, channel, tap),
                              plain->group_inputs);
            }
        }
    }
}

static void add_to_input(const Plain *plain)
{
    int outputs = plain->sliding.output.channels;
    /* Under one tap, no two output rows share an input row. */
    for (int tap = 0; tap < plain->taps; tap++) {
#pragma omp parallel for if (plain->is_large)
        for (int64_t row = 0; row < plain->rows; row++) {
            int64_t source = window_row_under(&plain->sliding, row, tap);
            for (int channel = 0; source >= 0 && channel < outputs; channel++) {
                plain_add_scaled(inputs_at(plain, source, channel), filter_at(plain, channel, tap),
                                 plain->group_inputs, plain->output[row * outputs + channel]);
            }
        }
    }
}

static void add_to_filters(const Plain *plain, Range channels)
{
    for (int64_t row = 0; row < plain->rows; row++) {
        const double *slopes = plain->output + row * plain->sliding.output.channels;
        for (int tap = 0; tap < plain->taps; tap++) {
            int64_t source = window_row_under(&plain->sliding, row, tap);
            for (int64_t channel = channels.begin; source >= 0 && channel < channels.end;
                 channel++) {
                plain_add_scaled(filter_at(plain, channel, tap), inputs_at(plain, source, channel),
                                 plain->group_inputs, slopes[channel]);
            }
        }
    }
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *bias = array_of(interpreter, node->inputs[OPERAND_BIAS]);
    double *y = array_of(interpreter, node->outputs[0]);
    int channels = node->outputs[0]->shape.channels;
    for (int64_t i = 0; bias && i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = bias[i % channels];
    }
    Plain plain = plain_of(interpreter, node, node->inputs[OPERAND_SOURCE],
                           node->inputs[OPERAND_WEIGHT], node->outputs[0]);
    (is_transposed(node) ? add_to_input : add_to_output)(&plain);
}

static void backward(Interpreter *interpreter, const Node *node)
{
    Plain plain = plain_of(interpreter, node, node->outputs[OPERAND_SOURCE],
                           node_operand(node, OPERAND_WEIGHT), node->inputs[0]);
    (is_transposed(node) ? add_to_output : add_to_input)(&plain);
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    double *bias_gradient = array_of(interpreter, node->outputs[OPERAND_BIAS]);
    int channels = node->inputs[0]->shape.channels;
    for (int64_t i = 0; bias_gradient && i < count_of(interpreter, node->inputs[0]); i++) {
        bias_gradient[i % channels] += dy[i];
    }

    Plain plain = plain_of(interpreter, node, node_operand(node, OPERAND_SOURCE),
                           node->outputs[OPERAND_WEIGHT], node->inputs[0]);
    const int at_once = 16;
    int filters = plain.sliding.output.channels;
#pragma omp parallel for if (plain.is_large)
    for (int first = 0; first < filters; first += at_once) {
        add_to_filters(&plain, (Range){first, smaller(first + at_once, filters)});
    }
}

/* ---- YAML ---- */

static bool read_groups(Builder *builder, const LayerSpec *spec, int outputs, int *groups)
{
    int inputs = spec->sources[0]->shape.channels;
    const YamlNode *given = NULL;
    if (!spec_option(builder, spec, "groups", &given)) {
        return false;
    }
    bool is_depthwise = given && text_same_name(given->text, "depthwise");
    *groups = is_depthwise ? inputs : 1;
    if (!is_depthwise && !spec_integer(builder, spec, "groups", 1, MAX_WIDTH, groups)) {
        return false;
    }
    return (inputs % *groups == 0 && outputs % *groups == 0) ||
           yaml_error(builder->error, spec->node,
                      "layer '%s' (%s) has %d groups, which must divide both the %d channels that "
                      "it takes and the %d that it gives",
                      spec->name, spec->type, *groups, inputs, outputs);
}

static bool build_either(Builder *builder, const LayerSpec *spec, Node node)
{
    Shape source = spec->sources[0]->shape;
    Window *window = &node.attributes.window;
    int channels = 0;
    bool has_bias = true;
    if (!spec_width(builder, spec, "channels", &channels) ||
        !spec_switch(builder, spec, "bias", &has_bias) ||
        !spec_window(builder, spec, false, window) ||
        !read_groups(builder, spec, channels, &node.attributes.groups)) {
        return false;
    }

    int whole = is_transposed(&node) ? source.channels : channels;
    int part = (is_transposed(&node) ? channels : source.channels) / node.attributes.groups;
    int64_t dimensions[] = {whole, part, window->down.size,
                            source.kind == SHAPE_SEQUENCE ? 0 : window->across.size, 0};
    double taps = window_taps(*window);
    Fill uniform = {FILL_UNIFORM, (float)(1 / sqrt(taps * part))};
    Fill by_fan_out = {FILL_NORMAL, (float)sqrt(2 / (taps * whole))};
    node.inputs[OPERAND_SOURCE] = spec->sources[0];
    node.inputs[OPERAND_WEIGHT] = builder_filters(
        builder, spec, dimensions, builder->kaiming_convolutions ? by_fan_out : uniform);
    if (has_bias) {
        node.inputs[OPERAND_BIAS] = builder_parameter(builder, spec, "bias", STATE_PARAMETERS,
                                                      (int64_t[]){channels, 0}, uniform);
    }
    return builder_apply(builder, spec, node);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    return build_either(builder, spec, (Node){.op = &op_conv});
}

static bool build_transposed(Builder *builder, const LayerSpec *spec)
{
    Node node = {.op = &op_conv_transpose};
    return spec_pair(builder, spec, "output_padding", 0, MAX_WINDOW,
                     node.attributes.output_padding) &&
           build_either(builder, spec, node);
}

static const Spelling spellings[] = {
    {"conv", OPTIONS("channels", "kernel", "stride", "padding", "dilation", "groups", "bias"),
     .build = build},
    {0},
};

static const Spelling transposed_spellings[] = {
    {"conv_transpose",
     OPTIONS("channels", "kernel", "stride", "padding", "output_padding", "dilation", "groups",
             "bias"),
     .build = build_transposed, .yields_to_blocks = true},
    {0},
};

/* ---- The self-test ---- */

/* Winograd's method rounds its operands after it has transformed them, and its results are
 * differences of numbers several times their size. A library does not always say when it uses it.
 */
#define WINOGRAD_GROWTH 4

static Rounding rounding(const Node *node, int batch)
{
    Geometry geometry = op_conv_geometry(node);
    Sliding sliding = geometry.sliding;
    int64_t taps = window_taps(sliding.window);
    int64_t rows = larger(shape_rows(sliding.output), shape_rows(node_result(node, 0)->shape));
    int64_t terms[PASS_COUNT] = {
        [PASS_FORWARD] = taps * sliding.input.channels / geometry.groups,
        [PASS_BACKWARD] = taps * sliding.output.channels / geometry.groups,
        [PASS_WEIGHTS] = batch * rows,
    };
    WindowAxis down = sliding.window.down;
    WindowAxis across = sliding.window.across;
    bool may_transform = down.stride == 1 && across.stride == 1 && down.dilation == 1 &&
                         across.dilation == 1 && larger(down.size, across.size) >= 3;
    return (Rounding){terms[geometry.pass], may_transform ? WINOGRAD_GROWTH : 1};
}

/* ONNX's output padding must be less than the stride, so it takes the place of padding first. */
static int64_t give_way(WindowAxis *axis, int output_padding)
{
    int shared = (int)smaller(axis->after, output_padding);
    axis->after -= shared;
    return output_padding - shared;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    const Value *source = node->inputs[OPERAND_SOURCE];
    bool is_transposed = node->op == &op_conv_transpose;
    OnnxTensor x = onnx_swap_time(onnx, onnx_operand(onnx, node, OPERAND_SOURCE), source);
    OnnxTensor weight = onnx_operand(onnx, node, OPERAND_WEIGHT);
    OnnxTensor y = ONNX(onnx, is_transposed ? "ConvTranspose" : "Conv", x, weight,
                        onnx_operand(onnx, node, OPERAND_BIAS));
    Window window = attributes->window;
    if (is_transposed) {
        int64_t down = give_way(&window.down, attributes->output_padding[0]);
        int64_t across = give_way(&window.across, attributes->output_padding[1]);
        onnx_set_integers(onnx, "output_padding", onnx_spatial(source, down, across));
    }
    onnx_set_window(onnx, window, source);
    onnx_set_integer(onnx, "group", attributes->groups);
    return onnx_swap_time(onnx, y, source);
}

static void read_convolution(Call *call)
{
    bool is_transposed = call->variant;
    View input = call_tensor(call, "self");
    View weight = call_tensor(call, "weight");
    Fill fill = fill_for_inputs(view_count(&weight) / view_size(&weight, 0).size);
    Node node = {is_transposed ? &op_conv_transpose : &op_conv,
                 .inputs = {compose_image(call->composer, input)}};
    node.inputs[OPERAND_WEIGHT] = call_weight(call, "weight", LAYOUT_CHANNELS_LAST, fill);
    node.inputs[OPERAND_BIAS] = call_weight(call, "bias", LAYOUT_ROW_MAJOR, fill);
    node.attributes.window = call_window(call, &input, &weight);
    node.attributes.groups = call_entry(call, "groups", 0, 1);
    for (int i = 0; i < smaller(input.rank - 2, 2); i++) {
        node.attributes.output_padding[i] = call_entry(call, "output_padding", i, 0);
    }
    call_return(call, image_result(&input, compose_node(call->composer, node)));
}

static const AtenSpelling aten[] = {
    {"conv1d", read_convolution, false},
    {"conv2d", read_convolution, false},
    {"conv_transpose1d", read_convolution, true},
    {"conv_transpose2d", read_convolution, true},
    {0},
};

static const OpCase cases[] = {
    {"strides, padding", "{type: conv, channels: 7, kernel: 5, stride: 2, padding: 2}",
     IMAGE(17, 14, 3), .batch = 3},
    {"pointwise", "{type: conv, channels: 130, kernel: 1, bias: false}", IMAGE(4, 5, 16),
     .batch = 3},
    {"Winograd", "{type: conv, channels: 27, kernel: 3, padding: 1}", IMAGE(19, 15, 25),
     .batch = 7},
    {"many channels", "{type: conv, channels: 128, kernel: 3}", IMAGE(4, 5, 130), .batch = 3},
    {"wide enough to round", "{type: conv, channels: 32, kernel: 2}", IMAGE(6, 8, 33), .batch = 2},
    {"with ReLU",
     "{type: conv, channels: 10, kernel: 2}, relu, {type: conv, channels: 9, kernel: 2}, relu",
     IMAGE(8, 9, 1), .batch = 1},
    {"unlike axes",
     "{type: conv, channels: 6, kernel: [2, 4], dilation: [3, 1], padding: same}, "
     "{type: conv, channels: 5, kernel: [3, 2], stride: [1, 2], dilation: [1, 3], padding: [0, 2]}",
     IMAGE(6, 7, 3), .batch = 2},
    {"depthwise",
     "{type: conv, channels: 19, kernel: 3, padding: 1, groups: depthwise}, relu, "
     "{type: conv, channels: 19, kernel: 7, padding: 3, groups: depthwise, bias: false}, "
     "{type: conv, channels: 38, kernel: 5, stride: 2, padding: 2, groups: depthwise}",
     IMAGE(5, 9, 19), .batch = 2},
    {"groups",
     "{type: conv, channels: 24, kernel: 3, stride: 2, padding: 1, groups: 6}, "
     "{type: conv, channels: 34, kernel: 2, groups: 2}, "
     "{type: conv, channels: 36, kernel: 1, groups: 2}",
     IMAGE(5, 6, 24), .batch = 2},
    {"linear in groups",
     "{type: linear, units: 57, groups: 3}, relu, {type: linear, units: 6, groups: 3}", VECTOR(51),
     .batch = 13},
    {"sequences",
     "{type: conv, channels: 9, kernel: 4, padding: same}, "
     "{type: conv, channels: 9, kernel: 3, stride: 2, dilation: 2, padding: 1, groups: depthwise}",
     SEQUENCE(21, 5), .batch = 3},
    {0},
};

static const OpCase transposed_cases[] = {
    {"doubling",
     "{type: conv_transpose, channels: 6, kernel: 2, stride: 2}, relu, "
     "{type: conv_transpose, channels: 5, kernel: 3, stride: 2, padding: 1, output_padding: 1}",
     IMAGE(2, 3, 9), .batch = 3},
    {"groups",
     "{type: conv_transpose, channels: 9, kernel: [2, 3], stride: [3, 1], dilation: 2, "
     "padding: [0, 1], output_padding: [2, 1], groups: 3}",
     IMAGE(3, 4, 6), .batch = 2},
    {"sequences",
     "{type: conv_transpose, channels: 7, kernel: 4, stride: 2, padding: 1, bias: false}, "
     "{type: conv_transpose, channels: 10, kernel: 1}",
     SEQUENCE(9, 5), .batch = 3},
    {0},
};

const OpType op_conv = {
    .name = "conv",
    .can_be_head = true,
    .infer = infer,
    .differentiate = differentiate_product,
    .describe = describe,
    .flops = flops,
    .reference = {forward, backward, weights},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};

const OpType op_conv_transpose = {
    .can_be_head = true,
    .outputs_axis = 1,
    .name = "conv_transpose",
    .infer = infer,
    .differentiate = differentiate_product,
    .describe = describe,
    .flops = flops,
    .reference = {forward, backward, weights},
    .spellings = transposed_spellings,
    .rounding = rounding,
    .cases = transposed_cases,
    .onnx = onnx_spelling,
};
