/* A run's one copy in host memory of its frozen parameters, which snapshots leave out. Where
 * the device works in host memory, it is the device's own.
 *
 * The training thread fills it while the run is set up. From then on it is the saver's. */
#ifndef RUN_FROZEN_COPY_H
#define RUN_FROZEN_COPY_H

#include "engine/snapshot.h"

typedef struct {
    float *values;    /* NULL if nothing is frozen */
    Block memory;     /* that holds them, unless the job does */
    bool is_apart;    /* stored in a file of their own, and not in each checkpoint */
    int64_t checksum; /* of that file; NO_CHECKSUM until there is one */
} FrozenCopy;

/* From the device, and back. No step may be in flight. */
bool frozen_copy_take(FrozenCopy *frozen, Engine *engine, Error *error);
bool frozen_copy_restore(const FrozenCopy *frozen, Engine *engine, Error *error);

/* The whole model's. */
Weights frozen_copy_weights(const FrozenCopy *frozen, const Model *model, const Snapshot *snapshot);

/* Sees that the file is on the disk and intact, and writes it if not. */
bool frozen_copy_store(FrozenCopy *frozen, const Model *model, const char *run_folder,
                       Error *error);

#endif
