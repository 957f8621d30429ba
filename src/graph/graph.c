#include "graph/graph.h"

#include "base/memory.h"

static void list_value(Graph *graph, Value *value)
{
    graph->values = memory_grow(graph->values, (size_t)graph->value_count, sizeof(Value *));
    graph->values[graph->value_count++] = value;
}

Value *graph_add_value(Graph *graph, Type type)
{
    Value *value = NEW(Value);
    *value = (Value){graph->value_count, type, type_sample(&type), .parameter = NO_PARAMETER};
    list_value(graph, value);
    return value;
}

Value *graph_add_input(Graph *graph, const char *name, Type type)
{
    Value *value = graph_add_value(graph, type);
    GraphInput *input = APPEND(graph->inputs, graph->input_count);
    TEXT_COPY(input->name, name);
    input->value = value;
    return value;
}

Value *graph_add_state(Graph *graph, const ParameterStore *store, int parameter, StateKind state)
{
    Value *value = graph_add_value(graph, parameter_type(&store->parameters[parameter]));
    value->parameter = parameter;
    value->state = state;
    return value;
}

const Value *graph_value_of_parameter(const Graph *graph, int parameter)
{
    int id = 0;
    while (graph->values[id]->parameter != parameter) {
        id++;
    }
    return graph->values[id];
}

Node *graph_add_node(Graph *graph, Node node)
{
    Node *added = APPEND(graph->nodes, graph->node_count);
    *added = node;
    return added;
}

Graph graph_borrow(const Graph *other)
{
    Graph graph = {.borrowed_values = other->value_count};
    for (int i = 0; i < other->value_count; i++) {
        list_value(&graph, other->values[i]);
    }
    return graph;
}

void graph_free(Graph *graph)
{
    for (int i = graph->borrowed_values; i < graph->value_count; i++) {
        free(graph->values[i]);
    }
    free(graph->values);
    free(graph->inputs);
    free(graph->nodes);
    *graph = (Graph){0};
}

int node_result_count(const Node *node)
{
    int count = 0;
    while (count < MAX_OPERANDS && node_result(node, count) &&
           node_result(node, count)->type.scalar != SCALAR_OPAQUE) {
        count++;
    }
    return count;
}

const Value *node_saved(const Node *node)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *result = node_result(node, i);
        if (result && result->type.scalar == SCALAR_OPAQUE) {
            return result;
        }
    }
    return NULL;
}

const Value *node_first_output(const Node *node)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (node->outputs[i]) {
            return node->outputs[i];
        }
    }
    return NULL;
}

bool node_has_parameters(const Node *node)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *operand = node_operand(node, i);
        if (operand && value_is_state(operand)) {
            return true;
        }
    }
    return false;
}
