/* Trials: real training steps under other settings, for the sake of their times.
 *
 * They do train, so a live run must be put aside first and taken back afterwards. */
#ifndef DIAGNOSE_TRIAL_H
#define DIAGNOSE_TRIAL_H

#include "engine/snapshot.h"
#include "events/event.h"

typedef struct {
    Settings settings;
    double *seconds; /* of each step timed, warm-up aside */
    int count;
    double one_off_seconds; /* timing algorithms, and the first-use check */
    double warm_up_seconds;
    double flops;        /* in one step, over all ranks */
    size_t memory_bytes; /* that a run with these settings would hold, on rank 0 */
    int batch;
    int share;      /* rank 0's */
    int unaveraged; /* the last of `seconds`, which lack the rest of their group */
} Trial;

/* Adds about `seconds` of steps, at least one, and gives their median. The engine keeps the trial's
 * settings. `share` is for the progress bar. */
bool trial_run(Engine *engine, Trial *trial, double seconds, double share, double *median,
               Error *error);
void trial_free(Trial *trial);

/* After trial_run(): fails with ERROR_MEMORY if its batch size only just fits. A run holds more
 * than a trial does, and what is free wavers, so such a size is no good to recommend. */
bool trial_check_room(const Engine *engine, Error *error);

/* One step on a full batch, waited for. */
bool trial_step(Engine *engine, const Program **profiled, Outcome *outcome, Error *error);

/* The `profile` event for the engine's settings, from about `seconds` of steps. `trace` may be
 * NULL. */
Event *trial_profile(Engine *engine, double seconds, json_t *trace, Error *error);

/* The `ceilings` event. */
Event *trial_ceilings(Engine *engine, Error *error);

/* Runs `work` and then puts the engine's state, position and settings back as they were. */
Event *trial_aside(Engine *engine, Event *(*work)(Engine *engine, double budget, Error *error),
                   double budget, Error *error);

#endif
