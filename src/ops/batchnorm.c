/* Normalises each channel of x over everything else, as torch.nn.BatchNorm, with the attributes
 * `momentum` and `epsilon`. It divides by the biased variance, and keeps the unbiased one in its
 * running statistics. It saves each channel's mean and deviation.
 *
 * Its operands are x, weight (C), bias (C), the running mean and variance (C) and a counter; any
 * but x may be absent. Without running statistics it uses the batch's in evaluation too. With
 * `norm.is_frozen` it uses the running ones in training too, and changes nothing; otherwise they
 * and the counter must lie in the state, as statistics. */
#include "ops/norm_file.h"

#include <string.h>

typedef struct {
    double mean;
    double variance;
} Moments;

static bool has_running_statistics(const Node *node)
{
    return node_operand(node, OPERAND_RUNNING_MEAN) != NULL;
}

static bool uses_batch(const Node *node, bool training)
{
    return !has_running_statistics(node) || (training && !node->attributes.norm.is_frozen);
}

bool op_batchnorm_tracks(const Node *node, int batch)
{
    return has_running_statistics(node) && uses_batch(node, node->attributes.training) &&
           batch * shape_rows(node_operand(node, 0)->shape) > 1;
}

bool op_batchnorm_is_by_batch(const Node *node, int batch)
{
    return !has_running_statistics(node) || op_batchnorm_tracks(node, batch);
}

static bool statistics_fit(const Node *node, Misfit *misfit)
{
    if (!node->inputs[OPERAND_RUNNING_MEAN] != !node->inputs[OPERAND_RUNNING_VARIANCE]) {
        *misfit = (Misfit){.wanted = {"both running statistics or neither"}};
        return false;
    }
    int channels = node->inputs[OPERAND_SOURCE]->shape.channels;
    for (int i = OPERAND_RUNNING_MEAN; i <= OPERAND_BATCHES_TRACKED; i++) {
        const Value *statistic = node->inputs[i];
        if (!operand_has_size(node, i, i == OPERAND_BATCHES_TRACKED ? 1 : channels, misfit)) {
            return false;
        }
        if (statistic && !node->attributes.norm.is_frozen &&
            !(value_is_state(statistic) && statistic->state == STATE_STATISTICS)) {
            *misfit = (Misfit){i, .wanted = {"running statistics that it can update"}};
            return false;
        }
    }
    return true;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    int count = infer_norm(node, outputs, misfit);
    return count > 0 && statistics_fit(node, misfit) ? count : 0;
}

static void describe(const Node *node, Phrase *problem)
{
    if (!has_running_statistics(node)) {
        TEXT_APPEND(problem->text, ", no running statistics");
    } else if (node->attributes.norm.is_frozen) {
        TEXT_APPEND(problem->text, ", frozen statistics");
    }
}

static Moments batch_moments(const double *x, int64_t rows, int channels)
{
    Moments moments = {0, 0};
    for (int64_t row = 0; row < rows; row++) {
        moments.mean += x[row * channels] / (double)rows;
    }
    for (int64_t row = 0; row < rows; row++) {
        double distance = x[row * channels] - moments.mean;
        moments.variance += distance * distance / (double)rows;
    }
    return moments;
}

/* Those that one channel is normalised by. The running statistics move towards a batch's. */
static Moments settle_moments(const Interpreter *interpreter, const Node *node, int channel)
{
    const Value *x = node->inputs[OPERAND_SOURCE];
    double *means = array_of(interpreter, node->inputs[OPERAND_RUNNING_MEAN]);
    double *variances = array_of(interpreter, node->inputs[OPERAND_RUNNING_VARIANCE]);
    if (!op_batchnorm_is_by_batch(node, interpreter->batch)) {
        return (Moments){means[channel], variances[channel]};
    }
    int64_t rows = rows_of(interpreter, x);
    Moments moments = batch_moments(array_of(interpreter, x) + channel, rows, x->shape.channels);
    if (op_batchnorm_tracks(node, interpreter->batch)) {
        double unbiased = moments.variance * (double)rows / (double)(rows - 1);
        means[channel] += node->attributes.momentum * (moments.mean - means[channel]);
        variances[channel] += node->attributes.momentum * (unbiased - variances[channel]);
    }
    return moments;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *x = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    double *y = array_of(interpreter, node->outputs[0]);
    int channels = node->outputs[0]->shape.channels;
    double *means = interpreter_bind(interpreter, node_saved(node),
                                     interpreter_allocate(interpreter, 2 * (int64_t)channels));
    double *deviations = means + channels;

    for (int channel = 0; channel < channels; channel++) {
        Moments moments = settle_moments(interpreter, node, channel);
        means[channel] = moments.mean;
        deviations[channel] = sqrt(moments.variance + node->attributes.epsilon);
    }
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        int64_t channel = i % channels;
        y[i] = scaled_and_shifted(interpreter, node, channel,
                                  (x[i] - means[channel]) / deviations[channel]);
    }
    double *counter = array_of(interpreter, node->inputs[OPERAND_BATCHES_TRACKED]);
    if (counter) {
        *counter += op_batchnorm_tracks(node, interpreter->batch);
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *x = array_of(interpreter, node_operand(node, OPERAND_SOURCE));
    double *dx = array_of(interpreter, node->outputs[OPERAND_SOURCE]);
    int channels = node->inputs[0]->shape.channels;
    int64_t count = count_of(interpreter, node->inputs[0]);
    const double *means = array_of(interpreter, node_saved(node));
    const double *deviations = means + channels;
    double *through_mean = interpreter_allocate(interpreter, channels);
    double *through_deviation = interpreter_allocate(interpreter, channels);
    bool by_batch = op_batchnorm_is_by_batch(node, interpreter->batch);
    double influence = by_batch ? 1 / (double)rows_of(interpreter, node->inputs[0]) : 0;

    for (int64_t i = 0; i < count; i++) {
        int64_t channel = i % channels;
        double normal = (x[i] - means[channel]) / deviations[channel];
        through_mean[channel] += influence * dy[i];
        through_deviation[channel] += influence * dy[i] * normal;
        add_to_affine_gradients(interpreter, node, channel, dy[i], normal);
    }
    for (int64_t i = 0; dx && i < count; i++) {
        int64_t channel = i % channels;
        double normal = (x[i] - means[channel]) / deviations[channel];
        double slope = dy[i] - through_mean[channel] - normal * through_deviation[channel];
        dx[i] = weight_of_channel(interpreter, node, channel) / deviations[channel] * slope;
    }
}

static void add_running_statistics(Builder *builder, const LayerSpec *spec, const Value **inputs)
{
    int64_t each[] = {spec->sources[0]->shape.channels, 0};
    Fill zero = {FILL_CONSTANT, 0};
    Fill one = {FILL_CONSTANT, 1};
    inputs[OPERAND_RUNNING_MEAN] =
        builder_parameter(builder, spec, "running_mean", STATE_STATISTICS, each, zero);
    inputs[OPERAND_RUNNING_VARIANCE] =
        builder_parameter(builder, spec, "running_var", STATE_STATISTICS, each, one);
    inputs[OPERAND_BATCHES_TRACKED] = builder_parameter(builder, spec, "num_batches_tracked",
                                                        STATE_STATISTICS, (int64_t[]){0}, zero);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    enum {
        TRACKED,
        FROZEN,
        NONE
    };
    static const char *const names[] = {"tracked", "frozen", "none", NULL};
    Node node = {&op_batchnorm, .attributes.epsilon = DEFAULT_NORM_EPSILON};
    double momentum = 0.1;
    int statistics = TRACKED;
    const YamlNode *choice = NULL;
    if (!spec_number(builder, spec, "momentum", 0, 1, &momentum) ||
        !spec_option(builder, spec, "statistics", &choice) ||
        !yaml_choice(choice, "statistics", names, &statistics, builder->error) ||
        !spec_norm(builder, spec, true, true, &node)) {
        return false;
    }
    node.attributes.momentum = (float)momentum;
    node.attributes.norm.is_frozen = statistics == FROZEN;
    if (statistics != NONE) {
        add_running_statistics(builder, spec, node.inputs);
    }
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"batchnorm", OPTIONS("momentum", "eps", "affine", "statistics"), .build = build},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    return (Rounding){batch * shape_rows(node_operand(node, 0)->shape), 1};
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    float epsilon = node->attributes.epsilon;
    OnnxTensor x = onnx_swap_time(onnx, onnx_operand(onnx, node, OPERAND_SOURCE), source);
    if (!has_running_statistics(node)) {
        Integers axes = INTEGERS(0, 2, 3);
        axes.count = source->type.rank - 1;
        x = onnx_standardise(onnx, x, axes, epsilon, true);
        return norm_onnx_affine(onnx, node, onnx_swap_time(onnx, x, source));
    }
    OnnxTensor weight = onnx_channel_operand(onnx, node, OPERAND_WEIGHT, 1);
    OnnxTensor bias = onnx_channel_operand(onnx, node, OPERAND_BIAS, 0);
    OnnxTensor mean = onnx_operand(onnx, node, OPERAND_RUNNING_MEAN);
    OnnxTensor variance = onnx_operand(onnx, node, OPERAND_RUNNING_VARIANCE);
    OnnxTensor y = ONNX(onnx, "BatchNormalization", x, weight, bias, mean, variance);
    onnx_set_number(onnx, "epsilon", epsilon);
    return onnx_swap_time(onnx, y, source);
}

/* It is no argument of the call, but lies beside the running mean in the state_dict. */
static const Value *counter_beside(const Model *model, const Value *mean)
{
    const char *name = model_parameter(model, mean)->name;
    const char *dot = strrchr(name, '.');
    ParameterName wanted;
    TEXT_FORMAT(wanted.text, "%.*snum_batches_tracked", dot ? (int)(dot + 1 - name) : 0, name);
    int index = store_find(&model->store, wanted.text);
    return index != NO_PARAMETER && parameter_is_counter(&model->store.parameters[index])
               ? graph_value_of_parameter(&model->graph, index)
               : NULL;
}

/* Some networks standardise their weights this way. Those have no batch, which the op needs. */
static View standardised(Call *call, View view)
{
    Composer *composer = call->composer;
    unsigned axes = ((1U << view.rank) - 1) & ~(1U << call_axis(call, "", 1, view.rank));
    view = compose_binary(composer, FUNCTION_SUBTRACT, view,
                          compose_reduce(composer, view, axes, REDUCTION_MEAN));
    View variance = compose_reduce(
        composer, call_curve(call, view, (Curve){ACTIVATION_POWER, .a = 2}), axes, REDUCTION_MEAN);
    variance = compose_binary(composer, FUNCTION_ADD, variance,
                              view_of_number(call_number(call, "eps", 1e-5)));
    view = compose_binary(composer, FUNCTION_MULTIPLY, view,
                          call_curve(call, variance, (Curve){.kind = ACTIVATION_RSQRT}));
    for (int is_bias = 0; is_bias <= 1; is_bias++) {
        const char *name = is_bias ? "bias" : "weight";
        if (call_has(call, name)) {
            View each = call_tensor(call, name);
            while (each.rank < view.rank - 1) {
                each = view_insert_axis(&each, each.rank);
            }
            view = compose_binary(composer, is_bias ? FUNCTION_ADD : FUNCTION_MULTIPLY, view, each);
        }
    }
    return view;
}

static void read_batchnorm(Call *call)
{
    View source = call_tensor(call, "self");
    if (!view_has_samples(&source) && view_batch_axis(&source) < 0 &&
        !call_has(call, "running_mean")) {
        call_return(call, standardised(call, source));
        return;
    }
    View view = compose_distinct(call->composer, source);
    Rows rows = compose_rows(call->composer, view, call_axis(call, "", 1, view.rank));
    Node node = {&op_batchnorm, .inputs = {rows.value}};
    const Value **inputs = node.inputs;
    inputs[OPERAND_WEIGHT] =
        call_weight(call, "weight", LAYOUT_ROW_MAJOR, (Fill){FILL_CONSTANT, 1});
    inputs[OPERAND_BIAS] = call_weight(call, "bias", LAYOUT_ROW_MAJOR, (Fill){FILL_CONSTANT, 0});
    inputs[OPERAND_RUNNING_MEAN] = call_statistic(call, "running_mean", 0);
    inputs[OPERAND_RUNNING_VARIANCE] = call_statistic(call, "running_var", 1);
    if (inputs[OPERAND_RUNNING_MEAN]) {
        inputs[OPERAND_BATCHES_TRACKED] =
            counter_beside(call->composer->model, inputs[OPERAND_RUNNING_MEAN]);
    }
    node.attributes.norm.is_frozen = !call_integer(call, "training", true);
    node.attributes.momentum = (float)call_number(call, "momentum", 0.1);
    node.attributes.epsilon = (float)call_number(call, "eps", 1e-5);
    call_return(call, rows_result(&rows, compose_node(call->composer, node)));
}

static const AtenSpelling aten[] = {{"batch_norm", .read = read_batchnorm}, {0}};

static const OpCase cases[] = {
    {"vectors", "{type: batchnorm, momentum: 0.3, eps: 0.01}", VECTOR(35), .batch = 33},
    {"one row", NULL, VECTOR(9), .batch = 1},
    {"with ReLU", "relu", IMAGE(13, 11, 19), .batch = 5},
    {"residual", "relu, {type: residual, body: [batchnorm]}, relu", IMAGE(5, 3, 130), .batch = 3},
    {"many rows", "relu, {type: residual, body: [batchnorm]}, relu", IMAGE(23, 15, 5), .batch = 3},
    {"pairs",
     "relu, {type: residual, body: [batchnorm], shortcut: [tanh, batchnorm]}, relu, "
     "{type: residual, body: [batchnorm], shortcut: [batchnorm]}",
     IMAGE(23, 15, 5), .batch = 3},
    {"pooled",
     "relu, {type: maxpool, kernel: 3, stride: 2, padding: 1}, {type: residual, body: [tanh]}",
     IMAGE(23, 15, 5), .batch = 3},
    {"after activations",
     "{type: linear, units: 19}, tanh, batchnorm, {type: linear, units: 9}, relu, batchnorm, relu, "
     "{type: linear, units: 5}, gelu, batchnorm",
     VECTOR(7), .batch = 133},
    {"with activations",
     "silu, batchnorm, relu6, batchnorm, hardswish, batchnorm, leaky_relu, batchnorm, gelu, "
     "batchnorm, sigmoid",
     IMAGE(3, 3, 19), .batch = 3},
    {"branches",
     "{type: tanh, name: a}, {type: residual, body: [batchnorm], shortcut: [batchnorm]}, "
     "{type: mish, name: b}, {type: concat, from: [a, b]}",
     SEQUENCE(5, 9), .batch = 3},
    {"bare", "{type: batchnorm, affine: false, statistics: none}", SEQUENCE(5, 19), .batch = 3},
    {"frozen statistics",
     "{type: batchnorm, statistics: frozen}, {type: batchnorm, statistics: frozen, affine: false}, "
     "relu",
     IMAGE(3, 5, 9), .batch = 3},
    {0},
};

const OpType op_batchnorm = {
    .name = "batchnorm",
    .dependence = DEPENDS_ON_BATCH,
    .uses_batch = uses_batch,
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
