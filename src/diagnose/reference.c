#include "diagnose/reference.h"

#include "base/memory.h"

#include <string.h>

static double *new_values(int64_t count)
{
    return memory_new((size_t)count + 1, sizeof(double));
}

void reference_open(Reference *reference, const Model *model, const float *class_weights)
{
    *reference = (Reference){.model = model, .class_weights = class_weights};
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        int64_t floats = model_state_floats(model, (StateKind)kind);
        reference->state[kind] = new_values(larger(floats, model->parameter_floats));
    }
    reference->values = memory_new((size_t)model->layer_count + 1, sizeof(Variable));
    reference->tapes = memory_new((size_t)model->layer_count, sizeof(double *));
}

void reference_close(Reference *reference)
{
    if (!reference->model) {
        return;
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        free(reference->state[kind]);
    }
    for (int i = 0; i <= reference->model->layer_count; i++) {
        free(reference->values[i].values);
    }
    for (int i = 0; i < reference->model->layer_count; i++) {
        free(reference->tapes[i]);
    }
    free(reference->values);
    free(reference->tapes);
    free(reference->targets);
    *reference = (Reference){0};
}

static Variable *output_of(const Reference *reference, int layer)
{
    return &reference->values[layer - MODEL_INPUT];
}

static void renew(Variable *variable, int64_t count)
{
    free(variable->values);
    variable->values = new_values(2 * count);
    variable->gradient = variable->values + count;
}

static void gather(Reference *reference)
{
    const ReferenceBatch *batch = &reference->batch;
    Shape shape = batch->samples->task.input;
    int64_t target_size = shape_size(batch->samples->task.target);
    renew(output_of(reference, MODEL_INPUT), batch->count * shape_size(shape));
    free(reference->targets);
    reference->targets = new_values(batch->count * target_size);

    double *input = output_of(reference, MODEL_INPUT)->values;
    double *target = reference->targets;
    for (int i = 0; i < batch->count; i++) {
        int64_t sample = batch_sample(&batch->inputs.order, (uint32_t)i);
        Placement placement = augmentation_place(batch->inputs.augmentation, (uint32_t)i);
        for (int at = 0; at < shape_size(shape); at++) {
            *input++ = samples_value(batch->samples, sample, placement, at / shape.channels,
                                     at % shape.channels);
        }
        for (int at = 0; at < target_size; at++) {
            *target++ = batch->samples->targets[sample * target_size + at];
        }
    }
}

static Operands operands_of(const Reference *reference, int index)
{
    const Layer *layer = &reference->model->layers[index];
    Operands operands = {.batch = reference->batch.count,
                         .input_shape = layer->input,
                         .output_shape = layer->output,
                         .window = layer->window,
                         .input = *output_of(reference, layer->source),
                         .output = *output_of(reference, index)};
    for (int i = 0; i < layer->tensor_count; i++) {
        const Tensor *tensor = &reference->model->tensors[layer->first_tensor + i];
        operands.tensors[i].values = reference->state[tensor->state] + tensor->offset;
        if (tensor->state == STATE_PARAMETERS) {
            operands.tensors[i].gradient = reference->state[STATE_GRADIENTS] + tensor->offset;
        }
    }
    return operands;
}

static Normalisation normalisation_of(const Reference *reference, const Layer *layer)
{
    bool several = reference->batch.count * shape_rows(layer->input) > 1;
    return (Normalisation){reference->batch.training && several, layer->momentum, layer->epsilon};
}

static DropoutMask mask_of(const Reference *reference, int index)
{
    float rate = reference->batch.training ? reference->model->layers[index].rate : 0;
    return dropout_mask(&reference->batch.inputs, index, rate);
}

typedef void PlainPass(const Operands *operands);

/* The passes that need nothing but their operands. */
static const struct {
    PlainPass *forward;
    PlainPass *backward;
} plain_passes[OP_KIND_COUNT] = {
    [OP_LINEAR] = {reference_linear, reference_linear_backward},
    [OP_CONV] = {reference_convolution, reference_convolution_backward},
    [OP_MAXPOOL] = {NULL, reference_maxpool_backward},
    [OP_AVGPOOL] = {reference_avgpool, reference_avgpool_backward},
    [OP_FLATTEN] = {reference_flatten, reference_flatten_backward},
    [OP_LAST_STEP] = {reference_last_step, reference_last_step_backward},
};

static void layer_forward(Reference *reference, int index)
{
    const Layer *layer = &reference->model->layers[index];
    renew(output_of(reference, index), reference->batch.count * shape_size(layer->output));
    Operands operands = operands_of(reference, index);
    double margin = INFINITY;

    switch (layer->kind) {
    case OP_MAXPOOL:
        margin = reference_maxpool(&operands);
        break;
    case OP_ACTIVATION:
        margin = reference_activation(&operands, layer->activation);
        break;
    case OP_DROPOUT:
        reference_dropout(&operands, mask_of(reference, index));
        break;
    case OP_BATCHNORM:
        reference_batchnorm(&operands, normalisation_of(reference, layer));
        break;
    case OP_LSTM:
        free(reference->tapes[index]);
        reference->tapes[index] = new_values(reference_lstm_tape(&operands));
        reference_lstm(&operands, reference->tapes[index]);
        break;
    case OP_ADD:
        reference_add(&operands, *output_of(reference, layer->addend));
        break;
    default:
        plain_passes[layer->kind].forward(&operands);
    }
    reference->margin = fmin(reference->margin, margin);
}

static void layer_backward(const Reference *reference, int index)
{
    const Layer *layer = &reference->model->layers[index];
    Operands operands = operands_of(reference, index);

    switch (layer->kind) {
    case OP_ACTIVATION:
        reference_activation_backward(&operands, layer->activation);
        break;
    case OP_DROPOUT:
        reference_dropout_backward(&operands, mask_of(reference, index));
        break;
    case OP_BATCHNORM:
        reference_batchnorm_backward(&operands, normalisation_of(reference, layer));
        break;
    case OP_LSTM:
        reference_lstm_backward(&operands, reference->tapes[index]);
        break;
    case OP_ADD:
        reference_add_backward(&operands, *output_of(reference, layer->addend));
        break;
    default:
        plain_passes[layer->kind].backward(&operands);
    }
}

const double *reference_outputs(const Reference *reference)
{
    return output_of(reference, reference->model->layer_count - 1)->values;
}

Supervision reference_supervision(const Reference *reference)
{
    Shape output = model_output(reference->model);
    return (Supervision){reference->model->objective, reference->batch.count * shape_rows(output),
                         output.channels, reference->targets, reference->class_weights};
}

double reference_forward(Reference *reference, const ReferenceBatch *batch)
{
    reference->batch = *batch;
    reference->margin = INFINITY;
    gather(reference);
    for (int i = 0; i < reference->model->layer_count; i++) {
        layer_forward(reference, i);
    }
    Supervision supervision = reference_supervision(reference);
    return reference_loss(&supervision, *output_of(reference, reference->model->layer_count - 1));
}

void reference_backward(Reference *reference)
{
    memset(reference->state[STATE_GRADIENTS], 0,
           (size_t)reference->model->parameter_floats * sizeof(double));
    for (int i = reference->model->layer_count - 1; i >= 0; i--) {
        layer_backward(reference, i);
    }
}

void reference_descend(Reference *reference, const Descent *descent, StateKind gradient)
{
    Variable parameters = {reference->state[STATE_PARAMETERS], reference->state[gradient]};
    reference_update(descent, parameters, reference->state[STATE_OPTIMIZER],
                     reference->model->trainable_floats);
}
