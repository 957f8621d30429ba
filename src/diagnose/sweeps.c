#include "diagnose/doctor.h"

#include "base/clock.h"
#include "engine/crew.h"

enum {
    RATE_POINTS = 48,
    STEPS_FOR_EACH_RATE = 3,
};

#define BATCH_SLICE_SECONDS 0.3
#define LOWEST_RATE 1e-6
#define HIGHEST_RATE 10.0
#define SMOOTHING 0.5

/* The sweep ends when the loss is this many times its first value. */
#define DIVERGED_FACTOR 4

/* The loss is lowest at a rate that is already too high to go on with. */
#define SUGGESTION_FACTOR 0.1

Event *sweep_batch_size(Engine *engine, double budget, Error *error)
{
    Event *event = event_new(EVENT_BATCH_SWEEP);
    BatchSweepEvent *sweep = &event->batch_sweep;
    schema_set_text(&sweep->note, "");
    int64_t samples = smaller(engine->job->dataset.train.count, MAX_BATCH_SIZE);
    int64_t smallest = smaller(engine_rank_count(engine), samples);
    Settings present = *engine->settings;
    double started = clock_now();
    double step_seconds = 0;

    for (int64_t batch = smallest; batch < 2 * samples; batch *= 2) {
        double spent = clock_now() - started;
        if (batch > smallest && spent + 4 * step_seconds > budget) {
            schema_set_text(&sweep->note, "the budget ran out before the memory did");
            break;
        }
        Trial trial = {.settings = present};
        trial.settings.batch_size = smaller(batch, samples);
        bool ran = trial_run(engine, &trial, fmin(BATCH_SLICE_SECONDS, budget / 30), spent / budget,
                             &step_seconds, error) &&
                   (batch <= present.batch_size || trial_check_room(engine, error));
        trial_free(&trial);
        if (!ran && error->kind != ERROR_MEMORY) {
            event_free(event);
            return NULL;
        }
        if (!ran) {
            schema_set_text(&sweep->note, error->text);
            break;
        }
        *APPEND(sweep->points.items, sweep->points.count) =
            (BatchPoint){trial.batch, trial.batch / step_seconds, (int64_t)trial.memory_bytes};
    }
    *engine->settings = present;
    return event;
}

static bool mean_loss(Engine *engine, int steps, double share, double *loss, double *seconds,
                      Error *error)
{
    *loss = 0;
    for (int i = 0; i < steps; i++) {
        Outcome outcome = {0};
        if (!progress_report(&engine->progress, "raising the learning rate", share, error) ||
            !trial_step(engine, NULL, &outcome, error)) {
            return false;
        }
        *loss += outcome.result.loss / steps;
        *seconds = outcome.seconds;
    }
    return true;
}

Event *sweep_learning_rate(Engine *engine, double budget, Error *error)
{
    Settings *settings = engine->settings;
    settings->schedule = SCHEDULE_CONSTANT;
    settings->warmup = 0;
    settings->lr = 0;
    double first = 0;
    double step_seconds = 0;
    if (!mean_loss(engine, 1, 0, &first, &step_seconds, error)) {
        return NULL;
    }
    int affordable = (int)fmin(budget / step_seconds, RATE_POINTS * STEPS_FOR_EACH_RATE);
    int count = (int)clamped(affordable, 4, RATE_POINTS);

    Event *event = event_new(EVENT_LR_SWEEP);
    RateSweepEvent *sweep = &event->lr_sweep;
    double smooth = first;
    double lowest = INFINITY;
    for (int i = 0; i < count && smooth <= DIVERGED_FACTOR * first; i++) {
        double share = (double)i / (count - 1);
        double loss = 0;
        settings->lr = LOWEST_RATE * pow(HIGHEST_RATE / LOWEST_RATE, share);
        if (!mean_loss(engine, (int)larger(affordable / count, 1), share, &loss, &step_seconds,
                       error)) {
            event_free(event);
            return NULL;
        }
        smooth += SMOOTHING * (loss - smooth);
        if (isfinite(smooth)) {
            *APPEND(sweep->points.items, sweep->points.count) = (RatePoint){settings->lr, smooth};
        }
        if (smooth < lowest) {
            lowest = smooth;
            sweep->suggestion = some_number(
                strtod(text_label("%.1g", SUGGESTION_FACTOR * settings->lr).text, NULL));
        }
    }
    return event;
}
