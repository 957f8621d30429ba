#include "graph/model.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

void model_free(Model *model)
{
    graph_free(&model->graph);
    store_free(&model->store);
    free(model->layers);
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

int64_t layer_weight_count(const Model *model, const Layer *layer)
{
    int64_t count = 0;
    for (int64_t i = layer->parameters.begin; i < layer->parameters.end; i++) {
        const Parameter *parameter = &model->store.parameters[i];
        count += parameter->state == STATE_PARAMETERS ? parameter->size : 0;
    }
    return count;
}
