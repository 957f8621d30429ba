/* Random numbers of the attribute `distribution`, in evaluation as in training. It has no inputs.
 * `result` is the output's type, of real numbers with or without a batch. They come from the step's
 * dropout key and the attribute `stream`, which no other noise or dropout node should have. */
#include "ops/op_file.h"

static const char *const names[] = {"uniform", "normal", NULL};

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Type *result = &node->attributes.result;
    if (node->inputs[0] || !type_is_sound(result) || result->scalar == SCALAR_ID ||
        (unsigned)node->attributes.distribution > DISTRIBUTION_NORMAL) {
        TEXT_COPY(misfit->wanted.text, "no input, and a result of real numbers");
        return 0;
    }
    outputs[0] = *result;
    return 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)tape;
    (void)node;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = noise_at(&interpreter->step, attributes->stream, attributes->distribution,
                        value_sample_size(node->outputs[0]), (uint32_t)i);
    }
}

static void describe(const Node *node, Phrase *problem)
{
    TEXT_APPEND(problem->text, ", %s", names[node->attributes.distribution]);
}

/* It takes only the shape of its source. */
static bool build(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *given = NULL;
    int distribution = DISTRIBUTION_NORMAL;
    if (!spec_option(builder, spec, "distribution", &given) ||
        !yaml_choice(given, "distribution", names, &distribution, builder->error)) {
        return false;
    }
    Attributes attributes = {.distribution = (Distribution)distribution,
                             .result = type_of_batch(SCALAR_ACTIVATION, spec->sources[0]->shape),
                             .stream = builder->model->layer_count - 1};
    return builder_apply(builder, spec, (Node){&op_noise, .attributes = attributes});
}

static const Spelling spellings[] = {
    {"noise", OPTIONS("distribution"), build, .yields_to_blocks = true},
    {0},
};

/* The numbers are the runtime's own. */
static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    bool is_normal = node->attributes.distribution == DISTRIBUTION_NORMAL;
    OnnxTensor zeros = onnx_expand(onnx, onnx_number(onnx, 0), onnx_shape_of(node->outputs[0]));
    return ONNX(onnx, is_normal ? "RandomNormalLike" : "RandomUniformLike", zeros);
}

static View drawn(Call *call, Sizes sizes, Distribution distribution)
{
    View like =
        call_with_fixed_batch(call, compose_expand(call->composer, view_of_constant(0), sizes));
    Node node = {&op_noise, .attributes = {.distribution = distribution, .stream = call->stream}};
    node.attributes.result = view_type(&like, view_batch_axis(&like) >= 0);
    return view_dense(&like, compose_node(call->composer, node));
}

static void read_noise(Call *call)
{
    Distribution distribution = (Distribution)call->variant;
    View noise = drawn(call, call_created_sizes(call), distribution);
    double start = call_number(call, distribution == DISTRIBUTION_NORMAL ? "mean" : "from", 0);
    double spread = distribution == DISTRIBUTION_NORMAL ? call_number(call, "std", 1)
                                                        : call_number(call, "to", 1) - start;
    bool is_standard = start == 0 && spread == 1;
    call_return(call, is_standard
                          ? noise
                          : call_curve(call, noise,
                                       (Curve){ACTIVATION_AFFINE, (float)spread, (float)start}));
}

static const AtenSpelling aten[] = {
    {"rand", read_noise, DISTRIBUTION_UNIFORM},
    {"rand_like", read_noise, DISTRIBUTION_UNIFORM},
    {"uniform", read_noise, DISTRIBUTION_UNIFORM},
    {"randn", read_noise, DISTRIBUTION_NORMAL},
    {"randn_like", read_noise, DISTRIBUTION_NORMAL},
    {"normal", read_noise, DISTRIBUTION_NORMAL},
    {0},
};

static const OpCase cases[] = {
    {"normal and uniform",
     "{type: noise, name: a}, {type: noise, name: b, distribution: uniform}, "
     "{type: multiply, from: [source, a, b]}",
     SEQUENCE(3, 7), .batch = 5},
    {0},
};

const OpType op_noise = {
    .name = "noise",
    .dependence = DEPENDS_ON_PLACE,
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = flops_for_each_output,
    .reference = {forward},
    .spellings = spellings,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
