/* The events that describe a run's present state. Each replaces the last of its kind, and
 * views.json keeps the latest. */
#ifndef EVENTS_VIEW_EVENTS_H
#define EVENTS_VIEW_EVENTS_H

#include "events/scores.h"

/* Time spent once, on benchmark mode or on the first-use check. */
typedef struct {
    double seconds;
} TunedEvent;

typedef struct {
    double seconds;
    int64_t ops;
} VerifiedEvent;

/* Bytes. */
typedef struct {
    int64_t weights;
    int64_t optimizer;
    int64_t activations;
    int64_t workspace;
    int64_t data;
} MemoryEvent;

/* Sent only for a device that has graphs. */
typedef struct {
    bool fell_back; /* the step runs without the CUDA graph that the settings ask for */
} GraphEvent;

/* A gauge that the GPU lacks is absent. */
typedef struct {
    OptionalNumber utilisation; /* 0 to 1 */
    OptionalInteger used_bytes;
    OptionalInteger total_bytes;
    OptionalInteger celsius;
    OptionalNumber watts;
    OptionalNumber watts_limit;
    OptionalInteger megahertz;
    OptionalInteger megahertz_limit;
    TextList throttled_by;
    OptionalInteger other_processes;
} GpuEvent;

/* One rank's training steps since the last report. The times are means for a step. */
typedef struct {
    const char *host;
    const char *device;
    int64_t steps;
    int64_t batch_size; /* its share of the last of them */
    double step_ms;
    double work_ms;    /* that its device was busy, and not waiting */
    double waiting_ms; /* for the other ranks and for their gradients */
    int64_t memory_bytes;
    GpuEvent *gpu; /* NULL if it has no gauges */
} RankState;

typedef struct {
    RankState *items;
    int count;
} RankStateList;

/* Sent only by a run on several ranks. */
typedef struct {
    RankStateList ranks; /* in their order */
} RanksEvent;

/* The run waits for a rewind. */
typedef struct {
    int64_t step;
    int64_t rewinds_to;
    const char *cause; /* with its remedy, if the precision is to blame; or NULL */
} DivergedEvent;

/* ---- layers ---- */

typedef struct {
    const char *name;
    const char *type;
    const char *source; /* "file:line", and perhaps ": " and that line's code; or NULL */
    const char *shape;
    int64_t params;
    double flops;
    bool frozen;     /* by its own name, or through the layers that it shares weights with */
    TextList from;   /* the layers that feed it, unless that is just the one before */
    TextList shares; /* the layers whose weights it reads */
    OptionalNumber weight_norm;
    OptionalNumber gradient_norm;
    OptionalNumber dead; /* the share of a ReLU's units that no sample turned on */
} LayerSummary;

typedef struct {
    LayerSummary *items;
    int count;
} LayerSummaryList;

typedef struct {
    OptionalInteger step; /* these two once the layers have been inspected */
    OptionalInteger samples;
    LayerSummaryList layers;
} LayersEvent;

/* ---- evaluation ---- */

/* How well one class or label is told from the rest. A share of nothing is 0. */
typedef struct {
    OptionalNumber precision;
    OptionalNumber recall;
    OptionalNumber f1;
    OptionalNumber auc;
} Detection;

typedef struct {
    const char *name;
    int64_t samples;
    int64_t right;
    IntegerList predicted_as; /* a count for each class; empty when there are many */
    OptionalNumber iou;       /* of a class by pixel that is labelled or predicted anywhere */
    Detection detection;
} ClassScore;

typedef struct {
    ClassScore *items;
    int count;
} ClassScoreList;

/* Of one yes-or-no output. */
typedef struct {
    const char *name; /* NULL in older runs */
    int64_t cases;
    int64_t right;
    int64_t positives; /* it is true */
    int64_t predicted; /* the model says so */
    int64_t found;     /* both */
    Detection detection;
} LabelScore;

typedef struct {
    LabelScore *items;
    int count;
} LabelScoreList;

/* Of one of several targets that are values. */
typedef struct {
    const char *name;
    Scores scores;
} TargetScore;

typedef struct {
    TargetScore *items;
    int count;
} TargetScoreList;

typedef struct {
    double x;
    double y;
} PlotPoint;

typedef struct {
    PlotPoint *items;
    int count;
} PlotPointList;

typedef struct {
    int64_t height;
    int64_t width;
    const char *pixels; /* red, green and blue, as six hexadecimal digits for each */
    const char *label;
    const char *predicted;
} Mistake;

typedef struct {
    Mistake *items;
    int count;
} MistakeList;

/* Predictions minus the truth, in the targets' own units. */
typedef struct {
    IntegerList histogram; /* from -reach to reach */
    double reach;
    double bias;
    double rms;
    double median; /* these three are of magnitudes */
    double p90;
    double worst;
} ErrorSpread;

/* It has one of `classes`, `labels` and `errors`; for text it needs none of them. */
typedef struct {
    int64_t step;
    int64_t samples;
    ClassScoreList classes;
    const char *counts; /* "pixels" or "positions", where classes count those; or NULL */
    Scores scores;
    MistakeList mistakes;      /* with classes of images */
    OptionalInteger all_right; /* with labels */
    LabelScoreList labels;
    ErrorSpread *errors;
    TargetScoreList targets;
    PlotPointList roc;   /* shares of false and true positives: the mean over classes or labels */
    PlotPointList pairs; /* true and predicted values of the first target, for some samples */
    int64_t epoch;       /* 0 in older runs */
    bool best;
} EvaluationEvent;

/* ---- sample ---- */

/* What a language model writes. Its texts are JSON strings, so that they keep their line breaks. */
typedef struct {
    int64_t step; /* whose weights began it */
    json_t *prompt;
    json_t *text;
    bool is_chat; /* the prompt was put as a user's turn */
    bool is_cut;  /* for lack of time, or not yet finished */
    int64_t tokens;
    double seconds; /* that all of this process's samples have taken */
} SampleEvent;

/* ---- profile ---- */

typedef enum {
    PHASE_DATA,
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_COMMUNICATION,
    PHASE_OPTIMIZER,
    PHASE_COUNT,
} Phase;

extern const char *const phase_names[PHASE_COUNT];

typedef struct {
    OptionalNumber ms[PHASE_COUNT]; /* a process by itself has no communication */
} PhaseTimes;

/* NULL for a pass that has none. */
typedef struct {
    const char *forward;
    const char *backward;
    const char *weights;
} NamesByPass;

typedef struct {
    const char *name;
    const char *type;   /* with those of the layers that are fused with it, each after a '+' */
    const char *source; /* as in LayerSummary */
    double ms;
    double forward_ms;
    double backward_ms;
    bool is_divided; /* the two passes were timed as one, and share that by their arithmetic */
    double flops;
    double bytes;
    int64_t workspace_bytes;
    bool tensor_cores;
    bool deterministic;
    bool is_communication; /* the row of the sums over ranks, whose bytes are the gradients' */
    NamesByPass algorithms;
    NamesByPass engines;

    /* Only in a list of the slowest. */
    OptionalInteger summed; /* how many layers it stands for */
    OptionalNumber share;   /* of the step */
} LayerProfile;

typedef struct {
    LayerProfile *items;
    int count;
} LayerProfileList;

/* With several ranks, times, operations and bytes are those of rank 0 and its share. */
typedef struct {
    double step_ms;
    double device_ms;
    int64_t batch_size;    /* the whole batch */
    OptionalInteger ranks; /* these two only with several */
    OptionalInteger rank_batch_size;
    int64_t sampled_steps;
    PhaseTimes phases;
    LayerProfileList layers;

    /* Only `nntui doctor` gives these. */
    const char *bound;
    const char *evidence;
    OptionalNumber validation_share;
    OptionalNumber ceiling_flops_per_s;
    OptionalNumber ceiling_bytes_per_s;
    LayerProfileList slowest;
    LayerProfileList slowest_lines;
} ProfileEvent;

typedef struct {
    double flops_per_s;
    double bytes_per_s;
} CeilingsEvent;

/* ---- The doctor and the sweeps ---- */

/* `advice`, and `trial` for a change that did not gain. Speed-ups are of a whole epoch. */
typedef struct {
    const char *key;
    json_t *value;
    double speedup;
    double speedup_low;
    double speedup_high;
    bool gain;
    bool changes_numbers;
    double one_off_seconds;
    OptionalInteger repaid_after_steps;
} AdviceEvent;

typedef struct {
    AdviceEvent *items;
    int count;
} AdviceList;

typedef struct {
    double seconds;
    double val_seconds;
} EpochEstimate;

typedef struct {
    AdviceList advice; /* the best first */
    TextList notes;
    TextList scaling; /* what holds several ranks back */
    EpochEstimate epoch;
    int64_t rounds;
} DoctorEvent;

typedef struct {
    int64_t batch_size;
    double samples_per_s;
    int64_t memory_bytes;
} BatchPoint;

typedef struct {
    BatchPoint *items;
    int count;
} BatchPointList;

typedef struct {
    BatchPointList points;
    const char *note; /* why it stopped early, or "" */
} BatchSweepEvent;

typedef struct {
    double lr;
    double loss;
} RatePoint;

typedef struct {
    RatePoint *items;
    int count;
} RatePointList;

typedef struct {
    RatePointList points;
    OptionalNumber suggestion;
    OptionalNumber suggestion_low; /* the others that the noise allows; absent if it allows any */
    OptionalNumber suggestion_high;
    const char *trust; /* how far to rely on it, in words; "" in older runs */
} RateSweepEvent;

#endif
