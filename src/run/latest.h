/* The last event of each kind that a screen shows. */
#ifndef RUN_LATEST_H
#define RUN_LATEST_H

#include "events/event.h"

/* Every member can always be read. Until its kind has come, all of its fields are missing. */
typedef struct {
    bool has[EVENT_KIND_COUNT];
    StartEvent start;
    StepEvent step;
    EpochEvent epoch;
    EpochEvent validation;
    ResumeEvent resume;
    FoldsEvent folds;
    EndEvent end;
    MemoryEvent memory;
    GraphEvent graph;
    GpuEvent gpu;
    RanksEvent ranks;
    DivergedEvent diverged;
    LayersEvent layers;
    EvaluationEvent evaluation;
    SampleEvent sample;
    ProfileEvent profile;
    CeilingsEvent ceilings;
    DoctorEvent doctor;
    BatchSweepEvent batch_sweep;
    RateSweepEvent lr_sweep;
    ProgressEvent progress;
} Latest;

void latest_open(Latest *latest);
void latest_close(Latest *latest);

/* Copies the event, if its kind has a member. */
void latest_put(Latest *latest, const Event *event);
void latest_forget(Latest *latest, EventKind kind);

/* The later of the last `epoch` and the last `validation`; NULL before either. */
const EpochEvent *latest_scores(const Latest *latest);

/* Whether the run is a language model's. */
bool latest_is_text(const Latest *latest);

/* Those of the last `resume`, or else of `start`. */
const Circumstances *latest_circumstances(const Latest *latest);

#endif
