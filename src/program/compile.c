/* Lays down a model's forward ops and differentiates them. This is the only chain rule in nntui. */
#include "program/program.h"

#include "base/memory.h"

static int add_buffer(Program *program, Shape shape, Storage storage)
{
    Buffer *buffer = APPEND(program->buffers, program->buffer_count);
    buffer->shape = shape;
    buffer->stride = (int)round_up(shape.channels, storage.channel_multiple);
    buffer->sample_bytes = (size_t)(shape_rows(shape) * buffer->stride * storage.element_bytes);
    return program->buffer_count - 1;
}

static int add_tensor(Program *program, Shape shape)
{
    return add_buffer(program, shape, program->storage);
}

/* The pointer holds until the next op is added. */
static Op *add_op(Program *program, OpKind kind, Pass pass, int layer)
{
    Op *op = APPEND(program->ops, program->op_count);
    *op = (Op){.kind = kind, .pass = pass, .layer = layer};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        op->buffers[slot] = NO_BUFFER;
    }
    return op;
}

/* What the compiler knows about one layer's output, or about the model's input. */
typedef struct {
    int value;
    int saved;
    int gradient;
    bool wants_gradient; /* something that trains lies at or before it */
} Flow;

static bool passes_through(const Program *program, const Layer *layer)
{
    if (layer->kind == OP_DROPOUT) {
        return program->key.purpose != PURPOSE_TRAIN || layer->rate == 0;
    }
    if (layer->kind != OP_FLATTEN) {
        return false;
    }
    bool padded = layer->input.channels % program->storage.channel_multiple != 0;
    bool reorders = layer->input.kind == SHAPE_IMAGE && layer->input.channels > 1;
    return shape_rows(layer->input) == 1 || (!padded && !reorders);
}

static void add_forward(Program *program, Flow *flows, int index)
{
    const Layer *layer = &program->model->layers[index];
    const Flow *source = &flows[layer->source];
    Flow *flow = &flows[index];
    *flow = (Flow){source->value, NO_BUFFER, NO_BUFFER, source->wants_gradient};
    flow->wants_gradient |= layer_trains(layer);
    if (passes_through(program, layer)) {
        return;
    }

    Op *op = add_op(program, layer->kind, PASS_FORWARD, index);
    if (layer->kind == OP_ADD) {
        op->buffers[SLOT_ADDEND] = flows[layer->addend].value;
        flow->wants_gradient |= flows[layer->addend].wants_gradient;
    }
    if (layer->saves) {
        flow->saved = add_tensor(program, (Shape){0}); /* the back end gives it a size */
    }
    flow->value = add_tensor(program, layer->output);
    op->buffers[SLOT_SOURCE] = source->value;
    op->buffers[SLOT_RESULT] = flow->value;
    op->buffers[SLOT_SAVED] = flow->saved;

    program->buffers[flow->value].kept =
        program->key.purpose == PURPOSE_INSPECT && layer->activation == ACTIVATION_RELU;
}

/* An output that feeds two layers gets the sum of their gradients. */
static void contribute(Program *program, Flow *flow, int gradient, int layer)
{
    if (!flow->wants_gradient) {
        return;
    }
    if (flow->gradient == NO_BUFFER) {
        flow->gradient = gradient;
        return;
    }
    int sum = add_tensor(program, program->buffers[gradient].shape);
    Op *op = add_op(program, OP_ADD, PASS_BACKWARD, layer);
    op->buffers[SLOT_SOURCE] = gradient;
    op->buffers[SLOT_ADDEND] = flow->gradient;
    op->buffers[SLOT_RESULT] = sum;
    flow->gradient = sum;
}

static void add_backward(Program *program, Flow *flows, int index)
{
    const Layer *layer = &program->model->layers[index];
    const Flow *flow = &flows[index];
    Flow *source = &flows[layer->source];
    if (flow->gradient == NO_BUFFER) {
        return;
    }
    if (layer->kind == OP_ADD) {
        contribute(program, &flows[layer->addend], flow->gradient, index);
    }
    if (layer->kind == OP_ADD || passes_through(program, layer)) {
        contribute(program, source, flow->gradient, index);
        return;
    }

    bool is_product = layer->kind == OP_LINEAR || layer->kind == OP_CONV;
    if (is_product && layer_trains(layer)) {
        Op *op = add_op(program, layer->kind, PASS_WEIGHTS, index);
        op->buffers[SLOT_SOURCE] = flow->gradient;
        op->buffers[SLOT_INPUT] = source->value;
    }
    if (is_product && !source->wants_gradient) {
        return;
    }

    int gradient = source->wants_gradient ? add_tensor(program, layer->input) : NO_BUFFER;
    Op *op = add_op(program, layer->kind, PASS_BACKWARD, index);
    op->buffers[SLOT_SOURCE] = flow->gradient;
    op->buffers[SLOT_RESULT] = gradient;
    op->buffers[SLOT_INPUT] = layer->keeps_input && !is_product ? source->value : NO_BUFFER;
    op->buffers[SLOT_OUTPUT] = layer->keeps_output ? flow->value : NO_BUFFER;
    op->buffers[SLOT_SAVED] = flow->saved;
    contribute(program, source, gradient, index);
}

static void add_passes(Program *program)
{
    const Model *model = program->model;
    bool trains = program->key.purpose == PURPOSE_TRAIN;
    Flow *input = memory_new((size_t)model->layer_count + 1, sizeof *input);
    Flow *flows = input - MODEL_INPUT;

    *input = (Flow){add_tensor(program, model->task.input), NO_BUFFER, NO_BUFFER, false};
    int targets = add_buffer(program, model->task.target, (Storage){sizeof(float), 1});
    Op *gather = add_op(program, OP_GATHER, PASS_FORWARD, NO_LAYER);
    gather->buffers[SLOT_RESULT] = input->value;
    gather->buffers[SLOT_TARGETS] = targets;

    for (int i = 0; i < model->layer_count; i++) {
        add_forward(program, flows, i);
        program->layer_outputs[i] = flows[i].value;
    }

    Flow *last = &flows[model->layer_count - 1];
    last->gradient = trains ? add_tensor(program, model_output(model)) : NO_BUFFER;
    program->buffers[last->value].kept |= !trains;
    Op *loss = add_op(program, OP_LOSS, PASS_FORWARD, NO_LAYER);
    loss->buffers[SLOT_SOURCE] = last->value;
    loss->buffers[SLOT_RESULT] = last->gradient;
    loss->buffers[SLOT_TARGETS] = targets;

    for (int i = model->layer_count - 1; i >= 0; i--) {
        add_backward(program, flows, i);
    }
    free(input);
}

static void find_lifetimes(Program *program)
{
    for (int i = 0; i < program->buffer_count; i++) {
        program->buffers[i].first_op = program->op_count;
    }
    for (int i = 0; i < program->op_count; i++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            Buffer *buffer = op_buffer(program, &program->ops[i], (Slot)slot);
            if (buffer) {
                buffer->first_op = (int)smaller(buffer->first_op, i);
                buffer->last_op = i;
            }
        }
    }
}

static bool check_sizes(const Program *program, Error *error)
{
    for (int i = 0; i < program->op_count; i++) {
        const Op *op = &program->ops[i];
        const Buffer *result = op_buffer(program, op, SLOT_RESULT);
        if (!result) {
            continue;
        }
        double elements = (double)program->key.batch * (double)shape_rows(result->shape) *
                          result->stride * (op->kind == OP_LSTM ? LSTM_GATES + 1 : 1);
        if (elements > (double)MAX_TENSOR_ELEMENTS) {
            const Layer *layer = op_layer(program, op);
            return error_memory(error,
                                "batch size %s needs %s of memory for %s%s alone, past the limit "
                                "of %s values in one tensor; use a smaller batch size",
                                text_count(program->key.batch).text,
                                text_bytes(elements * program->storage.element_bytes).text,
                                layer ? "layer " : "the inputs", layer ? layer->name : "",
                                text_count(MAX_TENSOR_ELEMENTS).text);
        }
    }
    return true;
}

bool program_compile(Program *program, const Model *model, ProgramKey key, Storage storage,
                     Error *error)
{
    *program = (Program){.model = model, .key = key, .storage = storage};
    program->layer_outputs = memory_new((size_t)model->layer_count, sizeof(int));

    if (key.purpose != PURPOSE_UPDATE) {
        add_passes(program);
    }
    if (key.purpose == PURPOSE_TRAIN || key.purpose == PURPOSE_UPDATE) {
        add_op(program, key.accumulates ? OP_ACCUMULATE : OP_UPDATE, PASS_FORWARD, NO_LAYER);
    }
    find_lifetimes(program);

    if (!check_sizes(program, error)) {
        program_free(program);
        return false;
    }
    return true;
}

void program_free(Program *program)
{
    free(program->ops);
    free(program->buffers);
    free(program->regions);
    free(program->layer_outputs);
    *program = (Program){0};
}
