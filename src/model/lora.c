/* y = linear(x, weight, bias) becomes that plus linear(linear(x, scale * down), up). The scale is
 * applied to the smallest tensor, and costs nothing for each token. */
#include "model/lora.h"

#include "ops/ops.h"
#include "spelling/compose.h"

#include <string.h>

#define WEIGHT_SUFFIX ".weight"

enum {
    NO_ADAPTER = -1
};

/* The model's lists are made anew from the old ones. */
typedef struct {
    Model *model;
    Composer composer;
    int rank;
    bool *is_adapted; /* for each of the model's own parameters */
    int *hosts;       /* for each adapter's layer, the layer that it belongs after */
    int own_layers;
} Rewrite;

static int weight_of(const Node *node)
{
    return node->op == &op_linear ? node->inputs[OPERAND_WEIGHT]->parameter : NO_PARAMETER;
}

/* Merging must leave the model as it is, so every reader of the weight must get the adapter. */
static bool *choose_weights(const Model *model)
{
    const Graph *graph = &model->graph;
    const Node *output = model_output_product(model);
    bool *is_adapted = memory_new((size_t)model->store.count + 1, sizeof *is_adapted);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (weight_of(node) != NO_PARAMETER) {
            is_adapted[weight_of(node)] =
                model->store.parameters[weight_of(node)].kind == PARAMETER_WEIGHT;
        }
    }
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const Value *input = node->inputs[i];
            if (input && value_is_state(input) &&
                (node == output || input->parameter != weight_of(node))) {
                is_adapted[input->parameter] = false;
            }
        }
    }
    return is_adapted;
}

static void notice_layers_left_out(Model *model, const bool *is_adapted)
{
    const Graph *graph = &model->graph;
    const Node *output = model_output_product(model);
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op == &op_linear &&
            node->inputs[OPERAND_WEIGHT] != output->inputs[OPERAND_WEIGHT] &&
            (weight_of(node) == NO_PARAMETER || !is_adapted[weight_of(node)])) {
            model_notice(model,
                         "lora: a product gets no adapter where its weight is worked out from "
                         "another or has other uses, as in layer '%s'",
                         model->layers[node->layer].name);
            return;
        }
    }
}

static void freeze_own(Model *model, bool trains_output)
{
    const Node *output = trains_output ? model_output_product(model) : NULL;
    for (int i = 0; i < model->layer_count; i++) {
        Layer *layer = &model->layers[i];
        layer->frozen |= layer_weight_count(model, layer) > 0 && !(output && output->layer == i);
    }
    for (int i = 0; i < model->store.count; i++) {
        Parameter *parameter = &model->store.parameters[i];
        parameter->frozen |=
            parameter->state == STATE_PARAMETERS && !(output && output->layer == parameter->layer);
    }
}

/* "attn.q_proj" for "attn.q_proj.weight". */
static ParameterName module_of(const Parameter *weight)
{
    size_t length = strlen(weight->name);
    length -= text_has_suffix(weight->name, WEIGHT_SUFFIX) ? strlen(WEIGHT_SUFFIX) : 0;
    ParameterName module;
    TEXT_FORMAT(module.text, "%.*s", (int)smaller((int64_t)length, MAX_NAME_LENGTH), weight->name);
    return module;
}

static int add_factor(Model *model, const char *module, const char *name, const int64_t sizes[2],
                      Fill fill)
{
    Parameter *factor = APPEND(model->store.parameters, model->store.count);
    *factor = (Parameter){.state = STATE_PARAMETERS,
                          .rank = 2,
                          .dimensions = {sizes[0], sizes[1]},
                          .size = sizes[0] * sizes[1],
                          .fill = fill,
                          .layer = model->layer_count - 1};
    TEXT_FORMAT(factor->name, "%s.%s" WEIGHT_SUFFIX, module, name);
    graph_add_state(&model->graph, &model->store, model->store.count - 1, STATE_PARAMETERS);
    model->layers[factor->layer].parameters.end++;
    return model->store.count - 1;
}

static int find_adapter(const ParameterStore *store, int weight)
{
    for (int i = 0; i < store->adapter_count; i++) {
        if (store->adapters[i].weight == weight) {
            return i;
        }
    }
    return NO_ADAPTER;
}

/* Layers that share a weight share its adapter. */
static Adapter adapter_for(const Rewrite *rewrite, int weight)
{
    Model *model = rewrite->model;
    ParameterStore *store = &model->store;
    int known = find_adapter(store, weight);
    if (known != NO_ADAPTER) {
        return store->adapters[known];
    }
    ParameterName module = module_of(&store->parameters[weight]);
    int64_t outputs = store->parameters[weight].dimensions[0];
    int64_t inputs = store->parameters[weight].dimensions[1];
    Adapter adapter = {.weight = weight};
    adapter.down = add_factor(model, module.text, "lora_A", (int64_t[]){rewrite->rank, inputs},
                              (Fill){FILL_UNIFORM, 1 / sqrtf((float)inputs)});
    adapter.up = add_factor(model, module.text, "lora_B", (int64_t[]){outputs, rewrite->rank},
                            (Fill){FILL_CONSTANT, 0});
    return *APPEND(store->adapters, store->adapter_count) = adapter;
}

static void begin_layer(Rewrite *rewrite, const Node *node)
{
    Model *model = rewrite->model;
    Layer host = model->layers[node->layer];
    Layer *layer = APPEND(model->layers, model->layer_count);
    *layer = (Layer){.type = "lora",
                     .line = host.line,
                     .source = host.source,
                     .shape = host.output == node->outputs[0] ? host.shape : NULL,
                     .parameters = {model->store.count, model->store.count}};
    TEXT_FORMAT(layer->name, "%s.lora", module_of(&model->store.parameters[weight_of(node)]).text);
    rewrite->hosts[model->layer_count - 1 - rewrite->own_layers] = node->layer;
}

static const Value *multiply(Composer *composer, const Value *source, const Value *weight)
{
    return composer->has_failed
               ? source
               : compose_node(composer, (Node){&op_linear, .inputs = {source, weight}});
}

/* The sum takes over the node's output, so that its readers stay as they are. */
static void add_adapted(Rewrite *rewrite, Node node)
{
    Model *model = rewrite->model;
    Graph *graph = &model->graph;
    Composer *composer = &rewrite->composer;
    begin_layer(rewrite, &node);
    Adapter adapter = adapter_for(rewrite, weight_of(&node));
    const Value *result = node.outputs[0];
    node.outputs[0] = graph_add_value(graph, result->type);
    graph_add_node(graph, node);

    const Value *down = graph_value_of_parameter(graph, adapter.down);
    if (model->store.adapter_scale != 1) {
        View scaled = compose_binary(composer, FUNCTION_MULTIPLY, view_of(down),
                                     view_of_constant(model->store.adapter_scale));
        down = compose_weight(composer, scaled, LAYOUT_ROW_MAJOR);
    }
    const Value *change = multiply(composer, multiply(composer, node.inputs[OPERAND_SOURCE], down),
                                   graph_value_of_parameter(graph, adapter.up));
    Node sum = {&op_add, .inputs = {change, node.outputs[0]}, .outputs = {result},
                .layer = model->layer_count - 1};
    graph_add_node(graph, sum);
    model->layers[sum.layer].output = result;
    model->layers[sum.layer].flops += node_flops(&sum);
}

static void rewrite_nodes(Rewrite *rewrite)
{
    Graph *graph = &rewrite->model->graph;
    Node *nodes = graph->nodes;
    int count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int i = 0; i < count && !rewrite->composer.has_failed; i++) {
        if (weight_of(&nodes[i]) != NO_PARAMETER && rewrite->is_adapted[weight_of(&nodes[i])]) {
            add_adapted(rewrite, nodes[i]);
        } else {
            graph_add_node(graph, nodes[i]);
        }
    }
    free(nodes);
}

/* Moves each adapter's layer from the end of the list to just after the layer that it adapts. */
static void order_layers(const Rewrite *rewrite)
{
    Model *model = rewrite->model;
    int *places = memory_new((size_t)model->layer_count, sizeof *places);
    Layer *ordered = NULL;
    int count = 0;
    for (int host = 0; host < rewrite->own_layers; host++) {
        places[host] = count;
        *APPEND(ordered, count) = model->layers[host];
        for (int i = rewrite->own_layers; i < model->layer_count; i++) {
            if (rewrite->hosts[i - rewrite->own_layers] == host) {
                places[i] = count;
                *APPEND(ordered, count) = model->layers[i];
            }
        }
    }
    free(model->layers);
    model->layers = ordered;
    for (int i = 0; i < model->graph.node_count; i++) {
        model->graph.nodes[i].layer = places[model->graph.nodes[i].layer];
    }
    for (int i = 0; i < model->store.count; i++) {
        Parameter *parameter = &model->store.parameters[i];
        parameter->layer = parameter->layer == NO_LAYER ? NO_LAYER : places[parameter->layer];
    }
    free(places);
}

bool lora_attach(Model *model, const ModelRequest *request, bool trains_output, Error *error)
{
    Rewrite rewrite = {
        .model = model,
        .composer = {.model = model},
        .rank = request->lora_rank,
        .is_adapted = choose_weights(model),
        .hosts = memory_new((size_t)model->graph.node_count + 1, sizeof(int)),
        .own_layers = model->layer_count,
    };
    model->store.adapter_scale = (float)(request->lora_alpha / request->lora_rank);
    notice_layers_left_out(model, rewrite.is_adapted);
    freeze_own(model, trains_output);
    rewrite_nodes(&rewrite);
    order_layers(&rewrite);
    free(rewrite.is_adapted);
    free(rewrite.hosts);
    if (rewrite.composer.has_failed) {
        return error_input(error, "lora: an adapter %s", rewrite.composer.why.text);
    }
    return model->store.adapter_count > 0 ||
           error_input(error, "lora adapts linear layers other than the output, and this model "
                              "has none; --freeze chooses layers to keep as they are");
}

LowRankChange lora_change_of(const ParameterStore *store, int parameter, Weights weights)
{
    int index = find_adapter(store, parameter);
    if (index == NO_ADAPTER) {
        return (LowRankChange){0};
    }
    const Parameter *down = &store->parameters[store->adapters[index].down];
    const Parameter *up = &store->parameters[store->adapters[index].up];
    return (LowRankChange){weights_of(weights, down), weights_of(weights, up),
                           (int)down->dimensions[0], store->adapter_scale};
}

void lora_merge(const Parameter *weight, const float *values, LowRankChange change, float *merged)
{
    int64_t inputs = weight->dimensions[1];
#pragma omp parallel for if (weight->size > 100000)
    for (int64_t output = 0; output < weight->dimensions[0]; output++) {
        float *row = merged + output * inputs;
        memset(row, 0, (size_t)inputs * sizeof *row);
        for (int64_t k = 0; k < change.rank; k++) {
            float factor = change.up[output * change.rank + k];
#pragma omp simd
            for (int64_t i = 0; i < inputs; i++) {
                row[i] += factor * change.down[k * inputs + i];
            }
        }
#pragma omp simd
        for (int64_t i = 0; i < inputs; i++) {
            row[i] = values[output * inputs + i] + change.scale * row[i];
        }
    }
}
