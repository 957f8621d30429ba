/* Inverted dropout at the attribute `rate`. Its mask comes from the attribute `stream`, and is
 * computed again in the backward pass, never stored. */
#include "ops/op_file.h"

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, 1}});
}

static bool is_view(const Node *node, int channel_multiple)
{
    (void)channel_multiple;
    return !node->attributes.training || node->attributes.rate == 0;
}

static void either_way(Interpreter *interpreter, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    DropoutMask mask = dropout_mask(&interpreter->step, attributes->stream,
                                    attributes->training ? attributes->rate : 0,
                                    value_sample_size(node->inputs[0]));
    const double *source = array_of(interpreter, node->inputs[0]);
    double *result = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        result[i] = dropout_factor(mask, (uint32_t)i) * source[i];
    }
}

typedef enum {
    BY_ELEMENT,
    BY_CHANNEL,
    BY_SAMPLE,
} Grain;

/* Drops from a vector of ones, and multiplies each row by what is left. */
static bool drop_rows(Builder *builder, const LayerSpec *spec, Node dropout, int width)
{
    Node ones = {&op_map, .attributes = {.loops = {1, {width}, {{0}}}, .constants = {1}}};
    ones.attributes.result = type_of_batch(SCALAR_ACTIVATION, shape_vector(width));
    if (!builder_apply(builder, spec, ones)) {
        return false;
    }
    dropout.inputs[0] = builder->last;
    if (!builder_apply(builder, spec, dropout)) {
        return false;
    }
    LayerSpec product = *spec;
    product.sources = (const Value *[]){spec->sources[0], builder->last};
    product.source_count = 2;
    return layer_combine(builder, &product, FUNCTION_MULTIPLY);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *given = NULL;
    int grain = BY_ELEMENT;
    double rate = 0.5;
    if (!spec_number(builder, spec, "rate", 0, 1, &rate) ||
        !spec_option(builder, spec, "by", &given) ||
        !yaml_choice(given, "by", OPTIONS("element", "channel", "sample"), &grain,
                     builder->error)) {
        return false;
    }
    Attributes attributes = {.rate = (float)rate, .stream = builder->model->layer_count - 1};
    Node node = {&op_dropout, .attributes = attributes, .inputs = {spec->sources[0]}};
    if (grain == BY_ELEMENT || rate == 0) {
        return builder_apply(builder, spec, node);
    }
    return drop_rows(builder, spec, node,
                     grain == BY_CHANNEL ? spec->sources[0]->shape.channels : 1);
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    return onnx_operand(onnx, node, 0);
}

View op_dropout_apply(Call *call, View view, double rate, int stream)
{
    if (!(rate >= 0 && rate <= 1)) {
        call_fail(call, "needs a rate from 0 to 1");
    }
    if (rate == 0) {
        return view;
    }
    view.is_whole = false;
    view = call_with_fixed_batch(call, view);
    view = compose_distinct(call->composer, view);
    Node node = {&op_dropout, .attributes = {.rate = (float)rate, .stream = stream},
                 .inputs = {view.value}};
    view.value = compose_node(call->composer, node);
    return view;
}

/* Each element is 0, or 1 over the share that is kept. */
static View random_mask(Call *call, Sizes sizes, double rate)
{
    return op_dropout_apply(call, compose_expand(call->composer, view_of_number(1), sizes), rate,
                            call->stream);
}

static void read_dropout(Call *call)
{
    bool by_channel = call->variant;
    View view = call_tensor(call, "self");
    double rate = call_integer(call, "train", true) ? call_number(call, "p", 0) : 0;
    Sizes channels = view_sizes(&view);
    for (int i = 2; i < channels.rank; i++) {
        channels.axes[i] = (Dimension){1, false};
    }
    call_return(call, by_channel && rate != 0
                          ? compose_binary(call->composer, FUNCTION_MULTIPLY, view,
                                           random_mask(call, channels, rate))
                          : op_dropout_apply(call, view, rate, call->stream));
}

/* Stochastic depth divides this by the share kept. Being dropout, it then follows dropout_scale,
 * and is 1 in evaluation. */
static void read_bernoulli(Call *call)
{
    if (!call_has(call, "p") && !call->is_in_place) {
        call_fail(call, "is supported with one probability for all elements");
    }
    double kept = call_number(call, "p", 0.5);
    View mask = random_mask(call, call_created_sizes(call), 1 - kept);
    call_return(call,
                compose_binary(call->composer, FUNCTION_MULTIPLY, mask, view_of_number(kept)));
}

static const AtenSpelling aten[] = {
    {"dropout", read_dropout, false},
    {"feature_dropout", read_dropout, true},
    {"bernoulli", .read = read_bernoulli},
    {0},
};

static const OpCase cases[] = {
    {"odd", "{type: dropout, rate: 0.3}", SEQUENCE(3, 37), .batch = 11},
    {"with neighbours",
     "{type: linear, units: 19}, relu, dropout, {type: linear, units: 7}, dropout, "
     "{type: linear, units: 9, bias: false}, gelu, dropout",
     VECTOR(5), .batch = 11},
    {"by channel, sample", "{type: dropout, by: channel}, {type: dropout, rate: 0.2, by: sample}",
     IMAGE(3, 2, 9), .batch = 7},
    {0},
};

const OpType op_dropout = {
    .name = "dropout",
    .dependence = DEPENDS_ON_PLACE,
    .infer = infer_like_input,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .is_view = is_view,
    .flops = flops_for_each_output,
    .reference = {either_way, either_way},
    .spellings = (const Spelling[]){{"dropout", OPTIONS("rate", "by"), .build = build}, {0}},
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
