#include "backend/cpu/stage.h"

#include <string.h>

typedef struct {
    const CpuKernels *kernels;
    const Stage *stage;
    const Tile *tile;
    int samples;
    int64_t count; /* of values in the source */
    bool forward;
    float *slots[SLOT_COUNT];
} Call;

static void run_gather(const Call *call)
{
    const Step *step = call->tile->step;
    Gather gather = {&step->cpu->workload->parts[step->program->key.part], step->inputs,
                     call->tile->samples, call->slots[SLOT_RESULT], call->slots[SLOT_TARGETS]};
    call->kernels->gather->gather(&gather);
}

static void run_product(const Call *call)
{
    const Stage *stage = call->stage;
    const Tile *tile = call->tile;
    const float *bias = step_tensor(tile->step, stage->op, STATE_PARAMETERS, TENSOR_BIAS);
    ProductTile work = {
        .samples = call->samples,
        .source = call->slots[SLOT_SOURCE],
        .input = call->slots[SLOT_INPUT],
        .result = call->slots[SLOT_RESULT],
        .packed = (const float *)(tile->workspace + stage->packed_offset),
        .scratch = tile->scratch,
        .sums = (float *)(tile->local + stage->sums_offset),
        .epilogue = {.bias = call->forward ? bias : NULL,
                     .relu = call->forward && stage->absorbs_relu,
                     .gate = call->slots[SLOT_OUTPUT]},
    };
    stage->algorithm->run(&stage->product, &work);

    if (stage->op->pass == PASS_WEIGHTS && bias) {
        int channels = stage->layer->output.channels;
        call->kernels->matrix->add_column_sums(work.source, call->count / channels, channels,
                                               (Range){0, channels}, work.sums + stage->sum_floats);
    }
}

static void run_pool(const Call *call)
{
    const Layer *layer = call->stage->layer;
    const Buffer *saved = call->stage->places[SLOT_SAVED].buffer;
    int64_t source_size = shape_size(call->forward ? layer->input : layer->output);
    int64_t result_size = shape_size(call->forward ? layer->output : layer->input);

    for (int i = 0; i < call->samples; i++) {
        Pool pool = {layer->input,
                     layer->output,
                     layer->window,
                     call->slots[SLOT_SOURCE] + i * source_size,
                     call->slots[SLOT_RESULT] + i * result_size,
                     saved ? (uint16_t *)((char *)call->slots[SLOT_SAVED] + i * saved->sample_bytes)
                           : NULL};
        (call->forward ? call->kernels->pool->forward : call->kernels->pool->backward)(&pool);
    }
}

static void run_activation(const Call *call)
{
    const ElementwiseKernels *kernels = call->kernels->elementwise;
    const Layer *layer = call->stage->layer;
    float *const *slots = call->slots;
    if (call->forward) {
        kernels->activate(layer->activation, slots[SLOT_SOURCE], slots[SLOT_RESULT], call->count);
    } else {
        const float *kept = slots[layer->keeps_input ? SLOT_INPUT : SLOT_OUTPUT];
        kernels->activation_gradient(layer->activation, slots[SLOT_SOURCE], kept,
                                     slots[SLOT_RESULT], call->count);
    }
}

static void run_dropout(const Call *call)
{
    const Stage *stage = call->stage;
    DropoutMask mask = dropout_mask(call->tile->step->inputs, stage->op->layer, stage->layer->rate);
    int64_t first = call->tile->samples.begin * shape_size(stage->layer->input);
    call->kernels->elementwise->dropout(mask, (uint32_t)first, call->slots[SLOT_SOURCE],
                                        call->slots[SLOT_RESULT], call->count);
}

static void run_add(const Call *call)
{
    call->kernels->elementwise->add(call->slots[SLOT_SOURCE], call->slots[SLOT_ADDEND],
                                    call->slots[SLOT_RESULT], call->count);
}

static void run_flatten(const Call *call)
{
    Shape image = call->stage->layer->input;
    int64_t rows = call->forward ? shape_rows(image) : image.channels;
    int64_t columns = shape_size(image) / rows;
    for (int64_t at = 0; at < call->count; at += shape_size(image)) {
        call->kernels->matrix->transpose(call->slots[SLOT_SOURCE] + at, columns, rows, columns,
                                         call->slots[SLOT_RESULT] + at, rows);
    }
}

static void run_last_step(const Call *call)
{
    Shape sequence = call->stage->layer->input;
    size_t row_bytes = (size_t)sequence.channels * sizeof(float);
    if (!call->forward) {
        memset(call->slots[SLOT_RESULT], 0, (size_t)call->samples * sequence.height * row_bytes);
    }
    for (int64_t i = 0; i < call->samples; i++) {
        int64_t in_sequence = (i + 1) * shape_size(sequence) - sequence.channels;
        int64_t alone = i * sequence.channels;
        memcpy(call->slots[SLOT_RESULT] + (call->forward ? alone : in_sequence),
               call->slots[SLOT_SOURCE] + (call->forward ? in_sequence : alone), row_bytes);
    }
}

static void run_loss(const Call *call)
{
    const Step *step = call->tile->step;
    const Model *model = step->program->model;
    Shape output = model_output(model);
    LossRows rows = {
        .objective = model->objective,
        .rows = call->samples * shape_rows(output),
        .columns = output.channels,
        .outputs = call->slots[SLOT_SOURCE],
        .targets = call->slots[SLOT_TARGETS],
        .class_weights = step->cpu->workload->class_weights,
        .gradient_scale = (float)(1 / step->loss_weight),
        .gradient = call->slots[SLOT_RESULT],
    };
    call->kernels->loss->add_losses(&rows, call->tile->loss);

    int64_t position = step->inputs->order.position + call->tile->samples.begin;
    for (int i = 0; !rows.gradient && i < call->samples && position + i < MAX_VERDICTS; i++) {
        step->cpu->verdicts[position + i] = call->kernels->loss->verdict(
            rows.objective, rows.outputs + i * shape_size(output), rows.columns,
            rows.targets[i * shape_size(model->task.target)]);
    }
}

static void (*const runners[OP_KIND_COUNT])(const Call *) = {
    [OP_GATHER] = run_gather,         [OP_LINEAR] = run_product, [OP_CONV] = run_product,
    [OP_MAXPOOL] = run_pool,          [OP_AVGPOOL] = run_pool,   [OP_DROPOUT] = run_dropout,
    [OP_ACTIVATION] = run_activation, [OP_ADD] = run_add,        [OP_FLATTEN] = run_flatten,
    [OP_LAST_STEP] = run_last_step,   [OP_LOSS] = run_loss,
};

bool stage_exists_for(OpKind kind)
{
    return runners[kind] != NULL;
}

void stage_run(const Stage *stage, const Tile *tile)
{
    Call call = {tile->step->cpu->kernels, stage, tile,
                 (int)(tile->samples.end - tile->samples.begin),
                 .forward = stage->op->pass == PASS_FORWARD};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        const Buffer *buffer = stage->places[slot].buffer;
        if (buffer && buffer->internal) {
            call.slots[slot] = (float *)(tile->local + stage->places[slot].local_offset);
        } else if (buffer) {
            size_t skipped = (size_t)tile->samples.begin * buffer->sample_bytes;
            call.slots[slot] = (float *)(tile->step->arena + buffer->offset + skipped);
        }
    }
    const Buffer *source = stage->places[SLOT_SOURCE].buffer;
    call.count = source ? call.samples * shape_size(source->shape) : 0;
    runners[stage->op->kind](&call);
}
