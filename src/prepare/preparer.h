/* From a key to a program that is ready to run: planned, tuned in benchmark mode, and on a GPU
 * checked on first use.
 *
 * An engine that refuses to run or gives wrong numbers is barred for its problem, and the program
 * is planned again; a graph that gives wrong numbers is done without. Each such step down is told
 * as a fallback. No step may be in flight during any of this. */
#ifndef PREPARE_PREPARER_H
#define PREPARE_PREPARER_H

#include "prepare/findings.h"
#include "prepare/verify.h"

/* What was done for the first time. */
typedef struct {
    double tuning_seconds;
    double checking_seconds;
    int ops_checked;
} OneOffCosts;

typedef struct {
    Backend *backend;
    const Model *model;
    Findings findings;
    Rulings barred;
    Verifier verifier;
    OneOffCosts costs; /* the owner may reset them */
    bool has_told_of_faults;
    bool has_told_of_graphs;
} Preparer;

typedef struct {
    const Model *model; /* one that shares the preparer's parameters; NULL for its own */
    Program program;
    Rulings winners;
    Label untuned; /* its fingerprint, while benchmark mode has yet to time it; else "" */
} PreparedProgram;

/* How the run will use a program. */
typedef struct {
    const Workload *workload;
    StepInputs inputs;
    bool graph;
    bool verify;
} Usage;

/* `environment` is as for findings_open(). Close the preparer even if this fails. */
bool preparer_open(Preparer *preparer, Backend *backend, const Model *model,
                   const json_t *environment, Error *error);
void preparer_close(Preparer *preparer);

/* Plans with what is known already, and runs nothing. `prepared` must be zeroed at first, but for
 * its model, and must not move. After either of these fails, it is only fit to be released. */
bool preparer_plan(Preparer *preparer, PreparedProgram *prepared, ProgramKey key, Error *error);
bool preparer_activate(Preparer *preparer, PreparedProgram *prepared, const Usage *usage,
                       Error *error);

void preparer_release(Preparer *preparer, PreparedProgram *prepared);

#endif
