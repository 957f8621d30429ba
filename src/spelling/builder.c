/* Adding layers, parameters and nodes to a model, and saying why one does not fit. */
#include "spelling/spelling.h"

#include "base/file.h"
#include "base/memory.h"

#include <string.h>

static Layer *current_layer(const Builder *builder)
{
    return &builder->model->layers[builder->model->layer_count - 1];
}

Layer *builder_begin_layer(Builder *builder, const LayerSpec *spec)
{
    Model *model = builder->model;
    Layer *layer = APPEND(model->layers, model->layer_count);
    TEXT_COPY(layer->name, spec->name);
    layer->type = spec->type;
    layer->line = spec->node->line;
    Phrase source;
    TEXT_FORMAT(source.text, "%.200s:%d", path_name(spec->node->file), layer->line);
    text_make_printable(source.text);
    layer->source = model_keep_text(model, source.text);
    layer->parameters = (Range){model->store.count, model->store.count};
    return layer;
}

int builder_find_input(const Builder *builder, const Value *value)
{
    const Graph *graph = &builder->model->graph;
    for (int i = 0; i < graph->input_count; i++) {
        if (graph->inputs[i].value == value) {
            return i;
        }
    }
    return -1;
}

/* ---- Parameters ---- */

/* An output layer that is tied to an embedding needs a unit for each of its rows, but `auto` ends
 * the one at the largest label and the other at the largest id. */
static Phrase remedy_for_tie(const Builder *builder, const Parameter *table, const Parameter *head)
{
    const Model *model = builder->model;
    int64_t rows = table->dimensions[0];
    int classes = model->task.classes;
    Phrase remedy = {""};
    const Layer *maker = &model->layers[table->layer];
    if (!text_equal(maker->type, "embedding") || head->dimensions[0] != classes ||
        head->dimensions[1] != table->dimensions[1]) {
        return remedy;
    }
    TEXT_FORMAT(remedy.text, "; the labels end at %d and the ids at %lld, so give ", classes - 1,
                (long long)rows - 1);
    if (rows > classes) {
        TEXT_APPEND(remedy.text, "this layer 'units: %lld'", (long long)rows);
    } else {
        TEXT_APPEND(remedy.text, "'%s' 'vocabulary: %d'", maker->name, classes);
    }
    return remedy;
}

/* NULL if the entry shares nothing of this name. */
static const Value *share(Builder *builder, const LayerSpec *spec, const Parameter *wanted)
{
    ParameterStore *store = &builder->model->store;
    Sharing *sharing = builder->sharing;
    if (!sharing || !text_starts_with(wanted->name, sharing->own)) {
        return NULL;
    }
    ParameterName name;
    TEXT_FORMAT(name.text, "%s%s", sharing->other, wanted->name + strlen(sharing->own));
    int index = store_find(store, name.text);
    if (index == NO_PARAMETER) {
        return NULL;
    }

    const Parameter *found = &store->parameters[index];
    if (memcmp(found->dimensions, wanted->dimensions, sizeof found->dimensions) != 0 &&
        !builder->has_failed) {
        yaml_error(builder->error, spec->node,
                   "layer '%s' (%s) cannot share '%s', which is %s: it needs %s%s", spec->name,
                   spec->type, name.text, dimensions_label(found->dimensions, found->rank).text,
                   dimensions_label(wanted->dimensions, wanted->rank).text,
                   remedy_for_tie(builder, found, wanted).text);
        builder->has_failed = true;
    }
    if (found->is_transposed != wanted->is_transposed && !builder->has_failed) {
        yaml_error(builder->error, spec->node,
                   "layer '%s' (%s) cannot share '%s', since only one of them is 'transposed'",
                   spec->name, spec->type, name.text);
        builder->has_failed = true;
    }
    Alias *alias = APPEND(store->aliases, store->alias_count);
    TEXT_COPY(alias->name.text, wanted->name);
    alias->parameter = index;
    sharing->found++;
    return graph_value_of_parameter(&builder->model->graph, index);
}

static const Value *add_parameter(Builder *builder, const LayerSpec *spec, const char *suffix,
                                  const int64_t *dimensions, Parameter parameter)
{
    Model *model = builder->model;
    parameter.layer = model->layer_count - 1;
    TEXT_FORMAT(parameter.name, "%s%s%s", spec->name, *suffix ? "." : "", suffix);
    for (; dimensions[parameter.rank]; parameter.rank++) {
        parameter.dimensions[parameter.rank] = dimensions[parameter.rank];
    }
    Type type = parameter_type(&parameter);
    parameter.size = type_size(&type, 1);

    const Value *shared = share(builder, spec, &parameter);
    if (shared) {
        return shared;
    }
    *APPEND(model->store.parameters, model->store.count) = parameter;
    current_layer(builder)->parameters.end++;
    return graph_add_state(&model->graph, &model->store, model->store.count - 1, parameter.state);
}

const Value *builder_parameter(Builder *builder, const LayerSpec *spec, const char *suffix,
                               StateKind state, const int64_t *dimensions, Fill fill)
{
    return add_parameter(builder, spec, suffix, dimensions,
                         (Parameter){.state = state, .fill = fill});
}

const Value *builder_filters(Builder *builder, const LayerSpec *spec, const int64_t *dimensions,
                             Fill fill)
{
    Parameter filters = {.state = STATE_PARAMETERS, .layout = LAYOUT_CHANNELS_LAST, .fill = fill};
    return add_parameter(builder, spec, "weight", dimensions, filters);
}

const Value *builder_matrix(Builder *builder, const LayerSpec *spec, const int64_t *dimensions,
                            Fill fill, bool is_transposed)
{
    Parameter matrix = {.state = STATE_PARAMETERS, .is_transposed = is_transposed, .fill = fill};
    return add_parameter(builder, spec, "weight", dimensions, matrix);
}

/* ---- Inputs that do not fit ---- */

static Phrase origin_of(const Builder *builder, const Value *input)
{
    const ModelRequest *request = builder->request;
    Phrase origin;
    TEXT_FORMAT(origin.text, "%s has samples of", request->dataset);
    if (request->task.further_count > 0 && builder_find_input(builder, input) >= 0) {
        TEXT_FORMAT(origin.text, "'%s' in %s has samples of",
                    request->task.names[builder_find_input(builder, input)], request->dataset);
    }
    for (int i = 0; i < builder->model->layer_count; i++) {
        if (builder->model->layers[i].output == input) {
            TEXT_FORMAT(origin.text, "from %s's %s, layer '%s' gives", request->dataset,
                        task_inputs_label(&request->task).text, builder->model->layers[i].name);
        }
    }
    return origin;
}

bool builder_refuse(Builder *builder, const LayerSpec *spec, const Node *node, const Misfit *misfit)
{
    const Value *input = node->inputs[misfit->input];
    const char *remedy = text_or_empty(misfit->remedy);
    yaml_error(builder->error, spec->node, "layer '%s' (%s) takes %s, but %s %s%s%s", spec->name,
               spec->type, misfit->wanted.text, origin_of(builder, input).text,
               shape_label(input->shape).text, *remedy ? "; " : "", remedy);
    TEXT_FORMAT(builder->error->brief, "the model takes %s", misfit->wanted.text);
    return false;
}

static bool is_read(const Graph *graph, const Value *value)
{
    for (int node = 0; node < graph->node_count; node++) {
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (graph->nodes[node].inputs[i] == value) {
                return true;
            }
        }
    }
    return false;
}

/* The first node to read one of the model's inputs decides whether whole numbers are ids. */
static void choose_input_scalar(Builder *builder, const Node *node)
{
    Model *model = builder->model;
    int input = node->op->takes_ids ? builder_find_input(builder, node->inputs[0]) : -1;
    int ids = input >= 0 ? task_input(&model->task, input).ids : 0;
    if (ids > 0 && !is_read(&model->graph, node->inputs[0])) {
        Type *type = &model->graph.values[node->inputs[0]->id]->type;
        type->scalar = SCALAR_ID;
        type->ids = ids;
    }
}

static const char *remedy_for_scalar(const Builder *builder, const Value *input, bool takes_ids)
{
    if (!takes_ids) {
        return "those are ids, which only an embedding can read; name the embedding in 'from'";
    }
    return builder_find_input(builder, input) < 0 || is_read(&builder->model->graph, input)
               ? "it must come first, since other layers give real numbers"
               : "the data must be a NumPy array of integers";
}

static bool scalars_fit(const Builder *builder, const Node *node, Misfit *misfit)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        bool takes_ids = node->op->takes_ids && i == 0;
        if (!node->inputs[i] || takes_ids == (node->inputs[i]->type.scalar == SCALAR_ID)) {
            continue;
        }
        misfit->input = i;
        TEXT_COPY(misfit->wanted.text, takes_ids ? "ids" : "real numbers");
        misfit->remedy = remedy_for_scalar(builder, node->inputs[i], takes_ids);
        return false;
    }
    return true;
}

bool builder_check_scalars(Builder *builder, const LayerSpec *spec, const Node *node)
{
    Misfit misfit = {0};
    return scalars_fit(builder, node, &misfit) || builder_refuse(builder, spec, node, &misfit);
}

/* ---- Nodes ---- */

bool builder_apply(Builder *builder, const LayerSpec *spec, Node node)
{
    if (builder->has_failed) {
        return false;
    }
    Graph *graph = &builder->model->graph;
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    choose_input_scalar(builder, &node);
    int count = scalars_fit(builder, &node, &misfit) ? node.op->infer(&node, types, &misfit) : 0;
    if (count == 0) {
        return builder_refuse(builder, spec, &node, &misfit);
    }
    for (int i = 0; i < count; i++) {
        node.outputs[i] = graph_add_value(graph, types[i]);
    }
    node.layer = builder->model->layer_count - 1;
    graph_add_node(graph, node);

    Layer *layer = current_layer(builder);
    builder->last = layer->output = node.outputs[0];
    layer->flops += node_flops(&node);
    return shape_within_limit(layer->output->shape) ||
           yaml_error(builder->error, spec->node, "layer '%s' gives %s, more than %s values",
                      spec->name, shape_label(layer->output->shape).text,
                      text_count(MAX_TENSOR_ELEMENTS).text);
}

/* The later of two values comes first, so that the node which makes it can be fused with this. */
bool builder_fold(Builder *builder, const LayerSpec *spec, const OpType *op)
{
    const Value *so_far = spec->sources[0];
    for (int i = 1; i < spec->source_count; i++) {
        const Value *next = spec->sources[i];
        bool swaps = next->id > so_far->id;
        if (!builder_apply(builder, spec,
                           (Node){op, .inputs = {swaps ? next : so_far, swaps ? so_far : next}})) {
            return false;
        }
        so_far = builder->last;
    }
    return true;
}
