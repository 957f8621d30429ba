/* Rotary positions, by halves. x (B, T, H D) holds H heads side by side, and in each, channels i
 * and i + D / 2 are a point that turns by the token's position times the pair's frequency. The
 * attribute `rotary` has the heads and what the frequencies follow from. In generation, positions
 * start at the step's `cached_tokens`.
 *
 * Frequencies and angles are rounded to fp32 as transformers rounds them, since that is what
 * published weights were trained with. */
#include "ops/op_file.h"

#define DEFAULT_THETA 10000.0
#define LARGEST_THETA 1e30

static int head_width(const Node *node)
{
    return node_operand(node, 0)->shape.channels / node->attributes.rotary.heads;
}

static float scaled_frequency(const Rotary *rotary, float frequency)
{
    if (rotary->original_length == 0) {
        return frequency / rotary->factor;
    }
    float wavelength = 1 / frequency * (float)(2 * M_PI);
    float turns = 1 / wavelength * (float)rotary->original_length;
    float kept = (turns - rotary->low_turns) / (rotary->high_turns - rotary->low_turns);
    kept = fminf(fmaxf(kept, 0), 1);
    return (1 - kept) * frequency / rotary->factor + kept * frequency;
}

Frequencies op_rotary_frequencies(const Node *node)
{
    const Rotary *rotary = &node->attributes.rotary;
    Frequencies frequencies = {.pairs = head_width(node) / 2};
    for (int pair = 0; pair < frequencies.pairs; pair++) {
        double exponent = (float)pair / (float)frequencies.pairs;
        frequencies.of_pair[pair] =
            scaled_frequency(rotary, 1 / (float)pow(rotary->theta, exponent));
    }
    return frequencies;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    Shape shape = node->inputs[0]->shape;
    int heads = node->attributes.rotary.heads;
    if (shape.kind != SHAPE_SEQUENCE) {
        *misfit = (Misfit){.wanted = {"[time, features]"}, .rank = 3};
        return 0;
    }
    if (shape.channels % (2 * heads) != 0 || head_width(node) > 2 * MAX_ROTARY_PAIRS) {
        TEXT_FORMAT(misfit->wanted.text,
                    "an even number of features, up to %d, for each of its %d heads",
                    2 * MAX_ROTARY_PAIRS, heads);
        return 0;
    }
    return infer_like_input(node, outputs, misfit);
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, 1}});
}

static void describe(const Node *node, Phrase *problem)
{
    TEXT_APPEND(problem->text, ", %d heads", node->attributes.rotary.heads);
}

/* A gradient turns the other way. */
static void either_way(Interpreter *interpreter, const Node *node)
{
    const double *source = array_of(interpreter, node->inputs[0]);
    double *result = array_of(interpreter, node->outputs[0]);
    Shape shape = node->outputs[0]->shape;
    Frequencies frequencies = op_rotary_frequencies(node);
    int pairs = frequencies.pairs;

    for (int64_t head = 0; head < count_of(interpreter, node->outputs[0]); head += 2 * pairs) {
        int64_t position = interpreter->step.cached_tokens + head / shape.channels % shape.height;
        for (int64_t i = head; i < head + pairs; i++) {
            double angle = (float)position * frequencies.of_pair[i - head];
            double sine = node->pass == PASS_FORWARD ? sin(angle) : -sin(angle);
            result[i] = source[i] * cos(angle) - source[i + pairs] * sine;
            result[i + pairs] = source[i + pairs] * cos(angle) + source[i] * sine;
        }
    }
}

static bool read_scaling(Builder *builder, const LayerSpec *spec, Rotary *rotary)
{
    double factor = 1;
    double low = 0;
    double high = 0;
    const YamlNode *length = NULL;
    if (!spec_number(builder, spec, "factor", 1, MAX_WIDTH, &factor) ||
        !spec_number(builder, spec, "low_freq_factor", 0, MAX_WIDTH, &low) ||
        !spec_number(builder, spec, "high_freq_factor", 0, MAX_WIDTH, &high) ||
        !spec_option(builder, spec, "original_length", &length) ||
        !yaml_integer(length, "original_length", 1, MAX_IDS, &rotary->original_length,
                      builder->error)) {
        return false;
    }
    rotary->factor = (float)factor;
    rotary->low_turns = (float)low;
    rotary->high_turns = (float)high;
    bool is_sound = length ? rotary->low_turns < rotary->high_turns : low == 0 && high == 0;
    return is_sound || yaml_error(builder->error, spec->node,
                                  "layer '%s' (rotary) takes 'original_length' together with a "
                                  "'low_freq_factor' that is below its 'high_freq_factor'",
                                  spec->name);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_rotary, .inputs = {spec->sources[0]}};
    Rotary *rotary = &node.attributes.rotary;
    double theta = DEFAULT_THETA;
    if (!spec_integer(builder, spec, "heads", 1, MAX_WIDTH, &rotary->heads) ||
        !spec_number(builder, spec, "theta", 1, LARGEST_THETA, &theta)) {
        return false;
    }
    rotary->theta = (float)theta;
    return read_scaling(builder, spec, rotary) && builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"rotary",
     OPTIONS("heads", "theta", "factor", "low_freq_factor", "high_freq_factor", "original_length"),
     build, .yields_to_blocks = true},
    {0},
};

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    Frequencies frequencies = op_rotary_frequencies(node);
    int pairs = frequencies.pairs;
    int steps = node->inputs[0]->shape.height;
    OnnxTensor positions = onnx_cast(onnx, onnx_range(onnx, (Range){0, steps}), ONNX_FLOAT);
    positions = onnx_reshape(onnx, positions, INTEGERS(steps, 1, 1));
    OnnxTensor angles =
        ONNX(onnx, "Mul", positions, onnx_numbers(onnx, INTEGERS(pairs), frequencies.of_pair));
    OnnxTensor cosine = ONNX(onnx, "Cos", angles);
    OnnxTensor sine = ONNX(onnx, "Sin", angles);

    OnnxTensor heads = onnx_reshape(onnx, onnx_operand(onnx, node, 0),
                                    INTEGERS(ONNX_SAME, steps, ONNX_REST, 2 * pairs));
    OnnxTensor first = onnx_slice(onnx, heads, -1, (Range){0, pairs});
    OnnxTensor second = onnx_slice(onnx, heads, -1, (Range){pairs, 2 * pairs});
    OnnxTensor halves[2];
    halves[0] = ONNX(onnx, "Mul", first, cosine);
    halves[0] = ONNX(onnx, "Sub", halves[0], ONNX(onnx, "Mul", second, sine));
    halves[1] = ONNX(onnx, "Mul", second, cosine);
    halves[1] = ONNX(onnx, "Add", halves[1], ONNX(onnx, "Mul", first, sine));
    return onnx_from_memory_order(onnx, onnx_concat(onnx, halves, COUNT_OF(halves), -1),
                                  node->outputs[0]);
}

static const OpCase cases[] = {
    {"narrow heads", "{type: rotary, heads: 3}", SEQUENCE(7, 18), .batch = 5},
    {"wide heads, scaled",
     "{type: rotary, heads: 2, theta: 500, factor: 8, low_freq_factor: 1, high_freq_factor: 4, "
     "original_length: 64}",
     SEQUENCE(11, 76), .batch = 2},
    {0},
};

const OpType op_rotary = {
    .name = "rotary",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .describe = describe,
    .flops = flops_for_each_output,
    .reference = {either_way, either_way},
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
