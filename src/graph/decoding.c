#include "graph/decoding.h"

#include "base/memory.h"

const Value *decoding_add_cache(Decoding *decoding, int heads, int width)
{
    Type type = {SCALAR_FLOAT, LAYOUT_ROW_MAJOR, 3,
                 .axes = {{.size = heads}, {.size = decoding->cache_rows}, {.size = width}}};
    return graph_add_input(&decoding->model.graph, "cache", type);
}

/* `derived` has what stands for each of the source's values that has a batch. */
static bool derive_node(Decoding *decoding, Node node, const Value **derived)
{
    Graph *graph = &decoding->model.graph;
    node.attributes.training = false;
    bool reads_tokens = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (node.inputs[i] && value_has_batch(node.inputs[i])) {
            node.inputs[i] = derived[node.inputs[i]->id];
            reads_tokens = true;
        }
    }
    if (!reads_tokens) {
        graph_add_node(graph, node);
        return !value_has_batch(node.outputs[0]);
    }

    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    bool decodes = node.op->decode && node.op->decode(decoding, &node);
    int count = decodes ? node.op->infer(&node, types, &misfit) : 0;
    for (int i = 0; i < count; i++) {
        int id = node.outputs[i]->id;
        node.outputs[i] = derived[id] = graph_add_value(graph, types[i]);
    }
    graph_add_node(graph, node);

    /* Each rule relies on its inputs having one row for each token. */
    Shape result = node.outputs[0]->shape;
    return count > 0 && result.kind == SHAPE_SEQUENCE && result.height == decoding->tokens;
}

static void end_after(Model *model, int nodes)
{
    model->graph.node_count = nodes;
    model->output = nodes > 0 ? model->graph.nodes[nodes - 1].outputs[0] : NULL;
}

bool decoding_derive(Decoding *decoding, const Model *source)
{
    Model *model = &decoding->model;
    *model = *source;
    model->graph = graph_borrow(&source->graph);
    Graph *graph = &model->graph;

    GraphInput input = source->graph.inputs[0];
    const Value **derived = memory_new((size_t)graph->value_count, sizeof(Value *));
    Type ids = input.value->type;
    bool going = input.value->shape.kind == SHAPE_VECTOR;
    ids.axes[1].size = decoding->tokens;
    decoding->ids = derived[input.value->id] = graph_add_value(graph, ids);
    input.value = decoding->ids;

    int filling_nodes = 0;
    for (int i = 0; going && i < source->graph.node_count; i++) {
        int earlier_caches = graph->input_count;
        going = derive_node(decoding, source->graph.nodes[i], derived);
        filling_nodes = graph->input_count > earlier_caches ? i + 1 : filling_nodes;
    }
    *APPEND(graph->inputs, graph->input_count) = input;
    model->output = derived[source->output->id];
    if (going && decoding->only_fills) {
        end_after(model, filling_nodes);
    }
    free(derived);
    return going;
}

void decoding_free(Decoding *decoding)
{
    graph_free(&decoding->model.graph);
}
