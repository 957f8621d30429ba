#include "train/insight.h"

enum {
    MAX_INSPECTED_SAMPLES = 256,
    MAX_INSPECTED_FLOATS = 32 << 20,
};

/* Absent if the layer has made no parameter that is in this buffer. */
static OptionalNumber norm_of(const Model *model, const Layer *layer, StateKind kind,
                              const float *values)
{
    double squares = 0;
    bool has_any = false;
    for (int64_t i = layer->parameters.begin; i < layer->parameters.end; i++) {
        const Parameter *parameter = &model->store.parameters[i];
        if (kind == STATE_GRADIENTS ? !parameter_trains(parameter) : parameter->state != kind) {
            continue;
        }
        has_any = true;
        for (int64_t at = parameter->offset; at < parameter->offset + parameter->size; at++) {
            squares += (double)values[at] * values[at];
        }
    }
    return has_any ? some_number(sqrt(squares)) : (OptionalNumber){0};
}

static bool add_norms(Engine *engine, StateKind kind, LayerSummary *rows, Error *error)
{
    const Model *model = &engine->job->model;
    Block copy;
    if (!block_allocate(&copy, (size_t)model_state_floats(model, kind) * sizeof(float),
                        "inspecting the layers", error)) {
        return false;
    }
    bool read = engine->backend->calls->read_state(engine->backend, kind, copy.data, error);
    bool is_scaled = kind == STATE_GRADIENTS && engine->gradient_scale > 0;
    for (int i = 0; read && i < model->layer_count; i++) {
        OptionalNumber norm = norm_of(model, &model->layers[i], kind, copy.data);
        norm.value /= is_scaled ? engine->gradient_scale : 1;
        *(kind == STATE_PARAMETERS ? &rows[i].weight_norm : &rows[i].gradient_norm) = norm;
    }
    block_free(&copy);
    return read;
}

static double dead_share(const float *values, int64_t rows, int channels)
{
    int dead = 0;
    for (int channel = 0; channel < channels; channel++) {
        int64_t row = 0;
        while (row < rows && values[row * channels + channel] <= 0) {
            row++;
        }
        dead += row == rows;
    }
    return (double)dead / channels;
}

static int64_t inspected_batch(const Engine *engine)
{
    const Model *model = &engine->job->model;
    int64_t floats = 0;
    for (int i = 0; i < model->layer_count; i++) {
        floats += shape_size(model->layers[i].output->shape);
    }
    return clamped(MAX_INSPECTED_FLOATS / larger(floats, 1), 1,
                   smaller(MAX_INSPECTED_SAMPLES, engine->job->dataset.train.count));
}

/* An inspection keeps every value, and a language model's output can be vast. */
static bool is_worth_inspecting(const Model *model)
{
    bool has_relu = false;
    for (int i = 0; i < model->graph.node_count; i++) {
        has_relu |= op_is_relu(&model->graph.nodes[i]);
    }
    return !model->task.is_text ||
           (has_relu && shape_size(model_output(model)) <= MAX_INSPECTED_FLOATS);
}

static bool add_dead_shares(Engine *engine, LayerSummary *rows, Error *error)
{
    const Model *model = &engine->job->model;
    if (!is_worth_inspecting(model)) {
        return true;
    }
    Subset train = engine->job->dataset.train;
    int64_t batch = inspected_batch(engine);
    StepInputs inputs = {.order = {permutation_make(train.count, 1), train.split, train.first, 0}};
    Program *program =
        engine_activate(engine, engine_key(engine, PURPOSE_INSPECT, batch, PART_TRAIN), error);
    if (!program || !engine_submit(engine, program, &inputs, (Outcome){0}, false, error) ||
        !engine_drain(engine, error)) {
        return false;
    }
    engine_take(engine, &(Outcome){0});

    bool read = true;
    for (int i = 0; read && i < model->graph.node_count; i++) {
        const Node *node = &model->graph.nodes[i];
        Shape shape = node->outputs[0]->shape;
        Block outputs;
        if (!op_is_relu(node)) {
            continue;
        }
        read = block_allocate(&outputs, (size_t)(batch * shape_size(shape)) * sizeof(float),
                              "inspecting the layers", error) &&
               engine->backend->calls->read_buffer(engine->backend, program, node->outputs[0],
                                                   (Range){0, batch}, outputs.data, error);
        if (read) {
            rows[node->layer].dead =
                some_number(dead_share(outputs.data, batch * shape_rows(shape), shape.channels));
        }
        block_free(&outputs);
    }
    return read;
}

Event *insight_layers(Engine *engine, Error *error)
{
    Event *event = event_new(EVENT_LAYERS);
    event->layers = (LayersEvent){.step = some_integer(engine->position.steps),
                                  .samples = some_integer(inspected_batch(engine)),
                                  .layers = insight_outline(&engine->job->model)};
    LayerSummary *rows = event->layers.layers.items;
    if (!add_norms(engine, STATE_PARAMETERS, rows, error) ||
        !add_norms(engine, STATE_GRADIENTS, rows, error) || !add_dead_shares(engine, rows, error)) {
        event_free(event);
        return NULL;
    }
    return event;
}
