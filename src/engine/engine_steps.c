/* Submitting steps and collecting their outcomes. */
#include "engine/engine.h"

#include "engine/orders.h"
#include "engine/scaling.h"
#include "engine/schedule.h"

enum {
    MIN_STEPS_IN_FLIGHT = 2,
};

/* Work queued on the device is time in which a key can have no effect. */
#define SECONDS_IN_FLIGHT 0.04

static Outcome *queued(Engine *engine, int index)
{
    return &engine->queue[(engine->queue_start + index) % COUNT_OF(engine->queue)];
}

static int in_flight(const Engine *engine)
{
    return engine->queue_count - engine->finished_count;
}

static bool collect_one(Engine *engine, bool wait, bool *ready, Error *error)
{
    Outcome *outcome = queued(engine, engine->finished_count);
    if (!engine->backend->calls->collect(engine->backend, wait, &outcome->result, ready, error)) {
        engine->queue_count = engine->finished_count;
        return false;
    }
    if (!*ready) {
        return true;
    }

    engine->finished_count++;
    scaling_note_outcome(engine, outcome);
    const StepResult *result = &outcome->result;
    outcome->seconds = outcome->follows_gap ? result->busy_seconds
                                            : result->finished_at - engine->last_finished_at;
    outcome->seconds = fmax(outcome->seconds, 1e-9);
    /* An update by itself is no step; its time counts towards the next one. */
    if (outcome->batch > 0 || outcome->follows_gap) {
        engine->last_finished_at = result->finished_at;
        engine->typical_seconds = outcome->seconds;
    }
    if (engine->crew && (outcome->step > 0 || outcome->batch == 0)) {
        crew_note_step(engine->crew, outcome);
    }
    return true;
}

static int allowed_in_flight(const Engine *engine)
{
    if (engine->settings->sync || !engine->backend->device.is_asynchronous) {
        return 1;
    }
    double fitting = engine->typical_seconds > 0 ? SECONDS_IN_FLIGHT / engine->typical_seconds : 0;
    return (int)fmax(MIN_STEPS_IN_FLIGHT, fmin(fitting, MAX_STEPS_IN_FLIGHT));
}

bool engine_poll(Engine *engine, Error *error)
{
    for (bool ready = true; ready && in_flight(engine) > 0;) {
        if (!collect_one(engine, in_flight(engine) >= allowed_in_flight(engine), &ready, error)) {
            return false;
        }
    }
    return true;
}

bool engine_drain(Engine *engine, Error *error)
{
    engine->after_gap = true;
    engine->typical_seconds = 0;
    for (bool ready = false; in_flight(engine) > 0;) {
        if (!collect_one(engine, true, &ready, error)) {
            return false;
        }
    }
    return true;
}

bool engine_take(Engine *engine, Outcome *outcome)
{
    while (engine->finished_count > 0) {
        *outcome = *queued(engine, 0);
        engine->queue_start = (engine->queue_start + 1) % COUNT_OF(engine->queue);
        engine->queue_count--;
        engine->finished_count--;
        if (outcome->batch > 0) {
            return true;
        }
    }
    return false;
}

bool engine_submit_here(Engine *engine, Program *program, const StepInputs *inputs, Outcome note,
                        RunOptions options, Error *error)
{
    if (!engine->backend->calls->submit(engine->backend, program, inputs, options, error) ||
        !file_mappings_are_intact(error)) {
        return false;
    }
    note.follows_gap = engine->after_gap;
    engine->after_gap = false;
    *queued(engine, engine->queue_count++) = note;
    return engine_poll(engine, error);
}

bool engine_submit(Engine *engine, Program *program, const StepInputs *inputs, Outcome note,
                   bool profile, Error *error)
{
    RunOptions options = {.graph = engine->settings->graph, .profile = profile};
    if (program->key.ranks == 0) {
        return engine_submit_here(engine, program, inputs, note, options, error);
    }
    options.graph &= engine_has_graphs_everywhere(engine, program->key);
    note.follows_gap = engine->after_gap;
    return crew_order(engine, &(Order){ORDER_STEP, program->key, *inputs, note, .options = options},
                      error);
}

static double share_done(const Engine *engine, const Settings *settings)
{
    const Position *position = &engine->position;
    if (settings->steps > 0) {
        return (double)position->steps / (double)settings->steps;
    }
    double epochs =
        (double)position->epochs + (double)position->cursor / engine->job->dataset.train.count;
    return epochs / (double)settings->epochs;
}

double engine_share_done(const Engine *engine)
{
    return share_done(engine, engine->settings);
}

double engine_scheduled_rate(const Engine *engine, const Settings *settings)
{
    double samples = engine->job->dataset.train.count;
    double stride = settings->steps > 0 ? 1 / (double)settings->steps
                                        : fmin((double)settings->batch_size, samples) /
                                              (samples * (double)settings->epochs);
    return settings->lr * schedule_factor((Schedule)settings->schedule, settings->warmup,
                                          share_done(engine, settings), stride);
}

static bool scales_loss(const Engine *engine)
{
    return precision_scales_loss(engine->settings->precision);
}

static bool scaler_is_in_flight(Engine *engine)
{
    return in_flight(engine) > 0 && queued(engine, engine->queue_count - 1)->scales_loss;
}

/* An update that may be skipped is counted by the device. */
static void add_next_update(Engine *engine, double rate, StepInputs *inputs)
{
    Position *position = &engine->position;
    inputs->update =
        update_rule_of(settings_for_update(engine->settings, rate, position->updates + 1));
    if (!scales_loss(engine)) {
        position->updates++;
        inputs->average_share = average_take_term(&position->average_weight, engine->settings->ema);
    }
}

static bool submit_training(Engine *engine, Program *program, StepInputs *inputs, Outcome note,
                            bool profile, Error *error)
{
    note.scales_loss = scales_loss(engine);
    if (note.scales_loss) {
        scaling_fill_inputs(engine, scaler_is_in_flight(engine), inputs);
    }
    return engine_submit(engine, program, inputs, note, profile, error);
}

/* A step that does not scale its loss needs the outcome of those that did. */
static bool leave_scaling(Engine *engine, Error *error)
{
    const Position *position = &engine->position;
    if (scales_loss(engine) || !position_has_scaled(position) || engine->pending_is_sound) {
        return true;
    }
    engine->pending_is_sound =
        engine_drain(engine, error) &&
        (position->pending_batches == 0 || scaling_drop_overflow(engine, error));
    return engine->pending_is_sound;
}

static bool apply_accumulated(Engine *engine, double rate, Error *error)
{
    Program *program =
        engine_activate(engine, engine_key(engine, PURPOSE_UPDATE, 1, PART_TRAIN), error);
    if (!program) {
        return false;
    }
    StepInputs inputs = {0};
    add_next_update(engine, rate, &inputs);
    engine->position.pending_batches = 0;
    engine->position.pending_samples = 0;
    return submit_training(engine, program, &inputs, (Outcome){0}, false, error);
}

static StepInputs training_inputs(const Engine *engine)
{
    const Position *position = &engine->position;
    const Dataset *dataset = &engine->job->dataset;
    uint32_t seed = (uint32_t)engine->settings->seed;
    StepInputs inputs = {
        .order = {.split = dataset->train.split,
                  .first = dataset->train.first,
                  .position = (uint32_t)position->cursor},
        .augmentation = dataset->augmentation,
        .dropout_key = random_key(seed, STREAM_DROPOUT, (uint64_t)position->steps),
        .dropout_scale = (float)engine->settings->dropout_scale,
        .label_smoothing = (float)engine->settings->label_smoothing,
        .batch_share = 1,
    };
    inputs.augmentation.key = random_key(seed, STREAM_AUGMENT, (uint64_t)position->steps);
    if (engine->settings->shuffle) {
        inputs.order.shuffle = permutation_make(
            dataset->train.count, random_key(seed, STREAM_SHUFFLE, (uint64_t)position->epochs));
    }
    return inputs;
}

StepInputs engine_typical_inputs(const Engine *engine, ProgramKey key)
{
    StepInputs inputs = {0};
    if (key.purpose == PURPOSE_TRAIN) {
        inputs = training_inputs(engine);
        inputs.order.position = 0;
        inputs.update = update_rule_of(settings_for_update(engine->settings, 0, 1));
    }
    bool trains = key.purpose == PURPOSE_TRAIN || key.purpose == PURPOSE_UPDATE;
    if (trains && precision_scales_loss(key.precision)) {
        scaling_fill_typical_inputs(engine, &inputs);
    }
    return inputs;
}

void engine_prefetch(const Engine *engine, Part part, BatchOrder order, int64_t count)
{
    if (engine->prefetches) {
        dataset_prefetch(&engine->job->dataset, part, &order, (int)count);
    }
}

void engine_prefetch_next(const Engine *engine, ProgramKey key, BatchOrder order, int64_t left)
{
    if (key.ranks == 0) {
        order.position += (uint32_t)key.batch;
        engine_prefetch(engine, key.part, order, smaller(key.batch, left - key.batch));
    }
}

/* Returns the batch's share of all that is then pending. */
static float add_to_pending(Engine *engine, const BatchOrder *order, int64_t batch)
{
    Position *position = &engine->position;
    int64_t weight = dataset_batch_weight(&engine->job->dataset, PART_TRAIN, order, batch);
    position->pending_batches++;
    position->pending_samples += weight;
    return (float)((double)weight / (double)position->pending_samples);
}

bool engine_step(Engine *engine, const Program **profiled, Error *error)
{
    if (!leave_scaling(engine, error)) {
        return false;
    }
    Position *position = &engine->position;
    int64_t left = engine->job->dataset.train.count - position->cursor;
    int64_t batch = smaller(engine->settings->batch_size, left);
    ProgramKey key = engine_key(engine, PURPOSE_TRAIN, batch, PART_TRAIN);
    Program *program = engine_activate(engine, key, error);
    if (!program) {
        return false;
    }

    double rate = engine_scheduled_rate(engine, engine->settings);
    StepInputs inputs = training_inputs(engine);
    if (key.accumulates) {
        inputs.batch_share = add_to_pending(engine, &inputs.order, batch);
    } else {
        add_next_update(engine, rate, &inputs);
    }
    position->cursor += batch;
    engine_prefetch_next(engine, key, inputs.order, left);

    Outcome note = {.step = ++position->steps,
                    .epoch = position->epochs + 1,
                    .batch = (int)batch,
                    .rate = rate};
    note.share_done = engine_share_done(engine);
    if (!submit_training(engine, program, &inputs, note, profiled != NULL, error)) {
        return false;
    }
    if (profiled) {
        *profiled = program;
    }
    bool group_ends = position->pending_batches >= engine->settings->accumulate || batch == left;
    return !key.accumulates || !group_ends || apply_accumulated(engine, rate, error);
}

bool engine_epoch_is_over(const Engine *engine)
{
    return engine->position.cursor >= engine->job->dataset.train.count;
}

void engine_next_epoch(Engine *engine)
{
    Position *position = &engine->position;
    position->epochs++;
    position->cursor = 0;
    position->epoch_loss = 0;
    position->epoch_weight = 0;
    position->epoch_seconds = 0;
}

int64_t engine_full_batch(const Engine *engine)
{
    return smaller(engine->settings->batch_size, engine->job->dataset.train.count);
}
