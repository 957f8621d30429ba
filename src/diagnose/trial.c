#include "diagnose/trial.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "engine/crew.h"
#include "train/rank_reporter.h"
#include "train/trace.h"

/* Steps slower than this hardly notice what ran before them, and are warmed up only once. */
#define SLOW_STEP_SECONDS 0.05

/* Beyond a trial's memory, a run has threads, validates, and keeps copies of its state: for a
 * checkpoint, a rewind and a recovery. */
#define SPARE_BYTES (256 * MEBIBYTE)
#define SPARE_PARTS 10
#define RUN_SNAPSHOTS 4

static bool submit_full_batch(Engine *engine, const Program **profiled, Error *error)
{
    int64_t samples = engine->job->dataset.train.count;
    if (samples - engine->position.cursor < engine_full_batch(engine)) {
        engine_next_epoch(engine);
    }
    return engine_step(engine, profiled, error);
}

bool trial_step(Engine *engine, const Program **profiled, Outcome *outcome, Error *error)
{
    bool stepped = submit_full_batch(engine, profiled, error) && engine_drain(engine, error);
    while (engine_take(engine, outcome)) {
    }
    return stepped;
}

static bool warm_up(Engine *engine, Trial *trial, Error *error)
{
    const Backend *backend = engine->backend;
    trial->batch = (int)smaller(trial->settings.batch_size, engine->job->dataset.train.count);
    engine_take_costs(engine);
    const Program *program =
        engine_activate(engine, engine_key(engine, PURPOSE_TRAIN, trial->batch, PART_TRAIN), error);
    if (!program) {
        return false;
    }
    OneOffCosts costs = engine_take_costs(engine);
    trial->one_off_seconds += costs.tuning_seconds + costs.checking_seconds;
    if (trial->warm_up_seconds > SLOW_STEP_SECONDS) {
        return true;
    }

    trial->flops = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        trial->flops += program_flops(program, &program->graph->nodes[i]);
    }
    trial->share = program->key.batch;
    trial->flops *= (double)trial->batch / trial->share;
    Outcome outcome = {0};
    if (!trial_step(engine, NULL, &outcome, error)) {
        return false;
    }
    trial->warm_up_seconds = outcome.seconds;
    if (trial->memory_bytes == 0) {
        const MemoryUse *use = &backend->memory;
        size_t floor = use->weights + use->optimizer + use->data;
        size_t resident = backend->device.has_own_memory ? 0 : memory_resident();
        trial->memory_bytes =
            (size_t)larger((int64_t)floor, (int64_t)resident - (int64_t)use->arena) +
            program->arena_bytes;
    }
    return true;
}

/* Ranks that accumulate sum their gradients once in so many steps, which a median would miss. */
static int64_t group_length(const Engine *engine)
{
    int64_t full_steps = engine->job->dataset.train.count / engine_full_batch(engine);
    return engine_rank_count(engine) > 1 ? smaller(engine->settings->accumulate, full_steps) : 1;
}

/* Each step of a whole group gets the group's mean. */
static void add_step(const Engine *engine, Trial *trial, double seconds)
{
    *APPEND(trial->seconds, trial->count) = seconds;
    if (++trial->unaveraged < group_length(engine)) {
        return;
    }
    double *group = trial->seconds + trial->count - trial->unaveraged;
    double mean = 0;
    for (int i = 0; i < trial->unaveraged; i++) {
        mean += group[i] / trial->unaveraged;
    }
    while (trial->unaveraged > 0) {
        group[--trial->unaveraged] = mean;
    }
}

static void note_steps(Engine *engine, Trial *trial)
{
    for (Outcome outcome; engine_take(engine, &outcome);) {
        /* When steps are queued, the first of a stretch says nothing of the wait between steps. */
        if (!outcome.follows_gap || !engine->backend->device.is_asynchronous) {
            add_step(engine, trial, outcome.seconds);
        }
    }
}

bool trial_run(Engine *engine, Trial *trial, double seconds, double share, double *median,
               Error *error)
{
    *engine->settings = trial->settings;
    int first = trial->count;
    bool going = warm_up(engine, trial, error);
    double deadline = clock_now() + seconds;
    while (going && (trial->count - trial->unaveraged == first || clock_now() < deadline)) {
        going = progress_report(&engine->progress, "timing steps", share, error) &&
                submit_full_batch(engine, NULL, error);
        note_steps(engine, trial);
    }

    Error later;
    going = engine_drain(engine, going ? error : &later) && going;
    note_steps(engine, trial);
    trial->count -= trial->unaveraged;
    trial->unaveraged = 0;
    *median = going ? statistics_quantile(trial->seconds + first, trial->count - first, 0.5) : NAN;
    return going;
}

bool trial_check_room(const Engine *engine, Error *error)
{
    const Backend *backend = engine->backend;
    const MemoryUse *use = &backend->memory;
    size_t copies =
        backend->device.has_own_memory ? 0 : RUN_SNAPSHOTS * (use->weights + use->optimizer);
    size_t wanted = SPARE_BYTES + use->arena / SPARE_PARTS + copies;
    size_t left = backend->calls->free_bytes(backend);
    return left >= wanted ||
           error_memory(error,
                        "batch size %s leaves %s of memory free, and a run needs about %s more",
                        text_count(engine_full_batch(engine)).text, text_bytes((double)left).text,
                        text_bytes((double)wanted).text);
}

void trial_free(Trial *trial)
{
    free(trial->seconds);
    trial->seconds = NULL;
    trial->count = 0;
}

Event *trial_profile(Engine *engine, double seconds, json_t *trace, Error *error)
{
    Profiler profiler = {0};
    const Program *program = NULL;
    double deadline = clock_now() + seconds;
    Outcome outcome = {0};
    bool going = trial_step(engine, NULL, &outcome, error);
    profiler_add_step(&profiler, &outcome);

    /* Plain steps give the step's time, and profiled ones between them how it divides. */
    int plain_steps = engine->backend->device.is_asynchronous ? 8 : outcome.seconds < seconds;
    for (int round = 0; going && (round == 0 || clock_now() < deadline); round++) {
        for (int i = 0; going && i < plain_steps; i++) {
            going = submit_full_batch(engine, NULL, error);
        }
        going = going && engine_drain(engine, error);
        while (engine_take(engine, &outcome)) {
            profiler_add_step(&profiler, &outcome);
        }
        going = going && progress_report(&engine->progress, "profiling", 0, error) &&
                trial_step(engine, &program, &outcome, error);
        if (going && plain_steps == 0) {
            profiler_add_step(&profiler, &outcome);
        }
        if (going) {
            profiler_add_sample(&profiler, program);
        }
        if (going && trace && round < TRACED_STEPS) {
            trace_add_step(trace, program, round + 1);
        }
    }
    Event *event = going ? profiler_event(&profiler, program) : NULL;
    profiler_reset(&profiler);
    return event;
}

Event *trial_ceilings(Engine *engine, Error *error)
{
    Ceilings ceilings;
    Backend *backend = engine->backend;
    if (!engine_drain(engine, error) ||
        !backend->calls->measure_ceilings(backend, engine_key(engine, PURPOSE_TRAIN, 1, PART_TRAIN),
                                          &ceilings, error)) {
        return NULL;
    }
    Event *event = event_new(EVENT_CEILINGS);
    event->ceilings.flops_per_s = ceilings.flops_per_second;
    event->ceilings.bytes_per_s = ceilings.bytes_per_second;
    return event;
}

Event *trial_aside(Engine *engine, Event *(*work)(Engine *engine, double budget, Error *error),
                   double budget, Error *error)
{
    Snapshot *before = snapshot_take(engine, error);
    if (!before) {
        return NULL;
    }
    Event *event = work(engine, budget, error);

    Error trouble;
    bool restored = engine_drain(engine, &trouble);
    for (Outcome outcome; engine_take(engine, &outcome);) {
    }
    engine->settings->paused = before->settings.paused;
    restored = restored && snapshot_restore(engine, before, &trouble) &&
               engine_make_ready(engine, &trouble) && rank_reports_discard(engine, &trouble);
    engine_take_costs(engine);
    snapshot_free(before);
    if (!restored) {
        event_free(event);
        *error = trouble;
        error->kind = ERROR_FAILED;
        return NULL;
    }
    return event;
}
