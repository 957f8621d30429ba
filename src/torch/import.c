#include "torch/import.h"

#include "ops/ops.h"
#include "torch/calls.h"
#include "torch/stored.h"
#include "torch/tidy.h"

/* ---- Inputs ---- */

static Sizes sample_sizes(Shape shape, bool channels_last)
{
    Type type = type_of_batch(SCALAR_FLOAT, shape);
    Sizes sizes = {.rank = type.rank - 1};
    for (int i = 0; i < sizes.rank; i++) {
        sizes.axes[i] = type.axes[channels_last ? (i + 1) % sizes.rank + 1 : i + 1];
    }
    return sizes;
}

/* Axes of 1 may be missing on either side. */
static bool take_sizes(const InputRequest *input, const Sizes *given, Sizes *sizes)
{
    int next = 0;
    int spare = given->rank - input->rank;
    *sizes = (Sizes){.rank = input->rank};
    for (int i = 0; i < input->rank; i++) {
        int64_t wanted = input->sizes[i];
        for (; spare > 0 && given->axes[next].size == 1 && wanted != 1; spare--) {
            next++;
        }
        int64_t size = next < given->rank ? given->axes[next].size : 0;
        bool is_missing = wanted == 1 && size != 1;
        if (!is_missing && (size == 0 || (wanted != 0 && wanted != size))) {
            return false;
        }
        sizes->axes[i].size = is_missing ? 1 : size;
        next += !is_missing;
        spare += is_missing;
    }
    return sizes_count(sizes) == sizes_count(given);
}

bool import_fit_input(const InputRequest *input, Shape column, Sizes *sizes, bool *channels_last)
{
    for (int last = 0; last <= (column.kind == SHAPE_IMAGE); last++) {
        Sizes given = sample_sizes(column, last);
        *channels_last = last;
        if (take_sizes(input, &given, sizes)) {
            return true;
        }
    }
    /* Flattened on one side only. */
    *channels_last = false;
    *sizes = (Sizes){.rank = input->rank};
    for (int i = 0; i < input->rank; i++) {
        sizes->axes[i].size = input->sizes[i];
    }
    return (input->rank == 1 || column.kind == SHAPE_VECTOR) &&
           sizes_count(sizes) == shape_size(column);
}

static TaskInput example_column(const InputRequest *example)
{
    const int64_t *sizes = example->sizes;
    Shape shape = example->rank == 3   ? shape_image((int)sizes[1], (int)sizes[2], (int)sizes[0])
                  : example->rank == 2 ? shape_sequence((int)sizes[0], (int)sizes[1])
                                       : shape_vector(example->rank == 1 ? (int)sizes[0] : 1);
    return (TaskInput){shape, example->is_whole};
}

static void add_input(Reader *reader, const Import *import, int index)
{
    const Signature *signature = import->signature;
    const InputRequest *request =
        &(import->task ? &signature->inputs : &signature->examples)->items[index];
    TaskInput column = import->task ? task_input(import->task, index) : example_column(request);
    Type type = type_of_batch(request->is_whole && column.ids > 0 ? SCALAR_ID : SCALAR_ACTIVATION,
                              column.shape);
    type.ids = type.scalar == SCALAR_ID ? column.ids : 0;
    const char *name = import->task ? task_input_name(import->task, index) : request->name;
    View view = view_of(graph_add_input(&reader->composer.model->graph, name, type));

    Sizes sample;
    bool channels_last = false;
    import_fit_input(request, column.shape, &sample, &channels_last);
    Sizes sizes = {sample.rank + 1, {{1, true}}};
    memcpy(sizes.axes + 1, sample.axes, (size_t)sample.rank * sizeof *sample.axes);
    view = compose_reshape(&reader->composer, channels_last ? view_move_axis(&view, 1, 3) : view,
                           sizes);
    view.is_whole = request->is_whole;
    symbols_name(&reader->symbols, signature->symbols[index],
                 symbols_add(&reader->symbols, (Item){ITEM_TENSOR, .tensor = view}, NO_SYMBOL));
}

/* ---- Troubles ---- */

static bool is_first_of_its_op(const Reader *reader, int index)
{
    int first = 0;
    while (!text_equal(reader->troubles[first].op.text, reader->troubles[index].op.text)) {
        first++;
    }
    return first == index;
}

/* run_decompositions() leaves a program in another dialect. */
static bool is_decomposed(const Archive *archive)
{
    const json_t *dialect = json_array_get(json_object_get(archive->model, "verifiers"), 0);
    return text_equal(text_or_empty(json_string_value(dialect)), "ATEN");
}

static bool refuse_troubles(const Reader *reader, const Archive *archive, Error *error)
{
    Phrase ops = {""};
    for (int i = 0; i < reader->trouble_count; i++) {
        if (is_first_of_its_op(reader, i)) {
            TEXT_APPEND(ops.text, "%s%s", i > 0 ? ", " : "", reader->troubles[i].op.text);
        }
    }
    error_set(error, ERROR_INPUT, "nntui cannot run %s",
              reader->trouble_count ? ops.text : "what gives its output");
    for (int i = 0; i < reader->trouble_count; i++) {
        const Trouble *trouble = &reader->troubles[i];
        const Origin *origin = &trouble->first;
        Label others = text_label(", and %d more", trouble->count - 1);
        error_add_line(error, "%s %s: in %s (%s)%s%s%s", trouble->op.text, trouble->why.text,
                       *origin->module ? origin->module : "the model", origin->class_name.text,
                       trouble->count > 1 ? others.text : "", *origin->source.text ? ", at " : "",
                       origin->source.text);
    }
    if (is_decomposed(archive)) {
        error_add_line(error, "It was saved after run_decompositions(), which takes its layers "
                              "apart; save what torch.export.export returns.");
    }
    if (reader->composer.fixed_batch == 1) {
        error_add_line(error, "It was exported with a batch of one; with two samples or more, the "
                              "batch can be told from other axes.");
    }
    return false;
}

/* ---- The output ---- */

/* These losses take logits, and apply the function themselves. */
static View without_last_squashing(Model *model, View output, Loss loss)
{
    for (const Node *node = model->graph.nodes; node < model->graph.nodes + model->graph.node_count;
         node++) {
        bool is_sigmoid = node->op == &op_activation && node_curve(node).kind == ACTIVATION_SIGMOID;
        bool is_softmax = node->op == &op_softmax && !node->attributes.logarithmic;
        if (node->outputs[0] == output.value &&
            (loss == LOSS_BCE ? is_sigmoid : loss == LOSS_CROSS_ENTROPY && is_softmax)) {
            model_notice(model, "the model's last %s is left to the loss, which takes logits",
                         is_sigmoid ? "sigmoid" : "softmax");
            output.value = node->inputs[0];
        }
    }
    return output;
}

/* With the batch first and by itself, and at least one axis after it. */
static View batch_first(Composer *composer, View output)
{
    int axis = view_batch_axis(&output);
    Sizes sizes = view_sizes(&output);
    if (axis < 0 || !view_has_samples(&output)) {
        compose_fail(composer, "has no batch, being %s", sizes_label(&sizes).text);
        return output;
    }
    output = view_move_axis(&output, axis, 0);
    if (sizes.axes[axis].size > 1 || output.rank == 1) {
        sizes = view_sizes(&output);
        output = compose_insert_axis(composer, output, 0);
        Sizes split = view_sizes(&output);
        split.axes[0] = (Dimension){1, true};
        split.axes[1].per_sample = false;
        output = compose_reshape(composer, output, split);
    }
    return output;
}

/* Axes of 1 are added or dropped to suit the targets. */
static View suited_to_targets(Composer *composer, View output, const Task *task)
{
    Type wanted = type_of_batch(SCALAR_FLOAT, task->target);
    int64_t rows = shape_rows(task->target);
    if (output.rank == wanted.rank || view_count(&output) % rows != 0) {
        return output;
    }
    int kept = 0;
    for (int i = 1; i < output.rank; i++) {
        kept += view_size(&output, i).size > 1;
    }
    if (view_count(&output) != shape_size(task->target) && (rows > 1 || kept > 1)) {
        return output;
    }
    Sizes sizes = {.rank = wanted.rank};
    memcpy(sizes.axes, wanted.axes, (size_t)wanted.rank * sizeof *wanted.axes);
    sizes.axes[wanted.rank == 3 ? 2 : 1].size = view_count(&output) / rows;
    return compose_reshape(composer, output, sizes);
}

/* cross_entropy takes a sequence's classes before its positions. Where both axes are as long as the
 * sequence, the classes are those that the last layer made, which are innermost in memory. */
static View with_classes_last(Model *model, View output, const Task *task)
{
    int64_t length = task->target.height;
    if (output.rank != 3 || task->classes == 0 || task->target.kind != SHAPE_SEQUENCE ||
        view_size(&output, 2).size != length) {
        return output;
    }
    if (view_size(&output, 1).size == length) {
        bool classes_come_first = view_memory_order(&output).axes[2] == 1;
        model_notice(model, "the output is %s; its %s axis is taken for the classes",
                     view_sample_label(&output).text, classes_come_first ? "first" : "last");
        return classes_come_first ? view_transpose(&output, 1, 2) : output;
    }
    return view_transpose(&output, 1, 2);
}

static bool set_output(Reader *reader, const Import *import, Error *error)
{
    Composer *composer = &reader->composer;
    Model *model = composer->model;
    int symbol = symbols_find(&reader->symbols, import->signature->output);
    if (symbol == NO_SYMBOL || symbols_owner(&reader->symbols, symbol)->is_unknown ||
        reader->changes_state || reader->is_past_limits) {
        return refuse_troubles(reader, import->archive, error);
    }
    if (model->graph.node_count == 0) {
        return error_input(error, "the model computes nothing");
    }
    /* Any last copy belongs to the layer that made the output. */
    model->layer_count = model->graph.nodes[model->graph.node_count - 1].layer + 1;
    View output = symbols_read(&reader->symbols, symbol).tensor;
    output = batch_first(composer, without_last_squashing(model, output, import->loss));
    if (import->task) {
        output = with_classes_last(model, suited_to_targets(composer, output, import->task),
                                   import->task);
    }
    model->output = compose_sample(composer, output);
    return !composer->has_failed || error_input(error, "the model's output %s", composer->why.text);
}

/* Only now is it known what the output depends on. */
static bool check_size(const Model *model, Error *error)
{
    if (model->graph.node_count == 0) {
        return error_input(error, "the model computes nothing");
    }
    return model->layer_count <= MAX_LAYERS ||
           error_input(error, "a model may have at most %s layers", text_count(MAX_LAYERS).text);
}

bool import_model(Model *model, const Import *import, Error *error)
{
    const Signature *signature = import->signature;
    *model = (Model){.task = import->task ? *import->task : (Task){.classes = 0}};
    Reader *reader = NEW(Reader);
    reader->composer =
        (Composer){model, .fixed_batch = signature->has_fixed_batch ? signature->example_batch : 0};
    reader->symbols = (Symbols){&reader->composer, .names = json_object()};
    reader->example_batch = import->task ? 0 : signature->example_batch;
    reader->presumes_batch = signature->presumes_batch;
    *APPEND(model->layers, model->layer_count) = (Layer){"input", .type = "reshape"};

    bool imported = stored_declare(&reader->symbols, import, error);
    for (int i = 0; imported && i < signature->inputs.count; i++) {
        add_input(reader, import, i);
    }
    if (imported) {
        calls_read(reader, signature->graph);
        imported = set_output(reader, import, error);
    }
    if (imported) {
        model_tidy(model);
        imported = check_size(model, error);
    }
    json_decref(reader->symbols.names);
    free(reader->symbols.symbols);
    free(reader->troubles);
    free(reader);
    return imported;
}
