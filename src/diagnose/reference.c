#include "diagnose/reference.h"

#include "base/memory.h"
#include "program/program.h"

void reference_open(Reference *reference, const Model *model, const float *class_weights)
{
    *reference = (Reference){.model = model, .class_weights = class_weights};
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        size_t count = (size_t)model_state_floats(model, (StateKind)kind);
        reference->state[kind] = memory_new(count + 1, sizeof(double));
    }
}

static void forget_batch(Reference *reference)
{
    interpreter_close(&reference->interpreter);
    graph_free(&reference->graph);
}

void reference_close(Reference *reference)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        free(reference->state[kind]);
    }
    forget_batch(reference);
    *reference = (Reference){0};
}

static void bind_state(Reference *reference)
{
    for (int id = 0; id < reference->graph.value_count; id++) {
        const Value *value = reference->graph.values[id];
        if (value_is_state(value)) {
            int64_t offset = model_parameter(reference->model, value)->offset;
            interpreter_bind(&reference->interpreter, value,
                             reference->state[value->state] + offset);
        }
    }
}

double reference_forward(Reference *reference, const ReferenceBatch *batch)
{
    Interpreter *interpreter = &reference->interpreter;
    forget_batch(reference);
    reference->graph = program_step_graph(reference->model, batch->training, true);
    interpreter_open(interpreter, &reference->graph, batch->count);
    interpreter->step = batch->inputs;
    interpreter->samples = batch->samples;
    interpreter->class_weights = reference->class_weights;
    bind_state(reference);

    const Node *node = reference->graph.nodes;
    for (; node->op != &op_loss; node++) {
        interpreter_run(interpreter, node);
    }
    reference->loss = node;
    interpreter_run(interpreter, node);
    return interpreter->loss;
}

void reference_backward(Reference *reference)
{
    const Node *end = reference->graph.nodes + reference->graph.node_count;
    for (const Node *node = reference->loss + 1; node < end; node++) {
        interpreter_run(&reference->interpreter, node);
    }
}

const double *reference_outputs(const Reference *reference)
{
    return array_of(&reference->interpreter, reference->model->output);
}

double reference_metric(const Reference *reference, const double *outputs)
{
    return loss_metric(&reference->interpreter, reference->loss, outputs);
}
