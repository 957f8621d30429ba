/* y (B, T, C) holds the rows of weight (V, C) that the ids x (B, T) name, as torch.nn.Embedding. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Value *ids = node->inputs[OPERAND_SOURCE];
    const Dimension *table = node->inputs[OPERAND_WEIGHT]->type.axes;
    if (ids->shape.kind != SHAPE_VECTOR) {
        TEXT_COPY(misfit->wanted.text, "a list of ids, [length]");
        return 0;
    }
    if (ids->type.ids > table[0].size) {
        TEXT_FORMAT(misfit->wanted.text, "ids below %lld, not %d", (long long)table[0].size,
                    ids->type.ids - 1);
        misfit->remedy = "'vocabulary: auto' adapts";
        return 0;
    }
    outputs[0] =
        type_of_batch(SCALAR_ACTIVATION, shape_sequence(ids->shape.channels, (int)table[1].size));
    return 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    tape_derive(tape, (Derivative){PASS_WEIGHTS,
                                   {OPERAND_WEIGHT, OPERAND_WEIGHT + 1},
                                   .reads = {node->inputs[OPERAND_SOURCE]}});
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const double *ids = array_of(interpreter, node->inputs[OPERAND_SOURCE]);
    const double *table = array_of(interpreter, node->inputs[OPERAND_WEIGHT]);
    double *y = array_of(interpreter, node->outputs[0]);
    int width = node->outputs[0]->shape.channels;
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] = table[(int64_t)ids[i / width] * width + i % width];
    }
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *ids = array_of(interpreter, node_operand(node, OPERAND_SOURCE));
    double *gradient = array_of(interpreter, node->outputs[OPERAND_WEIGHT]);
    int width = node->inputs[0]->shape.channels;
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        gradient[(int64_t)ids[i / width] * width + i % width] += dy[i];
    }
}

/* Which of the task's inputs a layer reads. The shape rule refuses any other source. */
static int input_read_by(const Builder *builder, const LayerSpec *spec)
{
    return (int)larger(builder_find_input(builder, spec->sources[0]), 0);
}

/* The shape rule refuses such ids too, but cannot say where they are. */
static bool check_largest_id(Builder *builder, const LayerSpec *spec, int vocabulary)
{
    const ModelRequest *request = builder->request;
    int input = input_read_by(builder, spec);
    if (task_input(&request->task, input).ids <= vocabulary || !request->largest_ids[input]) {
        return true;
    }
    bool is_trained = request->vocabularies[input] > 0;
    return error_input(builder->error, "%s, but layer '%s' (embedding) %s ids below %s%s",
                       request->largest_ids[input], spec->name,
                       is_trained ? "was trained for" : "takes", text_count(vocabulary).text,
                       is_trained ? "" : "; 'vocabulary: auto' adapts");
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    const ModelRequest *request = builder->request;
    const YamlNode *given = NULL;
    int input = input_read_by(builder, spec);
    int vocabulary = request->vocabularies[input] > 0
                         ? request->vocabularies[input]
                         : (int)larger(task_input(&request->task, input).ids, 1);
    int units = 0;
    if (!spec_option(builder, spec, "vocabulary", &given) ||
        (given && !text_same_name(given->text, "auto") &&
         !spec_integer(builder, spec, "vocabulary", 1, MAX_IDS, &vocabulary)) ||
        !spec_width(builder, spec, "units", &units) ||
        !check_largest_id(builder, spec, vocabulary)) {
        return false;
    }
    const Value *table =
        builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                          (int64_t[]){vocabulary, units, 0}, (Fill){FILL_NORMAL, 1});
    return builder_apply(builder, spec, (Node){&op_embedding, .inputs = {spec->sources[0], table}});
}

static const Spelling spellings[] = {
    {"embedding", OPTIONS("units", "vocabulary"), build, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    int64_t ids = batch * shape_size(node_operand(node, OPERAND_SOURCE)->shape);
    return (Rounding){node->pass == PASS_WEIGHTS ? ids : 0, 1};
}

static const OpCase cases[] = {
    {"repeated ids", "{type: embedding, units: 37}", VECTOR(9), .batch = 13, .ids = 7},
    {"unused ids", "{type: embedding, units: 8}", VECTOR(5), .batch = 3, .ids = 301},
    {0},
};

const OpType op_embedding = {
    .name = "embedding",
    .takes_ids = true,
    .infer = infer,
    .differentiate = differentiate,
    .reference = {[PASS_FORWARD] = forward, [PASS_WEIGHTS] = weights},
    .spellings = spellings,
    .rounding = rounding,
    .cases = cases,
};
