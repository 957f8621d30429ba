/* An evaluation's outputs on their way to the host. A device that runs steps asynchronously is
 * waited for only once many batches' have gathered. It is for the engine's own files. */
#ifndef ENGINE_SPOOL_H
#define ENGINE_SPOOL_H

#include "engine/engine.h"

/* Adds those of the step that has just been submitted. */
bool spool_add(Engine *engine, const Program *program, Error *error);

/* Waits until all that were added are ready. */
bool spool_collect(Engine *engine, Error *error);

/* Gives away those that are ready, no more than `batch` samples at a time. */
void spool_hand_over(Engine *engine, const OutputSink *sink, int64_t batch);

/* Forgets them all. It keeps only a little memory, which is slow to get for each validation. */
void spool_discard(Engine *engine);

#endif
