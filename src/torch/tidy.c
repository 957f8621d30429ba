#include "torch/tidy.h"

#include "base/memory.h"

/* What the output needs of a value. */
typedef struct {
    bool is_read;
    bool has_gradient;
} Need;

static Need need_of_node(const Need *needs, const Node *node)
{
    Need need = {false, false};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (node->outputs[i]) {
            need.is_read |= needs[node->outputs[i]->id].is_read;
            need.has_gradient |= needs[node->outputs[i]->id].has_gradient;
        }
    }
    return need;
}

static Need *find_needs(const Model *model)
{
    const Graph *graph = &model->graph;
    Need *needs = memory_new((size_t)graph->value_count, sizeof *needs);
    needs[model->output->id] = (Need){true, true};
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        Need need = need_of_node(needs, node);
        for (int i = 0; need.is_read && i < MAX_OPERANDS; i++) {
            if (node->inputs[i]) {
                needs[node->inputs[i]->id].is_read = true;
                needs[node->inputs[i]->id].has_gradient |=
                    need.has_gradient && node_passes_gradient(node, i);
            }
        }
    }
    return needs;
}

static void drop_nodes(Graph *graph, const Need *needs)
{
    int kept = 0;
    for (int i = 0; i < graph->node_count; i++) {
        if (need_of_node(needs, &graph->nodes[i]).is_read) {
            graph->nodes[kept++] = graph->nodes[i];
        }
    }
    graph->node_count = kept;
}

/* Nodes are still in the order of their layers. */
static void drop_layers(Model *model)
{
    int count = 0;
    int last = NO_LAYER;
    for (Node *node = model->graph.nodes; node < model->graph.nodes + model->graph.node_count;
         node++) {
        if (node->layer != last) {
            last = node->layer;
            model->layers[count] = model->layers[last];
            model->layers[count++].flops = 0;
        }
        node->layer = count - 1;
        model->layers[node->layer].output = node->outputs[0];
        model->layers[node->layer].flops += node_flops(node);
    }
    model->layer_count = count;
}

/* The store, being put in order. */
typedef struct {
    Parameter *old;
    int *places; /* by old number; or NO_PARAMETER */
    ParameterStore *store;
} Sorting;

static void place_parameter(Sorting *sorting, int index, int layer)
{
    if (sorting->places[index] == NO_PARAMETER) {
        sorting->places[index] = sorting->store->count;
        Parameter *parameter = APPEND(sorting->store->parameters, sorting->store->count);
        *parameter = sorting->old[index];
        parameter->layer = layer;
    }
}

static void place_by_layer(Sorting *sorting, Model *model)
{
    int last = NO_LAYER;
    for (int index = 0; index < model->graph.node_count; index++) {
        const Node *node = &model->graph.nodes[index];
        Range *range = &model->layers[node->layer].parameters;
        range->begin = node->layer != last ? model->store.count : range->begin;
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (node->inputs[i] && value_is_state(node->inputs[i])) {
                place_parameter(sorting, node->inputs[i]->parameter, node->layer);
            }
        }
        range->end = model->store.count;
        last = node->layer;
    }
}

/* What is in the state_dict stays even if nothing reads it, so that it can be saved again. */
static void sort_parameters(Model *model, const Need *needs)
{
    ParameterStore *store = &model->store;
    int count = store->count;
    Sorting sorting = {store->parameters, memory_new((size_t)count + 1, sizeof(int)), store};
    for (int i = 0; i < count; i++) {
        sorting.places[i] = NO_PARAMETER;
    }
    store->parameters = NULL;
    store->count = 0;
    place_by_layer(&sorting, model);
    for (int i = 0; i < count; i++) {
        if (sorting.old[i].kind != PARAMETER_CONSTANT) {
            place_parameter(&sorting, i, NO_LAYER);
        } else if (sorting.places[i] == NO_PARAMETER) {
            block_free(&sorting.old[i].given);
        }
    }
    for (Value **value = model->graph.values;
         value < model->graph.values + model->graph.value_count; value++) {
        (*value)->parameter =
            value_is_state(*value) ? sorting.places[(*value)->parameter] : NO_PARAMETER;
        if (store->parameters && value_is_state(*value) && (*value)->state == STATE_PARAMETERS) {
            store->parameters[(*value)->parameter].frozen |= !needs[(*value)->id].has_gradient;
        }
    }
    for (int i = 0; i < store->alias_count; i++) {
        store->aliases[i].parameter = sorting.places[store->aliases[i].parameter];
    }
    free(sorting.old);
    free(sorting.places);
}

/* They then run once at each end of a step, and break no chain of the others. */
static void hoist_nodes_without_batch(Graph *graph)
{
    Graph sorted = {0};
    for (int has_batch = 0; has_batch <= 1; has_batch++) {
        for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
            if (value_has_batch(node->outputs[0]) == has_batch) {
                graph_add_node(&sorted, *node);
            }
        }
    }
    free(graph->nodes);
    graph->nodes = sorted.nodes;
}

void model_tidy(Model *model)
{
    Need *needs = find_needs(model);
    drop_nodes(&model->graph, needs);
    drop_layers(model);
    sort_parameters(model, needs);
    hoist_nodes_without_batch(&model->graph);
    free(needs);
}
