/* The events that make up a run's history. They go to the log, to --json and to screens.
 *
 * man/nntui.1 says what the fields mean. Steps and epochs count from 1. */
#ifndef EVENTS_HISTORY_EVENTS_H
#define EVENTS_HISTORY_EVENTS_H

#include "events/scores.h"

/* Where and how a process trains. */
typedef struct {
    const char *device;
    const char *device_name;
    const char *bus_id;     /* NULL on the CPU */
    const char *why_no_gpu; /* NULL on a GPU */
    int64_t ranks;          /* 1 for a process by itself; 0 in older logs */
    const char *mode;
    const char *precision;
    json_t *settings;    /* from settings_to_json() */
    json_t *environment; /* from environment_describe() */
} Circumstances;

typedef struct {
    int64_t format;
    const char *name;
    const char *model;
    const char *dataset;
    bool synthetic;
    int64_t params;
    int64_t train_samples;
    int64_t val_samples;
    OptionalInteger context; /* the tokens in a sample, for text */
    ScoreBasis basis;
    const char *run_dir;
    Circumstances circumstances;
} StartEvent;

/* One step, or the means of several in a row. */
typedef struct {
    int64_t step; /* the last */
    int64_t epoch;
    double loss;
    double lr;
    int64_t batch_size;
    double step_ms;
    double device_ms;
    double samples_per_s;
    OptionalNumber tokens_per_s; /* for text */
    OptionalInteger memory_bytes;
    double progress;
    OptionalNumber loss_scale; /* these two only in fp16 */
    OptionalInteger skipped_updates;
    OptionalInteger count; /* these three only for several */
    OptionalNumber loss_min;
    OptionalNumber loss_max;
} StepEvent;

/* `epoch`; and `validation`, which is of an epoch so far, and so is always partial. */
typedef struct {
    int64_t epoch;
    OptionalInteger step; /* the oldest logs lack it */
    double loss;
    double seconds;
    bool partial;
    OptionalNumber val_loss;
    OptionalNumber val_accuracy;
    OptionalNumber val_mae;
    OptionalNumber val_miou;       /* with classes by pixel */
    OptionalNumber val_perplexity; /* for text */
    OptionalNumber val_r2;
    OptionalNumber val_rmse;
    OptionalNumber val_auc;
    OptionalNumber val_f1;
    bool binary;
    bool by_label;
    OptionalNumber val_seconds;
    bool best;
} EpochEvent;

/* Its `val_` scores. It may be NULL, and then has none. */
Scores epoch_scores(const EpochEvent *epoch);
void epoch_set_scores(EpochEvent *epoch, const Scores *scores);

/* As scores_headline() picks it. */
NamedScore epoch_headline(const EpochEvent *epoch);

typedef struct {
    int64_t step; /* the first that it applies to */
    const char *key;
    json_t *value; /* from settings_value() */
    json_t *previous;
    OptionalInteger rewinds_to;
} EditEvent;

typedef struct {
    int64_t step;
    const char *path;
} CheckpointEvent;

/* The state from which a new branch goes on. */
typedef struct {
    int64_t step;
    int64_t branch;
    int64_t edits;
} BranchPoint;

typedef struct {
    BranchPoint from;
    const char *path;
    Circumstances circumstances;
} ResumeEvent;

typedef struct {
    BranchPoint from;
    json_t *settings;
    OptionalInteger epoch; /* these two as that step's own event had them; older logs lack them */
    OptionalNumber progress;
} RewindEvent;

typedef struct {
    const char *level; /* info, warning, error, or output: what a library printed */
    const char *text;
    bool fallback;
} NoticeEvent;

typedef struct {
    const char *reason; /* finished, stopped, diverged or error; a reader may conclude crashed */
    int64_t steps;
    const char *text;       /* after an error, or a divergence whose cause is known */
    OptionalFlag bad_input; /* after an error */
    const char *unsaved;    /* why the last save failed; or NULL */
} EndEvent;

#endif
