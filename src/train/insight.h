/* Closer looks at a model in training. None of them changes the run. */
#ifndef TRAIN_INSIGHT_H
#define TRAIN_INSIGHT_H

#include "engine/engine.h"
#include "events/event.h"

enum {
    MAX_SCORED_CLASSES = 1000,
};

/* Each layer's name, type, output shape and parameters. The list owns its texts, and is freed
 * with the event that it is put into. */
LayerSummaryList insight_outline(const Model *model);

/* As in "from a, b; shares the weights of c"; "" for a layer that only follows the one before.
 * Beside block.add, the layer block.conv is written ".conv". */
Phrase insight_connections(const LayerSummary *layer);
Label insight_place(const char *source);           /* "file:line" alone; "" for NULL */
bool insight_is_frozen(const LayerSummary *layer); /* and has weights, its own or shared */

/* A `layers` event: the outline with weight and gradient norms, and for each ReLU the share of its
 * units that no sample of one batch turns on. */
Event *insight_layers(Engine *engine, Error *error);

/* An `evaluation` event of the subset that was evaluated last: accuracy by class, confusions, and a
 * few mistaken images or the IoU of pixels; or the spread of the errors; or what insight_labels()
 * gives. */
Event *insight_evaluation(Engine *engine, Subset subset, Error *error);

/* The `evaluation` event of a model with a yes or a no for each output: counts for each label, and
 * of the samples with every label right. It evaluates the subset itself. */
Event *insight_labels(Engine *engine, Subset subset, Error *error);

#endif
