/* The events that commands print as their results, with --json. */
#ifndef EVENTS_RESULT_EVENTS_H
#define EVENTS_RESULT_EVENTS_H

#include "events/history_events.h"
#include "events/view_events.h"

typedef struct {
    const char *dataset;
    const char *part;
    int64_t samples;
    OptionalInteger step; /* of the checkpoint */
    double loss;
    Scores scores;
    Scores *baseline; /* of always guessing the commonest class or the mean; or NULL */
    bool is_test_set; /* these two as in a ScoreBasis */
    bool is_standardised;
    const char *weights; /* the file that was scored, if not a run's checkpoint; or NULL */
    const char *counts;  /* as in an evaluation event */
    ClassScoreList classes;
    LabelScoreList labels;
    TargetScoreList targets;
    OptionalInteger all_right;
    bool by_label;
} EvalEvent;

typedef struct {
    int64_t id;
    json_t *text; /* a string, so that it keeps its line breaks */
} TokenEvent;

typedef struct {
    const char *model;
    const char *dataset;
    const char *device;
    int64_t ranks; /* 0 in older files */
    const char *mode;
    const char *precision;
    int64_t batch_size;
    double step_ms; /* the median */
    double step_ms_p10;
    double step_ms_p90;
    double samples_per_s;
    OptionalNumber tokens_per_s; /* for text */
    double flops_per_s;          /* of all ranks together, as the ceiling is */
    int64_t memory_bytes;        /* of one */
    int64_t data_bytes;
    double one_off_seconds;
    int64_t steps;

    /* With several ranks: rank 0 by itself on its share of the batch, and `samples_per_s` over
     * what `ranks` such processes would do. */
    OptionalInteger alone_batch_size;
    OptionalNumber alone_step_ms;
    OptionalNumber scaling_efficiency;

    /* What `compare` needs to explain a change; any may be absent. */
    OptionalNumber ceiling_flops_per_s;
    json_t *settings;
    json_t *environment;
    ProfileEvent *profile;
    OptionalNumber step_ms_noise; /* as statistics_noise() gives it */
    const EpochEvent *kept_epoch; /* these two for a run */
    ScoreBasis basis;
} BenchEvent;

typedef struct {
    const char *name; /* "case" in JSON */
    const char *device;
    const char *mode;
    const char *precision;
    bool passed;
    double error;
    double tolerance;
    const char *subject;
} SelftestEvent;

typedef struct {
    const char *name;
    const char *state;
    const char *model;
    const char *dataset;
    int64_t steps;
    const char *host;
    int64_t ranks; /* when it last ran */
    const char *run_dir;
    OptionalInteger pid;
    const EpochEvent *last_epoch;
    const EpochEvent *kept_epoch; /* the best if the run keeps that, or else the last */
    OptionalInteger saved_step;   /* of its last checkpoint, if it has one */
    const char *text;             /* why it is unreadable; or NULL */
    ScoreBasis basis;
} RunEvent;

/* ---- compare ---- */

typedef struct {
    const char *what;
    json_t *a;
    json_t *b;
} Difference;

typedef struct {
    Difference *items;
    int count;
} DifferenceList;

typedef struct {
    const char *name;
    double a_ms;
    double b_ms;
} TimeChange;

/* The largest first. */
typedef struct {
    TimeChange *items;
    int count;
} TimeChangeList;

typedef struct {
    DifferenceList unlike;      /* what keeps step times from comparing directly */
    DifferenceList differences; /* of settings and versions */
    DifferenceList algorithms;
    TimeChangeList phases;
    TimeChangeList layers;
    double a_step_ms;
    double b_step_ms;
    double a_samples_per_s;
    double b_samples_per_s;
    double slower_percent;             /* of the time for each sample */
    OptionalNumber slower_percent_low; /* its 95% interval, where there are enough steps */
    OptionalNumber slower_percent_high;
    const EpochEvent *a_epoch; /* of the weights that a run keeps; or NULL */
    const EpochEvent *b_epoch;
    const ScoreBasis *a_basis; /* with those */
    const ScoreBasis *b_basis;
    OptionalFlag same_validation; /* absent if that is not known */
} CompareEvent;

/* ---- list and show, which each have a `model` and a `dataset` event of their own ---- */

typedef struct {
    const char *name;
    const char *description;
    const char *dataset;
} ListedModelEvent;

typedef struct {
    const char *name;
    const char *description;
    bool available;
    bool synthetic;
    const char *shape;   /* if it is available */
    const char *why_not; /* if not */
} ListedDatasetEvent;

/* Bytes. */
typedef struct {
    int64_t weights;
    int64_t optimizer;
    int64_t activations;
    int64_t data;
    int64_t program;
} MemoryParts;

typedef struct {
    const char *model;
    const char *dataset;
    const char *device;
    const char *loss;
    int64_t params;
    double flops;
    int64_t batch_size;
    int64_t memory_bytes;
    MemoryParts memory;
    LayerSummaryList layers;
} ShownModelEvent;

typedef struct {
    const char *name;
    int64_t samples;
} ClassSize;

typedef struct {
    ClassSize *items;
    int count;
} ClassSizeList;

typedef struct {
    const char *name;
    bool synthetic;
    const char *shape;
    const char *target_shape;
    int64_t train_samples;
    int64_t val_samples;
    int64_t bytes;
    json_t *notes; /* the dataset's report */
    ClassSizeList classes;
} ShownDatasetEvent;

#endif
