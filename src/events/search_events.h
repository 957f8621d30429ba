/* The events of a search. man/nntui.1 says what the fields mean. */
#ifndef EVENTS_SEARCH_EVENTS_H
#define EVENTS_SEARCH_EVENTS_H

#include "events/history_events.h"

/* The least validation loss in a stretch of a candidate's run. */
typedef struct {
    double progress; /* the share of the run at the stretch's end */
    double val_loss;
} CurvePoint;

typedef struct {
    CurvePoint *items;
    int count;
} LossCurve;

#define CANDIDATE_RUNNING "running"
#define CANDIDATE_FINISHED "finished"
#define CANDIDATE_DROPPED "dropped" /* it was too far behind the others */
#define CANDIDATE_STOPPED "stopped" /* as when the budget ends */
#define CANDIDATE_DIVERGED "diverged"
#define CANDIDATE_FAILED "failed"

typedef struct {
    int64_t number; /* from 1 */
    const char *state;
    json_t *settings; /* those that are searched, by name */
    double val_loss;  /* of the weights that it keeps; NaN if it has none worth ranking */
    int64_t epochs;   /* that it trained for */
    int64_t steps;
    double progress;
    double seconds;
    const char *device;
    bool best;          /* of those that have ended so far */
    EpochEvent *scores; /* the validation that gave `val_loss`; or NULL */
    const char *text;   /* why it failed; or NULL */
    LossCurve curve;
} CandidateEvent;

typedef struct {
    const char *state; /* running, finished, stopped or error; a reader may conclude crashed */
    const char *name;
    const char *model;
    const char *dataset;
    const char *run_dir;
    TextList tries;      /* each as --try takes it */
    bool from_defaults;  /* nntui chose those, and the first candidate has the model's own values */
    const char *devices; /* in words */
    double budget;
    double seconds; /* spent of it */
    OptionalInteger most_candidates;
    OptionalInteger best; /* a candidate's number */
    const char *command;  /* that trains the best again; or NULL */
} SearchEvent;

#endif
