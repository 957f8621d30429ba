/* y (B, T, C) holds the rows of weight (V, C) that the ids x name, as torch.nn.Embedding.
 *
 * x has a batch and any shape, and T counts all of one sample's ids in the order of memory. It is
 * of SCALAR_ID or SCALAR_FLOAT; an id outside the table stands for 0. The weight has no batch, and
 * may be computed. The attribute `padding_row`, if not 0, is 1 + the row that gets no gradient. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Value *ids = node->inputs[OPERAND_SOURCE];
    const Type *weight = node->inputs[OPERAND_WEIGHT] ? &node->inputs[OPERAND_WEIGHT]->type : NULL;
    if (!value_has_batch(ids) ||
        (ids->type.scalar != SCALAR_ID && ids->type.scalar != SCALAR_FLOAT)) {
        TEXT_COPY(misfit->wanted.text, "ids for each sample");
        return 0;
    }
    if (!weight || type_has_batch(weight) || weight->scalar != SCALAR_FLOAT || weight->rank != 2 ||
        node->attributes.padding_row < 0 || node->attributes.padding_row > weight->axes[0].size) {
        misfit->input = weight ? OPERAND_WEIGHT : OPERAND_SOURCE;
        TEXT_COPY(misfit->wanted.text, "a table, [ids, features], that has its padding's row");
        return 0;
    }
    const Dimension *table = weight->axes;
    if (ids->type.ids > table[0].size) {
        TEXT_FORMAT(misfit->wanted.text, "ids below %lld, not %d", (long long)table[0].size,
                    ids->type.ids - 1);
        misfit->remedy = "'vocabulary: auto' adapts";
        return 0;
    }
    outputs[0] = type_of_batch(SCALAR_ACTIVATION,
                               shape_sequence((int)shape_size(ids->shape), (int)table[1].size));
    return 1;
}

static bool blocks_gradient(const Node *node, int input)
{
    (void)node;
    return input == OPERAND_SOURCE;
}

static int64_t row_of(const Node *node, double id)
{
    return id_within((float)id, node_operand(node, OPERAND_WEIGHT)->type.axes[0].size);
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
        y[i] = table[row_of(node, ids[i / width]) * width + i % width];
    }
}

static void weights(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *ids = array_of(interpreter, node_operand(node, OPERAND_SOURCE));
    double *gradient = array_of(interpreter, node->outputs[OPERAND_WEIGHT]);
    int width = node->inputs[0]->shape.channels;
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        int64_t row = row_of(node, ids[i / width]);
        gradient[row * width + i % width] += row + 1 == node->attributes.padding_row ? 0 : dy[i];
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

static int vocabulary_of(const ModelRequest *request, int input)
{
    return request->vocabularies[input] > 0 ? request->vocabularies[input]
                                            : (int)larger(task_input(&request->task, input).ids, 1);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *given = NULL;
    int vocabulary = vocabulary_of(builder->request, input_read_by(builder, spec));
    int units = 0;
    Fill fill = {FILL_NORMAL, 1};
    if (!spec_option(builder, spec, "vocabulary", &given) ||
        (given && !text_same_name(given->text, "auto") &&
         !spec_integer(builder, spec, "vocabulary", 1, MAX_IDS, &vocabulary)) ||
        !spec_width(builder, spec, "units", &units) || !spec_deviation(builder, spec, &fill) ||
        !check_largest_id(builder, spec, vocabulary)) {
        return false;
    }
    int padding = 0;
    if (!spec_option(builder, spec, "padding_idx", &given) ||
        !yaml_integer(given, "padding_idx", -vocabulary, vocabulary - 1, &padding,
                      builder->error)) {
        return false;
    }
    Node node = {&op_embedding, .inputs = {spec->sources[0]}};
    node.attributes.padding_row = given ? (padding + vocabulary) % vocabulary + 1 : 0;
    const Value *table = builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                                           (int64_t[]){vocabulary, units, 0}, fill);
    node.inputs[OPERAND_WEIGHT] = table;
    if (given && !builder->has_failed) {
        builder->model->store.parameters[table->parameter].zero_row = node.attributes.padding_row;
    }
    return builder_apply(builder, spec, node);
}

/* Which of the task's inputs has a table's categories as ids; -1 if none. */
static int find_categories(const Task *task)
{
    for (int i = 1; i < task_input_count(task); i++) {
        if (text_equal(task->names[i], CATEGORIES_INPUT)) {
            return i;
        }
    }
    return -1;
}

/* Id 0 stands for a category that training did not see, and so for nothing. */
static bool embed_categories(Builder *builder, const LayerSpec *spec, int input, int units,
                             Fill fill)
{
    const Value *ids = builder->model->graph.inputs[input].value;
    int64_t dimensions[] = {vocabulary_of(builder->request, input), units, 0};
    const Value *table =
        builder_parameter(builder, spec, "weight", STATE_PARAMETERS, dimensions, fill);
    builder->model->store.parameters[table->parameter].zero_row = 1;
    return builder_apply(
        builder, spec, (Node){&op_embedding, .attributes.padding_row = 1, .inputs = {ids, table}});
}

/* Appends their embeddings to its source's features, step by step if it has steps. */
static bool build_categories(Builder *builder, const LayerSpec *spec)
{
    const Value *source = spec->sources[0];
    int input = find_categories(&builder->model->task);
    int units = 0;
    Fill fill = {FILL_NORMAL, 1};
    Composer composer = {.model = builder->model};
    if (!spec_integer(builder, spec, "units", 1, MAX_WIDTH, &units) ||
        !spec_deviation(builder, spec, &fill)) {
        return false;
    }
    if (input < 0) {
        return layer_conclude(builder, spec, &composer, view_of(source));
    }
    Shape ids = task_input(&builder->model->task, input).shape;
    bool has_steps = source->shape.kind == SHAPE_SEQUENCE && source->shape.height == ids.height;
    if (!has_steps && source->shape.kind != SHAPE_VECTOR) {
        Misfit misfit = {.wanted = {"[features], or a step for each row of the table's window"},
                         .remedy = "put flatten before it"};
        return builder_refuse(builder, spec, &(Node){.inputs = {source}}, &misfit);
    }
    if (!embed_categories(builder, spec, input, units, fill)) {
        return false;
    }

    View parts[] = {view_of(source), view_of(builder->last)};
    int last_axis = parts[0].rank - 1;
    Sizes sizes = view_sizes(&parts[0]);
    sizes.axes[last_axis].size = view_count(&parts[1]) / shape_rows(source->shape);
    parts[1] = compose_reshape(&composer, parts[1], sizes);
    return layer_conclude(builder, spec, &composer,
                          compose_concat(&composer, parts, COUNT_OF(parts), last_axis));
}

static const Spelling spellings[] = {
    {"categories", OPTIONS("units", "std"), build_categories, .yields_to_blocks = true},
    {"embedding", OPTIONS("units", "vocabulary", "padding_idx", "std"), build,
     .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    int64_t ids = batch * shape_size(node_operand(node, OPERAND_SOURCE)->shape);
    return (Rounding){node->pass == PASS_WEIGHTS ? ids : 0, 1};
}

static void describe(const Node *node, Phrase *problem)
{
    if (node->attributes.padding_row > 0) {
        TEXT_APPEND(problem->text, ", padding id %d", node->attributes.padding_row - 1);
    }
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    OnnxTensor ids = onnx_whole_operand(onnx, node, OPERAND_SOURCE);
    if (source->shape.kind != SHAPE_VECTOR) {
        ids = ONNX(onnx, "Flatten", onnx_to_memory_order(onnx, ids, source));
    }
    return onnx_gather(onnx, onnx_operand(onnx, node, OPERAND_WEIGHT), 0, ids);
}

/* Ids that only repeat are looked up once. */
View op_embedding_look_up(Call *call, View table, View ids, int64_t padding)
{
    Composer *composer = call->composer;
    Sizes sizes = view_sizes(&ids);
    if (table.rank == 0 || ids.rank + table.rank > MAX_VIEW_RANK ||
        view_size(&table, 0).size > MAX_IDS) {
        call_fail(call, "takes a table of at most %s rows, and %d axes in all",
                  text_count(MAX_IDS).text, MAX_VIEW_RANK);
        return ids;
    }
    for (int i = 0; i < ids.rank; i++) {
        ids.axes[i] = view_repeats(&ids, i) ? (ViewAxis){0} : ids.axes[i];
    }
    Type list = type_of_batch(SCALAR_ID, shape_vector((int)view_count(&ids)));
    list.ids = (int)view_size(&table, 0).size;
    View matrix = compose_merge(composer, view_insert_axis(&table, 1), 1, table.rank);
    Node node = {&op_embedding, .attributes.padding_row = (int)clamped(padding + 1, 0, list.ids),
                 .inputs = {compose_value(composer, ids, list),
                            compose_weight(composer, matrix, LAYOUT_ROW_MAJOR)}};
    for (int i = 1; i < table.rank; i++) {
        ids.axes[ids.rank++] = table.axes[i];
        sizes.axes[sizes.rank++] = view_size(&table, i);
    }
    ids.is_whole = false;
    return compose_expand(composer, view_dense(&ids, compose_node(composer, node)), sizes);
}

static void read_embedding(Call *call)
{
    View table = call_tensor(call, "weight");
    if (call_integer(call, "scale_grad_by_freq", false)) {
        call_fail(call, "is supported without scale_grad_by_freq");
    }
    int64_t padding =
        clamped(call_integer(call, "padding_idx", -1), -1, view_size(&table, 0).size - 1);
    call_initialises(call, &table, (Fill){FILL_NORMAL, 1});
    if (table.rank == 2 && view_is_dense(&table) && value_is_state(table.value)) {
        Parameter *parameter = &call->composer->model->store.parameters[table.value->parameter];
        parameter->zero_row =
            parameter->dimensions[0] == view_size(&table, 0).size ? (int)padding + 1 : 0;
    }
    call_return(call, op_embedding_look_up(call, table, call_tensor(call, "indices"), padding));
}

static const AtenSpelling aten[] = {{"embedding", .read = read_embedding}, {0}};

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
    .decode = decode_each_token,
    .blocks_gradient = blocks_gradient,
    .describe = describe,
    .reference = {[PASS_FORWARD] = forward, [PASS_WEIGHTS] = weights},
    .spellings = spellings,
    .rounding = rounding,
    .aten = aten,
    .cases = cases,
    .onnx = onnx_spelling,
};
