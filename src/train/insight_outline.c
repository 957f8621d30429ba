/* What can be said of a model's layers without running it. */
#include "train/insight.h"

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

static void note_weight(const Model *model, const Node *node, const Value *weight,
                        LayerSummary *row, Reads *reads)
{
    const Parameter *parameter = model_parameter(model, weight);
    reads->has_frozen |= parameter_is_constant(parameter);
    reads->has_trained |= parameter_trains(parameter);
    if (parameter->layer != node->layer && parameter->layer != NO_LAYER) {
        add_name(&row->shares, model->layers[parameter->layer].name);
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

/* `makers` has, for each value, the node that made it or NULL. */
static void note_operands(const Model *model, const Node *node, const Node *const *makers,
                          LayerSummary *row, Reads *reads)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *value = node->inputs[i];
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
    const Node **makers = memory_new((size_t)graph->value_count, sizeof *makers);
    Reads *reads = memory_new((size_t)model->layer_count, sizeof *reads);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->layer != NO_LAYER) {
            note_operands(model, node, makers, &rows[node->layer], &reads[node->layer]);
        }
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

static void append_names(Phrase *phrase, const char *heading, const TextList *names)
{
    if (names->count > 0) {
        TEXT_APPEND(phrase->text, "%s%s", *phrase->text ? "; " : "", heading);
    }
    for (int i = 0; i < names->count; i++) {
        TEXT_APPEND(phrase->text, "%s %s", i ? "," : "", names->items[i]);
    }
}

Phrase insight_connections(const LayerSummary *layer)
{
    Phrase phrase = {""};
    append_names(&phrase, "from", &layer->from);
    append_names(&phrase, "shares the weights of", &layer->shares);
    return phrase;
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
        schema_set_text(&row->shape, layer_shape(layer).text);
        row->params = layer_weight_count(model, layer);
        row->flops = layer->flops;
        row->frozen = layer->frozen;
    }
    add_connections(model, layers.items);
    return layers;
}
