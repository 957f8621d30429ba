#include "graph/model.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void model_free(Model *model)
{
    graph_free(&model->graph);
    store_free(&model->store);
    free(model->layers);
    for (int i = 0; i < model->text_count; i++) {
        free(model->texts[i]);
    }
    free(model->texts);
    free(model->notices);
    *model = (Model){0};
}

void model_notice(Model *model, const char *format, ...)
{
    Phrase notice;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice.text, sizeof notice.text, format, arguments);
    va_end(arguments);
    text_make_printable(notice.text);
    for (int i = 0; i < model->notice_count; i++) {
        if (text_equal(model->notices[i].text, notice.text)) {
            return;
        }
    }
    *APPEND(model->notices, model->notice_count) = notice;
}

const char *model_keep_text(Model *model, const char *text)
{
    return *APPEND(model->texts, model->text_count) = memory_copy_text(text);
}

bool model_bind(Model *model, const char *dataset, Error *error)
{
    model->targets = graph_add_input(&model->graph, task_target_name(&model->task),
                                     type_of_batch(SCALAR_FLOAT, model->task.target));
    Columns columns = task_columns(&model->task);
    return columns_bind(&columns, &model->graph, dataset, &model->binding, error);
}

Shape model_output(const Model *model)
{
    return model->output->shape;
}

double model_flops(const Model *model)
{
    double flops = 0;
    for (int i = 0; i < model->layer_count; i++) {
        flops += model->layers[i].flops;
    }
    return flops;
}

int64_t model_state_floats(const Model *model, StateKind kind)
{
    return store_floats(&model->store, kind);
}

const Parameter *model_parameter(const Model *model, const Value *value)
{
    return &model->store.parameters[value->parameter];
}

const Node *model_find_node(const Model *model, const OpType *op)
{
    for (int i = 0; i < model->graph.node_count; i++) {
        if (model->graph.nodes[i].op == op) {
            return &model->graph.nodes[i];
        }
    }
    return NULL;
}

bool model_is_recurrent(const Model *model)
{
    for (int i = 0; i < model->graph.node_count; i++) {
        if (model->graph.nodes[i].op->is_recurrent) {
            return true;
        }
    }
    return false;
}

static bool reads_weights(const Model *model, const Node *node)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *input = node->inputs[i];
        if (input && value_is_state(input) &&
            parameter_weight_count(model_parameter(model, input)) > 0) {
            return true;
        }
    }
    return false;
}

static int count_readers(const Graph *graph, const Value *value)
{
    int count = 0;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < MAX_OPERANDS; i++) {
            count += node->inputs[i] == value;
        }
    }
    return count;
}

const Node *model_head(const Model *model)
{
    int index = model->graph.node_count - 1;
    while (index > 0 && !reads_weights(model, &model->graph.nodes[index])) {
        index--;
    }
    const Node *node = &model->graph.nodes[index];
    bool is_head = node->op->can_be_head;
    for (int i = 1; is_head && i < MAX_OPERANDS && node->inputs[i]; i++) {
        is_head =
            value_is_state(node->inputs[i]) && count_readers(&model->graph, node->inputs[i]) == 1;
    }
    return is_head ? node : NULL;
}

const Node *model_output_product(const Model *model)
{
    for (int i = model->graph.node_count - 1; i >= 0; i--) {
        if (model->graph.nodes[i].op->can_be_head) {
            return &model->graph.nodes[i];
        }
    }
    return NULL;
}

Label layer_shape(const Layer *layer)
{
    return layer->shape ? text_label("%s", layer->shape) : shape_label(layer->output->shape);
}

int64_t layer_weight_count(const Model *model, const Layer *layer)
{
    int64_t count = 0;
    for (int64_t i = layer->parameters.begin; i < layer->parameters.end; i++) {
        count += parameter_weight_count(&model->store.parameters[i]);
    }
    return count;
}
