/* Opens a model's YAML, builds its layers, fits them to the targets and lays out the state. */
#include "model/model.h"

#include "base/builtin.h"
#include "base/file.h"
#include "base/memory.h"
#include "graph/objective.h"
#include "model/layers.h"
#include "model/lora.h"
#include "model/treatment.h"
#include "ops/members.h"
#include "ops/ops.h"

#include <string.h>

#define LONGEST_CONTEXT_KEY "longest_context"
#define TABLE_KEY "table"

enum {
    MAX_BINS = 256
};

static bool read_table_encoding(const YamlNode *root, TableEncoding *encoding, Error *error)
{
    const YamlNode *table = yaml_get(root, TABLE_KEY);
    *encoding = (TableEncoding){0};
    return !table ||
           (yaml_check_keys(table, OPTIONS("bins", "embed_above", "missing_flags", "date_parts"),
                            "'" TABLE_KEY "'", error) &&
            yaml_integer(yaml_get(table, "bins"), "bins", 0, MAX_BINS, &encoding->bins, error) &&
            yaml_integer(yaml_get(table, "embed_above"), "embed_above", 0, MAX_IDS,
                         &encoding->embed_above, error) &&
            yaml_switch(yaml_get(table, "missing_flags"), "missing_flags", &encoding->missing_flags,
                        error) &&
            yaml_switch(yaml_get(table, "date_parts"), "date_parts", &encoding->date_parts, error));
}

static bool check_input_name(const YamlNode *inputs, int index, Error *error)
{
    const YamlNode *node = inputs->entries[index].value;
    const char *name = "";
    if (!yaml_text(node, "inputs", &name, error)) {
        return false;
    }
    if (!*name || strlen(name) >= MAX_INPUT_NAME || strpbrk(name, "./")) {
        return yaml_error(error, node, "an input's name must be 1 to %d bytes, without . or /",
                          MAX_INPUT_NAME - 1);
    }
    if (text_same_name(name, "input")) {
        return yaml_error(error, node,
                          "'input' already means the input of a model or a block; choose another "
                          "name");
    }
    for (int i = 0; i < index; i++) {
        if (text_equal(name, inputs->entries[i].value->text)) {
            return yaml_error(error, node, "two inputs are called '%s'", name);
        }
    }
    return true;
}

static bool check_inputs(const YamlNode *inputs, Error *error)
{
    if (inputs && (inputs->kind != YAML_LIST || inputs->count < 1 || inputs->count > MAX_INPUTS)) {
        return yaml_error(error, inputs, "'inputs' must list 1 to %d names, as in [image, age]",
                          MAX_INPUTS);
    }
    for (int i = 0; inputs && i < inputs->count; i++) {
        if (!check_input_name(inputs, i, error)) {
            return false;
        }
    }
    return true;
}

bool model_check_document(const YamlDocument *document, Error *error)
{
    static const char *const keys[] = {"description",
                                       "layers",
                                       "blocks",
                                       "conv_init",
                                       "images",
                                       "train",
                                       "inputs",
                                       "flexible",
                                       MODEL_TORCH_KEY,
                                       LONGEST_CONTEXT_KEY,
                                       TABLE_KEY,
                                       MODEL_LENGTH_KEY,
                                       MODEL_VALUE_LOSS_KEY,
                                       MODEL_DECAY_KEY,
                                       NULL};
    const YamlNode *root = document->root;
    if (!yaml_check_keys(root, keys, "a model", error)) {
        return false;
    }
    const YamlNode *torch = yaml_get(root, MODEL_TORCH_KEY);
    if (torch && (yaml_get(root, "layers") || yaml_get(root, "inputs"))) {
        return yaml_error(error, torch, "a model from a .pt2 file has no 'layers' or 'inputs'");
    }
    if (!torch && !yaml_get(root, "layers")) {
        return yaml_error(error, root, "a model needs 'layers'");
    }
    const YamlNode *blocks = yaml_get(root, "blocks");
    if (blocks && blocks->kind != YAML_MAP) {
        return yaml_error(error, blocks, "'blocks' must map names to blocks");
    }
    int longest = 0;
    bool is_flexible = false;
    TableEncoding encoding;
    return read_table_encoding(root, &encoding, error) &&
           yaml_switch(yaml_get(root, "flexible"), "flexible", &is_flexible, error) &&
           yaml_integer(yaml_get(root, LONGEST_CONTEXT_KEY), LONGEST_CONTEXT_KEY, 1, INT_MAX,
                        &longest, error) &&
           check_inputs(yaml_get(root, "inputs"), error);
}

bool model_open(YamlDocument *document, const char *name, Error *error)
{
    *document = (YamlDocument){0};
    const Builtin *builtin = builtin_model_meant(name);
    if (!builtin && !file_exists(name) && !strpbrk(name, "./")) {
        return error_input(error, "there is no model or file called '%s'; %s", name,
                           builtin_suggest(builtin_models, name).text);
    }
    if (!builtin && archive_is_meant(name)) {
        static const char stand_in[] = MODEL_TORCH_KEY ": " MODEL_TORCH_FILE "\n";
        return yaml_parse(document, name, stand_in, strlen(stand_in), error);
    }
    if (!(builtin ? builtin_parse(builtin, document, error) : yaml_load(document, name, error))) {
        return false;
    }
    if (!model_check_document(document, error)) {
        yaml_close(document);
        return false;
    }
    return true;
}

static Phrase remedy_for_sequence(const Model *model)
{
    Phrase remedy = {"flatten before the last linear layer"};
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        if (text_find_name(OPTIONS("lstm", "gru", "rnn"), layer->type) >= 0) {
            TEXT_FORMAT(remedy.text, "give layer '%s' (%s) 'output: last', or flatten", layer->name,
                        layer->type);
        }
    }
    return remedy;
}

static bool fit_output(Model *model, const ModelRequest *request, const YamlNode *layers,
                       Error *error)
{
    const YamlNode *entry = layers->entries[layers->count - 1].value;
    const Layer *last = &model->layers[model->layer_count - 1];
    Path place = path_format("%s:%d", entry->file, entry->line);
    if (model->members && !text_equal(last->type, MEMBERS_LAYER)) {
        return yaml_error(error, entry,
                          "layer '%s' (%s) comes after " MEMBERS_LAYER ", which must be the last",
                          last->name, last->type);
    }
    Phrase subject;
    TEXT_FORMAT(subject.text, "the last layer, '%s' (%s),", last->name, last->type);
    Phrase for_a_sequence = remedy_for_sequence(model);
    OutputWording wording = {
        .place = place.text,
        .subject = subject.text,
        .for_an_image = "end with flatten and a linear layer",
        .for_a_sequence = for_a_sequence.text,
        .for_other_sizes = model_output(model).kind == SHAPE_IMAGE ? "'channels: auto' adapts"
                                                                   : "'units: auto' adapts",
    };
    return objective_fit(model, request, &wording, error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool check_names_differ(const ParameterStore *store, const char *file, Error *error)
{
    int count = store->count + store->alias_count;
    const char **names = memory_new((size_t)count + 1, sizeof *names);
    for (int i = 0; i < count; i++) {
        names[i] = i < store->count ? store->parameters[i].name
                                    : store->aliases[i - store->count].name.text;
    }
    qsort(names, (size_t)count, sizeof *names, compare_names);

    bool differ = true;
    for (int i = 1; differ && i < count; i++) {
        if (text_equal(names[i - 1], names[i])) {
            differ = error_input(error, "%s: two layers are called '%.*s'", file,
                                 (int)(strrchr(names[i], '.') - names[i]), names[i]);
        }
    }
    free(names);
    return differ;
}

/* Whether it copies a weight for each sample, and its readers took the weight itself. */
static bool is_bypassed(const Node *node, const bool *is_read)
{
    const Value *source = node->inputs[0];
    return source && !value_has_batch(source) && is_read[source->id];
}

/* A layer that leads nowhere would silently never train. */
static bool check_all_used(const Model *model, const YamlNode *root, Error *error)
{
    const char *file = root->file;
    bool is_of_table = !yaml_get(root, "inputs");
    const Graph *graph = &model->graph;
    bool *is_read = memory_new((size_t)graph->value_count, sizeof *is_read);
    is_read[model->output->id] = true;
    const Layer *unused = NULL;
    for (int i = graph->node_count - 1; !unused && i >= 0; i--) {
        const Node *node = &graph->nodes[i];
        unused = &model->layers[node->layer];
        for (int result = 0; result < node_result_count(node); result++) {
            unused = is_read[node->outputs[result]->id] ? NULL : unused;
        }
        unused = is_bypassed(node, is_read) ? NULL : unused;
        for (int input = 0; input < MAX_OPERANDS; input++) {
            if (node->inputs[input]) {
                is_read[node->inputs[input]->id] = true;
            }
        }
    }
    const char *unread = NULL;
    for (int i = 0; i < graph->input_count; i++) {
        unread = is_read[graph->inputs[i].value->id] ? unread : graph->inputs[i].name;
    }
    free(is_read);
    if (unread && !unused && is_of_table && text_equal(unread, CATEGORIES_INPUT)) {
        return error_input(error,
                           "%s: 'embed_above' gives some columns as ids, which need a layer such "
                           "as {type: categories, units: 8}",
                           file);
    }
    if (unread && !unused) {
        return error_input(error,
                           "%s: nothing uses the input '%s'; name it in a layer's 'from', or "
                           "remove it",
                           file, unread);
    }
    return !unused ||
           error_input(error,
                       "%s:%d: nothing uses layer '%s' (%s); name it in a later layer's 'from', or "
                       "remove it",
                       file, unused->line, unused->name, unused->type);
}

/* From their dimensions, since sizes saturate at the limit. */
static double count_parameters(const ParameterStore *store)
{
    double total = 0;
    for (int i = 0; i < store->count; i++) {
        double size = 1;
        for (int axis = 0; axis < store->parameters[i].rank; axis++) {
            size *= (double)store->parameters[i].dimensions[axis];
        }
        total += size;
    }
    return total;
}

static bool lay_out_state(ParameterStore *store, const char *file, bool trains, Error *error)
{
    for (int i = 0; i < store->count && !trains; i++) {
        store->parameters[i].frozen = true;
    }
    store_lay_out(store);
    if (store->parameter_floats > MAX_TENSOR_ELEMENTS) {
        return error_input(
            error, "%s has about %.3g billion parameters, and a model may have at most %s", file,
            count_parameters(store) / 1e9, text_count(MAX_TENSOR_ELEMENTS).text);
    }
    if (trains && store->trainable_floats == 0) {
        return error_input(error, "%s: nothing to train: %s", file,
                           store->parameter_floats ? "every layer with parameters is frozen"
                                                   : "no layer has parameters");
    }
    return true;
}

/* Adds the task's inputs, and then the layers. */
static bool follow_layers(Builder *builder, const YamlNode *root)
{
    Model *model = builder->model;
    for (int i = 0; i < task_input_count(&model->task); i++) {
        Type type = type_of_batch(SCALAR_ACTIVATION, task_input(&model->task, i).shape);
        Value *input = graph_add_input(&model->graph, task_input_name(&model->task, i), type);
        builder->input = i == 0 ? input : builder->input;
    }
    builder->last = builder->input;
    const YamlNode *inputs = yaml_get(root, "inputs");
    if (inputs && inputs->count != model->graph.input_count) {
        return yaml_error(builder->error, inputs, "the model has %d inputs, but %s gives %d",
                          inputs->count, builder->request->dataset, model->graph.input_count);
    }
    bool built = layers_build(builder, yaml_get(root, "layers"), yaml_get(root, "blocks"), inputs);
    model->output = builder->last;
    yaml_free_nodes(builder->computed);
    return built;
}

static bool build_layers(Model *model, const YamlNode *root, const ModelRequest *request,
                         Error *error)
{
    static const char *const initialisations[] = {"default", "kaiming_normal", NULL};
    int initialisation = 0;
    if (!yaml_choice(yaml_get(root, "conv_init"), "conv_init", initialisations, &initialisation,
                     error)) {
        return false;
    }

    Builder builder = {
        .model = model,
        .request = request,
        .kaiming_convolutions = initialisation == 1,
        .error = error,
    };
    const YamlNode *layers = yaml_get(root, "layers");
    bool built = follow_layers(&builder, root);
    if (built && model->layer_count == 0) {
        return yaml_error(error, layers, "'layers' is empty");
    }
    return built && check_all_used(model, root, error) && fit_output(model, request, layers, error);
}

/* With `has_new_head`, the output layer has no trained weights to keep. */
static bool finish(Model *model, bool has_new_head, const char *file, const ModelRequest *request,
                   Error *error)
{
    if (request->lora_rank > 0 && !lora_attach(model, request, has_new_head, error)) {
        return error_within(error, "%s", file);
    }
    treatment_find_hidden_matrices(model);
    return treatment_freeze(model, request->freeze, error) &&
           treatment_spare_from_decay(model, request->no_decay, error) &&
           lay_out_state(&model->store, file, !request->is_for_inference, error) &&
           model_bind(model, request->dataset, error);
}

static bool keep_if_built(Model *model, bool built)
{
    if (!built) {
        model_free(model);
    }
    return built;
}

bool model_build(Model *model, const YamlDocument *document, const ModelRequest *request,
                 Error *error)
{
    *model = (Model){.task = request->task};
    bool built = build_layers(model, document->root, request, error) &&
                 check_names_differ(&model->store, document->file, error) &&
                 finish(model, false, document->file, request, error);
    return keep_if_built(model, built);
}

bool model_open_torch(TorchModel **torch, const YamlDocument *document, const char *copy,
                      Error *error)
{
    const YamlNode *node = yaml_get(document->root, MODEL_TORCH_KEY);
    const char *name = NULL;
    *torch = NULL;
    if (!node || !yaml_text(node, MODEL_TORCH_KEY, &name, error)) {
        return !node;
    }
    Path beside = path_join(path_folder(document->file).text, name);
    *torch = torch_open(copy                               ? copy
                        : archive_is_meant(document->file) ? document->file
                                                           : beside.text,
                        error);
    return *torch != NULL;
}

bool model_build_torch(Model *model, const TorchModel *torch, const ModelRequest *request,
                       Error *error)
{
    *model = (Model){0};
    bool built = torch_build(model, torch, request, error) &&
                 finish(model, model_output(model).channels != torch->output.channels,
                        torch->archive.path.text, request, error);
    return keep_if_built(model, built);
}

/* Blocks and their parameters can hide which layer reads an input, so the layers are followed, as
 * far as they go. Whatever is wrong with them is said when they are built. */
static Survey survey_layers(const YamlDocument *document)
{
    const YamlNode *names = yaml_get(document->root, "inputs");
    Survey survey = {.inputs.count = names ? names->count : 1};
    InputList *inputs = &survey.inputs;
    ModelRequest request = {.task.further_count = inputs->count - 1, .dataset = ""};
    for (int i = 0; i < inputs->count; i++) {
        TEXT_COPY(inputs->items[i].name, names ? names->entries[i].value->text : COLUMN_INPUTS);
        inputs->items[i].rank = UNKNOWN_RANK;
        task_set_input(&request.task, i, (TaskInput){.shape = shape_vector(1)});
    }
    Model model = {.task = request.task};
    Error ignored;
    follow_layers(
        &(Builder){.model = &model, .request = &request, .survey = &survey, .error = &ignored},
        document->root);
    model_free(&model);
    return survey;
}

InputList model_inputs(const YamlDocument *document)
{
    InputList inputs = survey_layers(document).inputs;
    Error ignored;
    read_table_encoding(document->root, &inputs.table, &ignored);
    return inputs;
}

int model_longest_context(const YamlDocument *document)
{
    int stated = 0;
    Error ignored;
    yaml_integer(yaml_get(document->root, LONGEST_CONTEXT_KEY), LONGEST_CONTEXT_KEY, 1, INT_MAX,
                 &stated, &ignored);
    int positions = survey_layers(document).positions;
    return stated > 0 && (positions == 0 || stated < positions) ? stated : positions;
}
