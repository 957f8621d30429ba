/* How each rank fares, as `ranks` events. A process by itself sends none. */
#ifndef TRAIN_RANK_REPORTER_H
#define TRAIN_RANK_REPORTER_H

#include "train/stepper.h"

/* The event for the steps since the last call of either. */
Event *rank_reports_take(Engine *engine, Error *error);
bool rank_reports_discard(Engine *engine, Error *error);

/* It needs only its stepper, and is otherwise zeroed. */
typedef struct {
    Stepper *stepper;
    double due_at; /* 0 before the first step */
    bool has_reported;
} RankReporter;

/* Sends an event about once a second. */
bool rank_reporter_note_step(RankReporter *reporter, Error *error);

/* Sends one for a run that was too short to have had any. */
bool rank_reporter_finish(RankReporter *reporter, Error *error);

#endif
