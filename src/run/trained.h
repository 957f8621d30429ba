/* A run's model with its trained weights, ready for new data under the run's own preprocessing. */
#ifndef RUN_TRAINED_H
#define RUN_TRAINED_H

#include "run/checkpoint.h"
#include "run/registry.h"

typedef struct {
    const char *run;
    const char *dataset;    /* NULL for the run's own */
    const char *checkpoint; /* "last", "best", or NULL to choose */
    const char *weights;    /* a file to use in place of any checkpoint; or NULL */
    const char *keep;       /* columns that a prediction carries through; or NULL */
    Settings flags;
    bool for_prediction;
    Progress progress;
} TrainedRequest;

typedef struct {
    RunInfo run;
    CheckpointInfo checkpoint;
    Job job;
    Engine engine;

    /* In place of the engine, when it is opened on the host. */
    Weights weights;
    Block memory;
} Trained;

/* `trained` must start zeroed, and be closed whether or not this succeeds. With `weights`, `run`
 * may also be a model. */
bool trained_open(Trained *trained, const TrainedRequest *request, Error *error);

/* The same with no device, and without the run's data: the dataset is only recalled. The second
 * adds that dataset's scaling. */
bool trained_open_on_host(Trained *trained, const TrainedRequest *request, Error *error);
bool trained_recall_scaling(Trained *trained, const Progress *progress, Error *error);

/* A language model on a device, with its tokenizer and no samples. `run` may also be a model, which
 * has the request's `weights` or else its own. */
bool trained_open_for_text(Trained *trained, const TrainedRequest *request, Error *error);

void trained_close(Trained *trained);

#endif
