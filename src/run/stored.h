/* What a run's folder holds beside its log and checkpoints, as docs/run-folder.md describes. */
#ifndef RUN_STORED_H
#define RUN_STORED_H

#include "events/event.h"

typedef struct {
    int64_t crc32;
    int64_t train_samples;
    int64_t val_samples;
} DataFingerprint;

/* run.json */
typedef struct {
    int64_t format;
    const char *name;
    double created; /* seconds since 1970 */
    const char *host;
    const char *model;
    const char *published; /* the source of a Hugging Face model; or NULL */
    const char *dataset;
    bool loss_is_firm;
    const char *weights; /* these two may be "" */
    const char *save_weights;
    json_t *settings;

    /* Absent until the run has started. */
    DataFingerprint *fingerprint;
    OptionalInteger weights_crc32;
    const char *device;
    json_t *environment;
    json_t *preparation;
    json_t *task;
    ScoreBasis basis;

    const char *replays; /* the folder of the run that this one repeats; or NULL */
} RunDescription;

/* status.json */
typedef struct {
    const char *state; /* running, paused, or the reason it ended */
    OptionalInteger pid;
    OptionalInteger heartbeat; /* seconds since 1970 */
    const char *host;
    int64_t ranks; /* 0 in older runs */
    int64_t step;
    double progress;
    int64_t edits; /* that stand */
    const EpochEvent *last_epoch;
    const EpochEvent *best_epoch; /* that of the best checkpoint */
    bool keeps_best;              /* the run has a patience, or `keep_best` */
} StoredStatus;

bool fingerprints_match(const DataFingerprint *a, const DataFingerprint *b);

extern const Schema fingerprint_schema;
extern const Schema description_schema;
extern const Schema status_schema;

/* Whether `predict` uses the best weights, as it does under early stopping; and the epoch of the
 * weights that it uses, which may be NULL. */
bool status_keeps_best(const StoredStatus *status);
const EpochEvent *status_kept_epoch(const StoredStatus *status);

/* views.json. Any of `views` may be NULL, and a file that cannot be read holds none. */
bool views_save(Event *const views[EVENT_KIND_COUNT], const char *path, Error *error);
void views_read(const char *path, EventTaker *take, void *reader);

#endif
