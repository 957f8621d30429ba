/* Everything that starts a run, new or continued: its job, its folder and its trainer's plan. */
#ifndef RUN_LAUNCH_H
#define RUN_LAUNCH_H

#include "run/checkpoint.h"
#include "run/registry.h"
#include "train/trainer.h"

/* Any of the texts may be NULL. */
typedef struct {
    const char *model;
    const char *dataset;
    const char *earlier_run; /* to resume or replay */
    Settings flags;
    const char *weights;
    const char *save_weights;
    const char *name;
    const char *run_dir;
    bool insist_on_gpu;
} LaunchRequest;

typedef struct {
    Job job;
    RunFolder folder;
    RunDescription *description; /* run.json; the training thread's own until the run has started */
    EventList notices;           /* to give once it has */
    TrainerPlan plan;
    bool insist_on_gpu;
    bool resumes;
    bool adapts_precision; /* it was told where to resume, and not in what precision */
    bool has_fold_work;    /* its folder is worth keeping, even if the run never starts */
    bool checks_data;      /* against the fingerprint in the description */
    CheckpointInfo checkpoint;
    FrozenCopy frozen;
    EventList script;       /* for a replay, or on resuming the edits that its flags amount to */
    EpochEvent *last_epoch; /* these two from before a resume; or NULL */
    EpochEvent *best_epoch;
    Path weights;        /* a path, or a repository's name */
    bool is_first_start; /* so settings may yet be chosen for it, other than these: */
    Settings stated;     /* what its user gave, in flags or in a model's own file */
    Path save_weights;
    Path stored_run; /* that it resumes or replays; else "" */
} Launch;

/* These are quick: the data is loaded later, by the plan's set_up. launch_free() is due even when
 * they fail. */
bool launch_new(Launch *launch, const LaunchRequest *request, Error *error);
bool launch_resume(Launch *launch, const LaunchRequest *request, Error *error);
bool launch_replay(Launch *launch, const LaunchRequest *request, Error *error);

/* Resumes the run of the request's name or folder, if there is one; else starts it. Only the flags
 * that differ from those it began with count as new, so live edits stand. */
bool launch_continue(Launch *launch, const LaunchRequest *request, Error *error);

void launch_free(Launch *launch);

/* Whether a resumed or replayed run may be given this setting anew, although it is not live. */
bool launch_may_change(const Setting *setting);

/* Opens the job that a stored run began with. */
bool launch_open_stored_job(Job *job, const RunInfo *run, Error *error);

/* The plan's set_up. */
bool launch_set_up(void *context, Engine *engine, Progress progress, EventList *opening,
                   Error *error);

/* `preparation` is a stored run's, or NULL. */
bool launch_load_data(Job *job, const json_t *preparation, Progress progress, Error *error);

/* ---- What new and continued runs share. ---- */

bool launch_begin(Launch *launch, const LaunchRequest *request, Error *error);
bool launch_claim_folder(Launch *launch, const LaunchRequest *request, Error *error);

/* Writes what a run begins from: its description and its model. */
bool launch_store(const Job *job, const RunDescription *description, const char *folder,
                  Error *error);

/* A warning to give once the run has started. The listener is the Launch. */
void launch_notice(void *listener, const char *text);

#endif
