#include "torch/layering.h"

#include <string.h>

/* torch.nn's transformers are made of other modules, with lines of their own between them. */
static bool is_one_layer(const Origin *origin)
{
    return origin->is_pytorchs && !text_starts_with(origin->class_name.text, "Transformer");
}

/* One call of a module of torch.nn is a layer, and so is one line of any other module. */
void layering_choose(Reader *reader, const Origin *origin, const char *op)
{
    Model *model = reader->composer.model;
    const Origin *last = &reader->origin;
    if (model->layer_count > 0 && text_equal(origin->use.text, last->use.text) &&
        text_equal(origin->module, last->module) &&
        text_equal(origin->source.text, last->source.text) &&
        (origin->is_pytorchs || *origin->source.text)) {
        return;
    }
    if (model->layer_count > 0 && !model->layers[model->layer_count - 1].output) {
        model->layer_count--;
    }
    reader->origin = *origin;
    reader->heaviest_flops = -1;
    Layer *layer = APPEND(model->layers, model->layer_count);
    *layer = (Layer){.line = origin->line, .source = model_keep_text(model, origin->source.text)};
    layer->type = model_keep_text(model, is_one_layer(origin) ? origin->class_name.text : "");
    TEXT_COPY(layer->name, *origin->module ? origin->module : op);
}

/* The second layer that would be called "block.relu" is "block.relu#2". */
static void name_last_layer(Model *model, const char *module, const char *op)
{
    Layer *layer = &model->layers[model->layer_count - 1];
    TEXT_FORMAT(layer->name, "%.120s%s%.30s", module, *module && *op ? "." : "", op);
    size_t length = strlen(layer->name);
    for (int i = model->layer_count - 2; i >= larger(model->layer_count - MAX_LAYERS, 0); i--) {
        const char *other = model->layers[i].name;
        if (strncmp(other, layer->name, length) == 0 && (!other[length] || other[length] == '#')) {
            int64_t earlier = other[length] ? strtoll(other + length + 1, NULL, 10) : 1;
            TEXT_APPEND(layer->name, "#%d", (int)clamped(earlier, 1, INT32_MAX - 1) + 1);
            return;
        }
    }
}

static bool is_listed(const char *list, const char *name)
{
    Phrase padded;
    TEXT_FORMAT(padded.text, ", %s,", list);
    return strstr(padded.text, text_label(", %.80s,", name).text) != NULL;
}

/* Such a line's type lists the ops that it ran, and it is named after the one with most work. */
void layering_note(Reader *reader, const Call *call, int first_node)
{
    Model *model = reader->composer.model;
    if (first_node >= model->graph.node_count) {
        return;
    }
    Layer *layer = &model->layers[model->layer_count - 1];
    bool is_line = !is_one_layer(&reader->origin);
    double flops = 0;
    for (int i = first_node; is_line && i < model->graph.node_count; i++) {
        flops += node_flops(&model->graph.nodes[i]);
    }
    if (flops > reader->heaviest_flops) {
        const char *module = reader->origin.module;
        reader->heaviest_flops = flops;
        name_last_layer(model, module, is_line || !*module ? call->name : "");
    }
    if (is_line && !is_listed(layer->type, call->name)) {
        Label type = text_label("%s%s%s", layer->type, *layer->type ? ", " : "", call->name);
        layer->type = model_keep_text(model, type.text);
    }
    if (call->result_count > 0 && call->results->kind == ITEM_TENSOR) {
        layer->shape = model_keep_text(model, view_sample_label(&call->results->tensor).text);
    }
}
