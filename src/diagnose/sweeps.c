#include "diagnose/doctor.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "engine/crew.h"

enum {
    RATE_POINTS = 48,
    STEPS_FOR_EACH_RATE = 3,
    FEWEST_JUDGED_POINTS = 12,
    FEWEST_PLATEAU_POINTS = 4,
};

#define BATCH_SLICE_SECONDS 0.3
#define LOWEST_RATE 1e-6
#define HIGHEST_RATE 10.0
#define SMOOTHING 0.5

/* The sweep ends when the loss is this many times its first value. */
#define DIVERGED_FACTOR 4

/* The loss is lowest at a rate that is already too high to go on with. */
#define SUGGESTION_FACTOR 0.1

/* By chance alone, the lowest of a sweep's losses is two or three deviations under their mean. */
#define CLEAR_FALL_DEVIATIONS 4
#define SMALLEST_FALL_PERCENT 1
#define TIE_DEVIATIONS 2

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

static OptionalNumber suggestion_for(double fastest_rate)
{
    return some_number(strtod(text_label("%.1g", SUGGESTION_FACTOR * fastest_rate).text, NULL));
}

/* Of the sweep's first part, whose rates are too low to move the loss. */
typedef struct {
    double level;
    double noise; /* a standard deviation */
} Plateau;

/* Smoothed by a half, neighbours differ by as much as one differs from their mean. */
static Plateau plateau_of(const RatePointList *points)
{
    int count = (int)clamped(points->count / 3, FEWEST_PLATEAU_POINTS, RATE_POINTS);
    double losses[RATE_POINTS];
    double squares = 0;
    for (int i = 0; i < count; i++) {
        losses[i] = points->items[i].loss;
        squares += i > 0 ? pow(losses[i] - losses[i - 1], 2) : 0;
    }
    return (Plateau){statistics_quantile(losses, count, 0.5), sqrt(squares / (count - 1))};
}

static int lowest_point(const RatePointList *points)
{
    int lowest = 0;
    for (int i = 1; i < points->count; i++) {
        lowest = points->items[i].loss < points->items[lowest].loss ? i : lowest;
    }
    return lowest;
}

/* The best rate lies anywhere short of the nearest ones whose loss is clearly higher. */
static void bound_suggestion(RateSweepEvent *sweep, double highest_loss)
{
    const RatePointList *points = &sweep->points;
    int first = points->count - 1;
    int last = 0;
    for (int i = 0; i < points->count; i++) {
        if (points->items[i].loss <= highest_loss) {
            first = (int)smaller(first, larger(i - 1, 0));
            last = (int)smaller(i + 1, points->count - 1);
        }
    }
    sweep->suggestion_low = suggestion_for(points->items[first].lr);
    sweep->suggestion_high = suggestion_for(points->items[last].lr);
}

static Phrase trust_in(RateSweepEvent *sweep)
{
    const RatePointList *points = &sweep->points;
    Phrase trust;
    if (points->count < FEWEST_JUDGED_POINTS) {
        TEXT_FORMAT(trust.text,
                    "Do not rely on it: %d rates are too few to tell a fall from noise.",
                    points->count);
        return trust;
    }
    Plateau plateau = plateau_of(points);
    int lowest = lowest_point(points);
    double loss = points->items[lowest].loss;
    double fall = 100 * (1 - loss / plateau.level);
    double noise = 100 * plateau.noise / plateau.level;
    if (!(fall > fmax(CLEAR_FALL_DEVIATIONS * noise, SMALLEST_FALL_PERCENT))) {
        TEXT_FORMAT(trust.text,
                    "Do not rely on it: no rate clearly lowered the loss, which fell by %.0f%% at "
                    "most and wanders by %.1f%%.",
                    fall, noise);
        return trust;
    }
    bound_suggestion(sweep, loss + TIE_DEVIATIONS * plateau.noise);
    TEXT_FORMAT(trust.text,
                "A rough guide: the loss fell by %.0f%% and wanders by %.1f%%, so any rate from %g "
                "to %g fits as well%s. It tells what falls fastest now, not what ends best.",
                fall, noise, sweep->suggestion_low.value, sweep->suggestion_high.value,
                lowest == points->count - 1 ? ", and it never rose again" : "");
    return trust;
}

void sweep_judge_rates(RateSweepEvent *sweep)
{
    schema_set_text(&sweep->trust, trust_in(sweep).text);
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
            sweep->suggestion = suggestion_for(settings->lr);
        }
    }
    sweep_judge_rates(sweep);
    return event;
}
