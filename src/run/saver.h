/* The thread that writes checkpoints, so that neither training nor the hub waits for the disk. */
#ifndef RUN_SAVER_H
#define RUN_SAVER_H

#include "train/events.h"

typedef struct Saver Saver;

/* `run_folder` and `weights_path` may each be "". The model need only exist by the first save. */
Saver *saver_start(const char *run_folder, const char *weights_path, const Model *model,
                   Error *error);

/* Takes ownership. When the disk falls far behind, older waiting snapshots give way. */
void saver_submit(Saver *saver, Snapshot *snapshot, SaveKind kind);

/* The `checkpoint` and `notice` records since the last call, as an array; NULL if there are none.
 */
json_t *saver_take_records(Saver *saver);

typedef struct {
    bool diverged;       /* the final state was not finite, and was not saved */
    bool weights_failed; /* --save-weights was not written */
    json_t *records;
} SaverResult;

/* Writes what is still waiting, and frees the saver. */
SaverResult saver_finish(Saver *saver);

#endif
