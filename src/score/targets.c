#include "score/targets.h"

enum {
    MAX_SEPARATE_VALUES = 128
};

static TargetKind kind_of(const Model *model)
{
    if (model->task.is_text) {
        return TARGETS_TOKENS;
    }
    if (model->task.classes > 0) {
        return TARGETS_CLASSES;
    }
    return model->objective.classifies ? TARGETS_LABELS : TARGETS_VALUES;
}

Targets targets_of(const Model *model, const Dataset *dataset)
{
    Targets targets = {dataset, kind_of(model), shape_size(model->task.target),
                       .columns = model_output(model).channels};
    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &dataset->parts[part];
        targets.stored[part] = samples_column(samples, task_input_count(&samples->task));
    }
    if (targets.kind == TARGETS_CLASSES) {
        targets.columns = (int)larger(targets.columns, 2);
    } else if (targets.kind == TARGETS_VALUES && targets.size > MAX_SEPARATE_VALUES &&
               dataset->standardised_targets == 0) {
        targets.columns = 1;
        targets.are_pooled = true;
    }
    return targets;
}

const float *targets_read(const Targets *targets, Subset subset, uint32_t position, float *room)
{
    const SampleColumn *column = &targets->stored[subset.part];
    const void *sample = column_sample(column, subset_sample(subset, position));
    if (!column->stored.bytes && !column->stored.planar && !column->stored.scaled) {
        return sample;
    }
    float *value = room;
    for (int row = 0; row < shape_rows(column->shape); row++) {
        for (int channel = 0; channel < column->shape.channels; channel++) {
            *value++ = column_value(column, sample, (Placement){0}, row, channel);
        }
    }
    return room;
}

bool targets_are_binary(const Targets *targets)
{
    bool has_two = targets->kind == TARGETS_CLASSES && targets->dataset->task.classes == 2;
    return targets->size == 1 && (has_two || targets->kind == TARGETS_LABELS);
}
