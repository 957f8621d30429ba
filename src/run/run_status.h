/* What the hub knows of its run from the events so far, and the two files that tell others:
 * status.json and views.json. Failures to write them are left for the log to report. */
#ifndef RUN_RUN_STATUS_H
#define RUN_RUN_STATUS_H

#include "run/folder.h"
#include "run/stored.h"
#include "train/events.h"

typedef struct {
    const RunFolder *folder;        /* whose path may be "" */
    Event *views[EVENT_KIND_COUNT]; /* the latest of each kind that only screens get */
    EpochEvent *last_epoch;         /* a validation within an epoch stands as a partial one */
    EpochEvent *best_epoch;         /* that of the best checkpoint */
    StepTally last_steps;
    int64_t edits; /* that stand */
    int64_t ranks;
    Settings settings;
    bool paused;
    double next_heartbeat_at;
} RunStatus;

/* The epochs are from before a resume, or NULL. It copies what it keeps, here and below. */
void run_status_init(RunStatus *status, const RunFolder *folder, const EpochEvent *last_epoch,
                     const EpochEvent *best_epoch);
void run_status_free(RunStatus *status);

/* For a run that resumes from `step`: takes over its stored profile, and its evaluation and
 * sample unless they are of a later step. */
void run_status_recall_views(RunStatus *status, int64_t step);

void run_status_add_steps(RunStatus *status, const StepTally *steps);
void run_status_add_history(RunStatus *status, const Event *event);
void run_status_add_view(RunStatus *status, const Event *event);

/* That of the weights which `predict` would use; or NULL. */
const EpochEvent *run_status_kept_epoch(const RunStatus *status);

/* Writes status.json if a heartbeat is due, and returns whether it was. */
bool run_status_beat(RunStatus *status, double now);

void run_status_write(const RunStatus *status, const char *state);
void run_status_write_views(const RunStatus *status);

#endif
