/* The engine runs a loaded job on a device: it compiles and caches programs, works out each step's
 * inputs from the settings and the position, and keeps track of the steps in flight.
 *
 * It has no thread and makes no events. The trainer, the benchmark, the doctor and `predict` are
 * all loops around it. */
#ifndef ENGINE_ENGINE_H
#define ENGINE_ENGINE_H

#include "engine/job.h"
#include "prepare/preparer.h"
#include "score/scorer.h"

/* How far a run has come. With the state buffers and the settings, this is all that resuming needs.
 */
typedef struct {
    int64_t steps;
    int64_t epochs;          /* completed */
    int64_t cursor;          /* samples taken in the current epoch */
    int64_t updates;         /* since the optimizer started afresh */
    int64_t pending_batches; /* accumulated, and not yet applied */
    int64_t pending_samples; /* in those; for text, the tokens that count */
    int64_t edits;
    int64_t stale_validations; /* since the best one */
    int64_t stopped_early;     /* 1 once the patience has run out */
    int64_t owes_validation;   /* 1 from a step that `val_steps` names until it has been judged */
    double epoch_loss;         /* weighted sum so far */
    double epoch_weight;
    double epoch_seconds;
    double average_weight; /* the sum of the terms' weights in STATE_AVERAGE; 0 if there is none */
    double best_loss;      /* NaN before the first validation */

    /* As in a Scaler, and all 0 until the run first scales its loss. While it does, these and the
     * two others that a Scaler has are those of the last step that has finished. */
    double loss_scale;
    int64_t calm_updates;
    int64_t skipped_updates;
} Position;

static inline bool position_has_average(const Position *position)
{
    return position->average_weight > 0;
}

static inline bool position_has_scaled(const Position *position)
{
    return position->loss_scale > 0;
}

/* A finished step. */
typedef struct {
    int64_t step;
    int64_t epoch;
    int batch;
    double rate;
    double share_done;
    bool scales_loss;
    bool follows_gap; /* the device was not running steps just before it */
    StepResult result;
    double seconds; /* since the step before it finished */
} Outcome;

typedef struct {
    PreparedProgram prepared;
    int64_t last_used;
    bool active;
    int64_t generation; /* the back end's, when it was activated */
    bool with_graph;
    bool lacks_graph; /* on some rank, so that none may use theirs */
} CachedProgram;

typedef struct Crew Crew;

/* See spool.h. Both counts are of samples. */
typedef struct {
    Block outputs;
    int64_t ready;
    int64_t waiting; /* with the back end */
} Spool;

enum {
    MAX_PROGRAMS = 12
};

typedef struct {
    Job *job;
    Settings *settings; /* the job's */
    Backend *backend;
    Crew *crew; /* once the job's ranks have all loaded it; else NULL */
    Workload workload;
    Position position;
    Progress progress;
    bool prefetches; /* the dataset is mapped, and larger than memory */

    Scorer *scorer; /* of the last evaluation without a sink */
    Spool spool;

    Preparer preparer;
    CachedProgram *programs[MAX_PROGRAMS];
    int64_t uses;

    /* Steps submitted, oldest first. The first `finished_count` are done and wait to be taken. */
    Outcome queue[2 * MAX_STEPS_IN_FLIGHT];
    int queue_start;
    int queue_count;
    int finished_count;
    bool after_gap;
    bool pending_is_sound; /* no gradient that awaits its update can have overflowed */
    double gradient_scale; /* what STATE_GRADIENTS has been multiplied by; 0 means 1 */
    double last_finished_at;
    double typical_seconds;
} Engine;

enum {
    ENGINE_INSISTS = 1, /* a GPU that is present but unusable is an error, not a notice */
    ENGINE_FORGETS = 2, /* it neither reads nor stores findings in the cache folder */
    ENGINE_ADAPTS = 4,  /* a precision that the device lacks gives way to its usual one */
};

/* Opens the device that the settings ask for, and replaces each `auto` among them by its choice. */
bool engine_open(Engine *engine, Job *job, Progress progress, unsigned flags, Error *error);

/* Takes in the loaded job, with initial weights from `weights_path` or, if NULL, from the seed. */
bool engine_load(Engine *engine, const char *weights_path, Error *error);
void engine_close(Engine *engine);

/* Fails if this device cannot do what the settings ask, whatever the model. */
bool engine_check_settings(const Engine *engine, const Settings *settings, Error *error);

/* `batch` is the whole one. Ranks share it for every purpose but inspection. */
ProgramKey engine_key(const Engine *engine, Purpose purpose, int64_t batch, Part part);

/* The cached program for a key, planned but perhaps not ready to run; and the same, made ready.
 * The cache is small, so planning another program may free this one. */
Program *engine_plan(Engine *engine, ProgramKey key, Error *error);
Program *engine_activate(Engine *engine, ProgramKey key, Error *error);

/* Gives the time spent on benchmark mode and the first-use check since the last call. */
OneOffCosts engine_take_costs(Engine *engine);

/* Inputs like those of the run's own steps, which change no weight. */
StepInputs engine_typical_inputs(const Engine *engine, ProgramKey key);

/* Makes a full batch's program ready, in an arena no larger than it needs. */
Program *engine_make_ready(Engine *engine, Error *error);

/* Gives the arena back, so that the next program takes only what it needs. */
bool engine_shrink(Engine *engine, Error *error);

/* Submits the next training step. The epoch must have samples left; its last step also applies any
 * accumulated gradient. With `profiled`, it gives the program, whose ops' reports hold their times.
 */
bool engine_step(Engine *engine, const Program **profiled, Error *error);
bool engine_epoch_is_over(const Engine *engine);

void engine_next_epoch(Engine *engine);

/* Notes which steps have finished. It waits for some if too many are in flight. */
bool engine_poll(Engine *engine, Error *error);

/* Waits for every step in flight. What comes next follows a gap. */
bool engine_drain(Engine *engine, Error *error);

/* Takes the oldest finished step, if there is one. */
bool engine_take(Engine *engine, Outcome *outcome);

/* Submits one run of a program, whose outcome will be a copy of `note` with the result filled in.
 */
bool engine_submit(Engine *engine, Program *program, const StepInputs *inputs, Outcome note,
                   bool profile, Error *error);

/* The share of the run that is done. */
double engine_share_done(const Engine *engine);

/* The rate that the next step would have under these settings. */
double engine_scheduled_rate(const Engine *engine, const Settings *settings);

typedef struct {
    double loss;
    double metric;  /* as in BackendMeans */
    Scores scores;  /* none for an evaluation with a sink */
    double seconds; /* by the clock that times steps */
} Score;

/* Called with each batch's outputs, as [samples][the model's output]. */
typedef struct {
    void (*take)(void *receiver, const float *outputs, int samples);
    void *receiver;
} OutputSink;

int64_t engine_full_batch(const Engine *engine); /* never more than the training samples */
int64_t engine_evaluation_batch(const Engine *engine);

/* No outcome may be waiting. `sink` may be NULL. */
bool engine_evaluate(Engine *engine, Subset subset, const OutputSink *sink, Score *score,
                     Error *error);

/* The same, with all the scores that the model can have, which may take a good deal longer. The
 * scorer must be the engine's unless it takes outputs. */
bool engine_score_thoroughly(Engine *engine, Scorer *scorer, Subset subset, Score *score,
                             Error *error);

/* Exchanges the weights with their average, if the run has one, so that evaluations use that. No
 * step may be in flight, and none may train until this has been called again. */
bool engine_exchange_average(Engine *engine, Error *error);

/* Of the last evaluation without a sink, as the back end's read_predictions() gives them. */
bool engine_read_predictions(Engine *engine, float *predictions, int count, Error *error);

#endif
