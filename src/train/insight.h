/* Closer looks at a model in training. None of them changes the run. */
#ifndef TRAIN_INSIGHT_H
#define TRAIN_INSIGHT_H

#include "engine/engine.h"
#include "events/event.h"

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

/* An `evaluation` event of the last validation: its scores in detail, and a few mistaken images. */
Event *insight_evaluation(Engine *engine, Error *error);

#endif
