/* A copy in host memory of everything that a step can change, and so not of frozen parameters. */
#ifndef ENGINE_SNAPSHOT_H
#define ENGINE_SNAPSHOT_H

#include "engine/engine.h"

typedef struct {
    Position position;
    int branch; /* of the run's history, once it is to be saved */
    Settings settings;
    Block block;
    /* Into the block. NULL for the gradients, for accumulated ones when none are pending, and
     * for an average that the run does not have. Of the parameters it has the first
     * `trainable_floats`. */
    float *state[STATE_KIND_COUNT];
} Snapshot;

/* With zeroed state. */
Snapshot *snapshot_new(const Model *model, const Position *position, const Settings *settings,
                       Error *error);
void snapshot_free(Snapshot *snapshot);

/* No step may be in flight for either. Restoring leaves `paused` as it is. */
Snapshot *snapshot_take(Engine *engine, Error *error);
bool snapshot_restore(Engine *engine, const Snapshot *snapshot, Error *error);

bool floats_are_finite(const float *values, int64_t count);

/* With loss scaling, accumulated gradients do not count: their overflow only costs one update. */
bool snapshot_is_finite(const Snapshot *snapshot);

#endif
