/* Normalises each sample of x in `norm.groups` groups of neighbouring channels, each over all of
 * its rows, then scales by weight (C) and shifts by bias (C), as torch.nn.GroupNorm with the
 * attribute `epsilon`. x is a vector, a sequence (B, T, C) or an image; weight and bias may each be
 * absent. With a group for each channel it is instance norm. It saves each group's mean and
 * deviation. */
#include "ops/norm_file.h"

/* What the reference keeps for each group of each sample. */
enum {
    MEAN,
    DEVIATION,
    SAVED_FIELDS
};

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    int groups = node->attributes.norm.groups;
    if (groups < 1 || node->inputs[OPERAND_SOURCE]->shape.channels % groups != 0) {
        TEXT_FORMAT(misfit->wanted.text, "channels that divide into %d equal groups", groups);
        return 0;
    }
    return infer_norm(node, outputs, misfit);
}

static void describe(const Node *node, Phrase *problem)
{
    TEXT_APPEND(problem->text, ", %d groups", node->attributes.norm.groups);
}

/* Groups are counted through the batch. */
static int64_t group_of(const Node *node, int64_t element)
{
    Shape x = node_operand(node, OPERAND_SOURCE)->shape;
    int groups = node->attributes.norm.groups;
    return element / shape_size(x) * groups + element % x.channels / (x.channels / groups);
}

static int64_t group_size(const Node *node)
{
    return shape_size(node_operand(node, OPERAND_SOURCE)->shape) / node->attributes.norm.groups;
}

static int64_t group_count(const Interpreter *interpreter, const Node *node)
{
    return (int64_t)interpreter->batch * node->attributes.norm.groups;
}

static double *saved_for(const Interpreter *interpreter, const Node *node, int64_t element)
{
    return array_of(interpreter, node_saved(node)) + group_of(node, element) * SAVED_FIELDS;
}

static double normal_at(const Interpreter *interpreter, const Node *node, int64_t element)
{
    const double *x = array_of(interpreter, node_operand(node, OPERAND_SOURCE));
    const double *saved = saved_for(interpreter, node, element);
    return (x[element] - saved[MEAN]) / saved[DEVIATION];
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    double *y = array_of(interpreter, node->outputs[0]);
    int64_t count = count_of(interpreter, node->outputs[0]);
    int64_t groups = group_count(interpreter, node);
    double size = (double)group_size(node);
    double *variances = interpreter_allocate(interpreter, groups);
    double *saved = interpreter_bind(interpreter, node_saved(node),
                                     interpreter_allocate(interpreter, groups * SAVED_FIELDS));

    for (int64_t i = 0; i < count; i++) {
        saved_for(interpreter, node, i)[MEAN] += x[i] / size;
    }
    for (int64_t i = 0; i < count; i++) {
        double distance = x[i] - saved_for(interpreter, node, i)[MEAN];
        variances[group_of(node, i)] += distance * distance / size;
    }
    for (int64_t group = 0; group < groups; group++) {
        saved[group * SAVED_FIELDS + DEVIATION] = sqrt(variances[group] + node->attributes.epsilon);
    }
    for (int64_t i = 0; i < count; i++) {
        y[i] = scaled_and_shifted(interpreter, node, i % node->outputs[0]->shape.channels,
                                  normal_at(interpreter, node, i));
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    double *dx = array_of(interpreter, node->outputs[OPERAND_SOURCE]);
    int64_t count = count_of(interpreter, node->inputs[0]);
    int channels = node->inputs[0]->shape.channels;
    double size = (double)group_size(node);
    double *through_mean = interpreter_allocate(interpreter, group_count(interpreter, node));
    double *through_deviation = interpreter_allocate(interpreter, group_count(interpreter, node));

    for (int64_t i = 0; i < count; i++) {
        double normal = normal_at(interpreter, node, i);
        double slope = weight_of_channel(interpreter, node, i % channels) * dy[i];
        through_mean[group_of(node, i)] += slope / size;
        through_deviation[group_of(node, i)] += slope * normal / size;
        add_to_affine_gradients(interpreter, node, i % channels, dy[i], normal);
    }
    for (int64_t i = 0; dx && i < count; i++) {
        int64_t group = group_of(node, i);
        double slope = weight_of_channel(interpreter, node, i % channels) * dy[i] -
                       through_mean[group] -
                       through_deviation[group] * normal_at(interpreter, node, i);
        dx[i] = slope / saved_for(interpreter, node, i)[DEVIATION];
    }
}

static bool build_groups(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_groupnorm, .attributes.epsilon = DEFAULT_NORM_EPSILON};
    return spec_integer(builder, spec, "groups", 1, MAX_WIDTH, &node.attributes.norm.groups) &&
           spec_norm(builder, spec, true, true, &node) && builder_apply(builder, spec, node);
}

static bool build_instances(Builder *builder, const LayerSpec *spec)
{
    Shape source = spec->sources[0]->shape;
    if (shape_rows(source) == 1) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) needs more than one pixel or time step, but is given %s",
                          spec->name, spec->type, shape_label(source).text);
    }
    Node node = {&op_groupnorm,
                 .attributes = {.epsilon = DEFAULT_NORM_EPSILON, .norm.groups = source.channels}};
    return spec_norm(builder, spec, false, true, &node) && builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"groupnorm", OPTIONS("groups", "eps", "affine"), build_groups, .yields_to_blocks = true},
    {"instancenorm", OPTIONS("eps", "affine"), build_instances, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    int64_t rows = node->pass == PASS_FORWARD ? 0 : batch * shape_rows(node->inputs[0]->shape);
    return (Rounding){larger(group_size(node), rows), 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    OnnxTensor x = onnx_swap_time(onnx, onnx_operand(onnx, node, OPERAND_SOURCE), source);
    OnnxTensor groups =
        onnx_reshape(onnx, x, INTEGERS(ONNX_SAME, node->attributes.norm.groups, ONNX_REST));
    groups = onnx_standardise(onnx, groups, INTEGERS(2), node->attributes.epsilon, true);
    x = ONNX(onnx, "Reshape", groups, ONNX(onnx, "Shape", x));
    return norm_onnx_affine(onnx, node, onnx_swap_time(onnx, x, source));
}

static void read_groupnorm(Call *call)
{
    View view = call_tensor(call, "self");
    if (call_has(call, "running_mean")) {
        call_fail(call, "is supported without running statistics");
    }
    View image = view.rank > 4    ? compose_merge(call->composer, view, 3, view.rank - 3)
                 : view.rank == 2 ? view_insert_axis(&view, 2)
                                  : view;
    Node node = {&op_groupnorm, .inputs = {compose_image(call->composer, image)}};
    node.inputs[OPERAND_WEIGHT] =
        call_weight(call, "weight", LAYOUT_ROW_MAJOR, (Fill){FILL_CONSTANT, 1});
    node.inputs[OPERAND_BIAS] =
        call_weight(call, "bias", LAYOUT_ROW_MAJOR, (Fill){FILL_CONSTANT, 0});
    node.attributes.norm.groups = call_entry(call, "num_groups", 0, (int)view_size(&view, 1).size);
    node.attributes.epsilon = (float)call_number(call, "eps", 1e-5);
    View result = image_result(&image, compose_node(call->composer, node));
    call_return(call, compose_reshape(call->composer, result, view_sizes(&view)));
}

static const AtenSpelling aten[] = {
    {"group_norm", .read = read_groupnorm},
    {"instance_norm", .read = read_groupnorm},
    {0},
};

static const OpCase cases[] = {
    {"images", "{type: groupnorm, groups: 3, eps: 0.01}", IMAGE(5, 7, 21), .batch = 3},
    {"vectors", "{type: groupnorm, groups: 2}", VECTOR(74), .batch = 5},
    {"fused",
     "{type: groupnorm, groups: 3}, silu, {type: residual, body: [{type: groupnorm, groups: 1}]}, "
     "relu, instancenorm, sigmoid",
     IMAGE(3, 5, 9), .batch = 3},
    {"instances", "instancenorm", SEQUENCE(601, 3), .batch = 2},
    {0},
};

const OpType op_groupnorm = {
    .name = "groupnorm",
    .infer = infer,
    .differentiate = differentiate_norm,
    .describe = describe,
    .flops = flops_of_norm,
    .reference = {forward, backward},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
