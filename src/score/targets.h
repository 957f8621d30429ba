/* A dataset's targets, as they are scored. */
#ifndef SCORE_TARGETS_H
#define SCORE_TARGETS_H

#include "data/dataset.h"
#include "graph/model.h"

typedef enum {
    TARGETS_TOKENS,
    TARGETS_CLASSES,
    TARGETS_LABELS, /* each is a yes or a no */
    TARGETS_VALUES,
} TargetKind;

typedef struct {
    const Dataset *dataset;
    TargetKind kind;
    int64_t size; /* floats in a sample */

    /* What is scored apart: the classes that the model can predict, the labels, or the values. Each
     * channel is a label or a value of its own, but many values are pooled into one. */
    int columns;
    bool are_pooled;
    SampleColumn stored[PART_COUNT];
} Targets;

Targets targets_of(const Model *model, const Dataset *dataset);

/* One sample's, as the loss takes them. `room` has `size` floats, and may be left unused. */
const float *targets_read(const Targets *targets, Subset subset, uint32_t position, float *room);

/* A target or an output as its errors are measured: in its own units, but pixels stay scaled. */
static inline double targets_units(const Targets *targets, float value, int column)
{
    const Dataset *dataset = targets->dataset;
    return dataset->standardised_targets > 0 ? dataset_own_units(dataset, value, column) : value;
}

static inline bool label_is_yes(float target)
{
    return target > 0.5f;
}

/* Whether each sample has one answer of two. */
bool targets_are_binary(const Targets *targets);

#endif
