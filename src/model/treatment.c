#include "model/treatment.h"

#include "base/names.h"
#include "ops/ops.h"

#include <string.h>

#define ALL_VECTORS "vectors"

/* "layer1" covers "layer1.0.conv1" too. */
static bool name_covers(const char *name, const char *layer)
{
    size_t length = strlen(name);
    return strncmp(name, layer, length) == 0 && (layer[length] == '\0' || layer[length] == '.');
}

static bool refuse_name(const Model *model, const char *key, const char *name, Error *error)
{
    const char **names = memory_new((size_t)model->layer_count + 1, sizeof *names);
    for (int i = 0, count = 0; i < model->layer_count; i++) {
        if (model->layers[i].parameters.end > model->layers[i].parameters.begin) {
            names[count++] = model->layers[i].name;
        }
    }
    error_set(error, ERROR_INPUT, "%s: there is no layer called '%s'; %s", key, name,
              text_suggest(names, name).text);
    free(names);
    return false;
}

static bool covers_parameter(const Model *model, const char *name)
{
    for (int i = 0; i < model->store.count; i++) {
        if (name_covers(name, model->store.parameters[i].name)) {
            return true;
        }
    }
    return false;
}

static bool has_layer(const void *owner, const char *name)
{
    const Model *model = owner;
    for (int i = 0; i < model->layer_count; i++) {
        if (name_covers(name, model->layers[i].name)) {
            return true;
        }
    }
    return covers_parameter(model, name);
}

/* ---- Freezing ---- */

/* A shared parameter is frozen if any layer that reads it is. */
static void freeze_parameters(Model *model)
{
    const Graph *graph = &model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; model->layers[node->layer].frozen && i < MAX_OPERANDS; i++) {
            if (node->inputs[i] && value_is_state(node->inputs[i])) {
                model->store.parameters[node->inputs[i]->parameter].frozen = true;
            }
        }
    }
}

static bool covers_weights(const Model *model, const char *name)
{
    const Graph *graph = &model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node_has_parameters(node) && name_covers(name, model->layers[node->layer].name)) {
            return true;
        }
    }
    return false;
}

bool treatment_freeze(Model *model, const char *freeze, Error *error)
{
    json_t *names = names_split(freeze, (KnownNames){has_layer, model, ", "});
    bool known = true;
    for (size_t index = 0; known && index < json_array_size(names); index++) {
        const char *name = json_string_value(json_array_get(names, index));
        for (int i = 0; i < model->layer_count; i++) {
            model->layers[i].frozen |= name_covers(name, model->layers[i].name);
        }
        for (int i = 0; i < model->store.count; i++) {
            model->store.parameters[i].frozen |= name_covers(name, model->store.parameters[i].name);
        }
        known = has_layer(model, name) || refuse_name(model, "freeze", name, error);
        if (known && !covers_weights(model, name) && !covers_parameter(model, name)) {
            model_notice(model, "freeze: '%s' has no weights, so naming it freezes nothing", name);
        }
    }
    json_decref(names);
    freeze_parameters(model);
    return known;
}

/* PyTorch freezes a layer by its weights. One that has none can only be named. */
static bool is_frozen_norm(const Model *model, const Node *node)
{
    bool has_weights = false;
    for (int i = OPERAND_WEIGHT; i <= OPERAND_BIAS; i++) {
        const Value *value = node->inputs[i];
        if (value && (!value_is_state(value) || parameter_trains(model_parameter(model, value)))) {
            return false;
        }
        has_weights |= value != NULL;
    }
    return has_weights || model->layers[node->layer].frozen;
}

void treatment_freeze_statistics(Model *model)
{
    Graph *graph = &model->graph;
    int count = 0;
    for (Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op == &op_batchnorm && node->inputs[OPERAND_RUNNING_MEAN] &&
            is_frozen_norm(model, node)) {
            node->attributes.norm.is_frozen = true;
            count++;
        }
    }
    if (count == 0) {
        model_notice(model, "freeze_statistics does nothing, since no batchnorm with running "
                            "statistics is frozen; --freeze names the layers");
    }
}

/* ---- Weight decay ---- */

/* Whether these are whole parts of the name, as "ln_1" and "bias" are of "h.0.ln_1.bias". */
static bool are_parts_of(const char *parts, const char *name)
{
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (name_covers(parts, dot + 1)) {
            return true;
        }
    }
    return false;
}

/* Returns whether any parameter has such a name. */
static bool spare_named(ParameterStore *store, const char *name,
                        bool (*matches)(const char *name, const char *parameter))
{
    bool found = false;
    for (int i = 0; i < store->count + store->alias_count; i++) {
        const Alias *alias = i < store->count ? NULL : &store->aliases[i - store->count];
        Parameter *parameter = &store->parameters[alias ? alias->parameter : i];
        if (matches(name, alias ? alias->name.text : parameter->name)) {
            parameter->no_decay = found = true;
        }
    }
    return found;
}

static bool spare(Model *model, const char *name, Error *error)
{
    ParameterStore *store = &model->store;
    if (spare_named(store, name, name_covers)) {
        return true;
    }
    if (text_same_name(name, ALL_VECTORS)) {
        for (int i = 0; i < store->count; i++) {
            store->parameters[i].no_decay |= store->parameters[i].rank <= 1;
        }
        return true;
    }
    if (has_layer(model, name)) {
        model_notice(model, "no_decay: '%s' has no weights, so naming it changes nothing", name);
        return true;
    }
    if (spare_named(store, name, are_parts_of)) {
        return true;
    }
    return text_nearest((const char *const[]){ALL_VECTORS, NULL}, name)
               ? error_input(error, "no_decay: there is no layer called '%s'; did you mean '%s'?",
                             name, ALL_VECTORS)
               : refuse_name(model, "no_decay", name, error);
}

bool treatment_spare_from_decay(Model *model, const char *no_decay, Error *error)
{
    json_t *names = names_split(text_or_empty(no_decay), (KnownNames){has_layer, model, ", "});
    bool known = true;
    for (size_t i = 0; known && i < json_array_size(names); i++) {
        known = spare(model, json_string_value(json_array_get(names, i)), error);
    }
    json_decref(names);
    return known;
}

/* ---- Hidden matrices ---- */

/* What a weight is to the nodes that read it, or read something worked out from it. */
enum {
    USED_WITHIN = 1,
    USED_AT_AN_END = 2, /* as a table of ids, or for the output */
};

static int use_by(const Node *node, const Node *output_product, const uint8_t *uses)
{
    if (!value_has_batch(node->outputs[0])) {
        return uses[node->outputs[0]->id];
    }
    if (node == output_product || node->op->takes_ids) {
        return USED_AT_AN_END;
    }
    bool multiplies = node->op == &op_linear || node->op == &op_matmul || node->op->is_recurrent;
    return multiplies ? USED_WITHIN : 0;
}

void treatment_find_hidden_matrices(Model *model)
{
    const Graph *graph = &model->graph;
    const Node *output_product = model_output_product(model);
    uint8_t *uses = memory_new((size_t)graph->value_count, sizeof *uses);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (node->inputs[i] && !value_has_batch(node->inputs[i])) {
                uses[node->inputs[i]->id] |= use_by(node, output_product, uses);
            }
        }
    }
    for (int id = 0; id < graph->value_count; id++) {
        if (value_is_state(graph->values[id]) && uses[id] == USED_WITHIN) {
            Parameter *parameter = &model->store.parameters[graph->values[id]->parameter];
            parameter->is_hidden_matrix = parameter->rank == 2;
        }
    }
    free(uses);
}
