/* What can be said of a model's layers without running it. */
#include "train/insight.h"

#include <string.h>

enum {
    MOST_NAMES = 6 /* in a phrase */
};

static void add_name(TextList *names, const char *name)
{
    for (int i = 0; i < names->count; i++) {
        if (text_equal(names->items[i], name)) {
            return;
        }
    }
    const char **added = APPEND(names->items, names->count);
    *added = NULL;
    schema_set_text(added, name);
}

/* What a layer's nodes have been seen to read. */
typedef struct {
    bool follows_another; /* than the layer before it */
    bool has_frozen;
    bool has_trained;
} Reads;

/* The layers that it feeds may read its weight directly. */
static bool is_a_weight(const Layer *layer)
{
    return text_equal(layer->type, "parameter");
}

static void note_weight(const Model *model, const Node *node, const Value *weight,
                        LayerSummary *row, Reads *reads)
{
    const Parameter *parameter = model_parameter(model, weight);
    if (parameter->kind != PARAMETER_WEIGHT) {
        return;
    }
    reads->has_frozen |= parameter_is_constant(parameter);
    reads->has_trained |= parameter_trains(parameter);
    if (parameter->layer != node->layer && parameter->layer != NO_LAYER) {
        const Layer *owner = &model->layers[parameter->layer];
        bool is_its_output = is_a_weight(owner) && !is_a_weight(&model->layers[node->layer]);
        add_name(is_its_output ? &row->from : &row->shares, owner->name);
        reads->follows_another |= is_its_output;
    }
}

static const char *input_name(const Model *model, const Value *value)
{
    for (int i = 0; i < model->graph.input_count; i++) {
        const GraphInput *input = &model->graph.inputs[i];
        if (input->value == value && !text_equal(input->name, COLUMN_INPUTS)) {
            return input->name;
        }
    }
    return "input";
}

/* A copy in another layout is made in the first layer that needs it, and later ones may read it
 * too. To the user they read the original. */
static const Value *original_of(const Model *model, const Value *value, const Node *const *makers)
{
    const Node *maker = value ? makers[value->id] : NULL;
    while (maker && value != model->layers[maker->layer].output && node_flops(maker) == 0 &&
           maker->inputs[0] && !maker->inputs[1] && value_has_batch(maker->inputs[0])) {
        value = maker->inputs[0];
        maker = makers[value->id];
    }
    return value;
}

/* `makers` has, for each value, the node of a layer that made it, or NULL. */
static void note_operands(const Model *model, const Node *node, const Node *const *makers,
                          LayerSummary *row, Reads *reads)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *value = original_of(model, node->inputs[i], makers);
        int source = value && makers[value->id] ? makers[value->id]->layer : NO_LAYER;
        if (value && value_is_state(value)) {
            note_weight(model, node, value, row, reads);
        } else if (value && value_has_batch(value) && source != node->layer) {
            add_name(&row->from,
                     source == NO_LAYER ? input_name(model, value) : model->layers[source].name);
            reads->follows_another |= source != node->layer - 1;
        }
    }
}

static void forget_names(TextList *names)
{
    for (int i = 0; i < names->count; i++) {
        free((char *)names->items[i]);
    }
    free(names->items);
    *names = (TextList){0};
}

static void add_connections(const Model *model, LayerSummary *rows)
{
    const Graph *graph = &model->graph;
    const Node **makers = memory_new((size_t)graph->value_count, sizeof(const Node *));
    Reads *reads = memory_new((size_t)model->layer_count, sizeof *reads);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->layer == NO_LAYER) {
            continue;
        }
        note_operands(model, node, makers, &rows[node->layer], &reads[node->layer]);
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (node->outputs[i]) {
                makers[node->outputs[i]->id] = node;
            }
        }
    }
    for (int i = 0; i < model->layer_count; i++) {
        rows[i].frozen |= reads[i].has_frozen && !reads[i].has_trained;
        if (!reads[i].follows_another) {
            forget_names(&rows[i].from);
        }
    }
    free(makers);
    free(reads);
}

/* A name inside the module that holds `layer` loses that module's path, and keeps the dot. */
static const char *name_beside(const char *name, const char *layer)
{
    const char *dot = strrchr(layer, '.');
    return dot && strncmp(name, layer, (size_t)(dot - layer) + 1) == 0 ? name + (dot - layer)
                                                                       : name;
}

static void append_names(Phrase *phrase, const char *heading, const TextList *names,
                         const char *layer)
{
    if (names->count > 0) {
        TEXT_APPEND(phrase->text, "%s%s", *phrase->text ? "; " : "", heading);
    }
    for (int i = 0; i < smaller(names->count, MOST_NAMES); i++) {
        TEXT_APPEND(phrase->text, "%s %s", i ? "," : "", name_beside(names->items[i], layer));
    }
    if (names->count > MOST_NAMES) {
        TEXT_APPEND(phrase->text, " and %d more", names->count - MOST_NAMES);
    }
}

Phrase insight_connections(const LayerSummary *layer)
{
    Phrase phrase = {""};
    append_names(&phrase, "from", &layer->from, layer->name);
    append_names(&phrase, "shares the weights of", &layer->shares, layer->name);
    return phrase;
}

Label insight_place(const char *source)
{
    const char *code = strstr(text_or_empty(source), ": ");
    return code ? text_label("%.*s", (int)(code - source), source)
                : text_label("%.90s", text_or_empty(source));
}

bool insight_is_frozen(const LayerSummary *layer)
{
    return layer->frozen && (layer->params > 0 || layer->shares.count > 0);
}

LayerSummaryList insight_outline(const Model *model)
{
    LayerSummaryList layers = {.items =
                                   memory_new((size_t)model->layer_count, sizeof(LayerSummary)),
                               .count = model->layer_count};
    for (int i = 0; i < model->layer_count; i++) {
        const Layer *layer = &model->layers[i];
        LayerSummary *row = &layers.items[i];
        schema_set_text(&row->name, layer->name);
        schema_set_text(&row->type, layer->type);
        if (layer->source && *layer->source) {
            schema_set_text(&row->source, layer->source);
        }
        schema_set_text(&row->shape, layer_shape(layer).text);
        row->params = layer_weight_count(model, layer);
        row->flops = layer->flops;
        row->frozen = layer->frozen;
    }
    add_connections(model, layers.items);
    return layers;
}
