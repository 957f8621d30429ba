/* One candidate in training: an ordinary run in a process of its own, followed through its log. */
#ifndef SEARCH_WORKER_H
#define SEARCH_WORKER_H

#include "run/board.h"
#include "run/child.h"
#include "run/launch.h"

/* Idle when zeroed. */
typedef struct {
    ChildRun child;
    double started_at;
    const char *killed_as;    /* the state that it is to end in; NULL unless it was killed */
    CandidateEvent candidate; /* which it owns */
    EventList notices;        /* from before its first step */
} Worker;

/* Trains the candidate in `request->run_dir`, from its last checkpoint there. If there is none,
 * the folder is deleted first, whatever it holds. */
bool worker_start(Worker *worker, const CandidateEvent *candidate, const LaunchRequest *request,
                  Error *error);

/* Brings the candidate up to date, and returns whether it has had a validation since. */
bool worker_follow(Worker *worker);

/* It ends in this state, with no result. */
void worker_kill(Worker *worker, const char *state);

/* Whether the process has ended. The candidate then has its last state and scores. */
bool worker_has_ended(Worker *worker);

/* Of one that has ended. */
void worker_free(Worker *worker);

#endif
