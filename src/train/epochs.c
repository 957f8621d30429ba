#include "train/epochs.h"

#include "base/clock.h"
#include "train/insight.h"

typedef struct {
    bool validates;
    bool is_last; /* of the run */
    bool counts;  /* for the best and the patience; not if only the run's end called for it */
} Occasion;

void judge_init(EpochJudge *judge, Stepper *stepper)
{
    *judge = (EpochJudge){.stepper = stepper, .substitute_best_loss = -INFINITY};
}

void judge_lose_best(EpochJudge *judge)
{
    judge->substitute_best_loss = INFINITY;
}

static bool is_best(const Position *position, double loss)
{
    return isnan(position->best_loss) || loss < position->best_loss;
}

/* Whether a validation with this loss will be the best checkpoint. */
static bool becomes_best(const EpochJudge *judge, double loss)
{
    const Position *position = &judge->stepper->engine.position;
    return isfinite(loss) && (is_best(position, loss) || loss < judge->substitute_best_loss);
}

/* Text has too many classes to list, and its scores are known already. */
static Event *evaluation_of(Engine *engine, const EpochEvent *scores, Error *error)
{
    Subset validation = engine->job->dataset.validation;
    if (!scores->val_perplexity.is_present) {
        return insight_evaluation(engine, error);
    }
    EvaluationEvent evaluation = {.step = engine->position.steps,
                                  .samples = validation.count,
                                  .scores = epoch_scores(scores)};
    return event_copy(&(Event){EVENT_EVALUATION, .evaluation = evaluation});
}

/* The screen's evaluation is of the weights that `predict` would use: under early stopping the
 * best, and otherwise the last. */
static bool show_evaluation(EpochJudge *judge, const EpochEvent *scores, Occasion occasion,
                            Error *error)
{
    Engine *engine = &judge->stepper->engine;
    double started = clock_now();
    bool keeps_best = settings_keep_best(engine->settings) &&
                      (occasion.counts || !isnan(engine->position.best_loss));
    bool is_cheap = scores->val_perplexity.is_present;
    bool is_due = keeps_best ? scores->best
                             : occasion.is_last || is_cheap || started >= judge->next_evaluation_at;
    if (!is_due) {
        return true;
    }
    Event *details = evaluation_of(engine, scores, error);
    if (!details) {
        return false;
    }
    details->evaluation.epoch = scores->epoch;
    details->evaluation.best = keeps_best;
    outbox_hand_over(judge->stepper->outbox, details);
    judge->next_evaluation_at =
        started + fmax(SAMPLING_SECONDS, SAMPLING_COST_RATIO * (clock_now() - started));
    return true;
}

static EpochEvent epoch_so_far(const Engine *engine)
{
    const Position *position = &engine->position;
    return (EpochEvent){
        .epoch = position->epochs + 1,
        .step = some_integer(position->steps),
        .loss = position->epoch_loss / position->epoch_weight,
        .seconds = position->epoch_seconds,
        .partial = !engine_epoch_is_over(engine),
    };
}

static bool validate(Stepper *stepper, EpochEvent *epoch, Error *error)
{
    Engine *engine = &stepper->engine;
    Score score;
    double started = clock_now();
    outbox_delay_progress(stepper->outbox);
    if (!engine_evaluate(engine, engine->job->dataset.validation, NULL, &score, error)) {
        return false;
    }
    double seconds = clock_now() - started;
    seconds -= stepper_report_costs(stepper);

    const Targets *targets = &engine->scorer->targets;
    epoch->val_loss = some_number(score.loss);
    epoch_set_scores(epoch, &score.scores);
    epoch->by_label = targets->kind == TARGETS_LABELS && targets->columns > 1;
    epoch->val_seconds = some_number(seconds);
    epoch->seconds += seconds;
    return true;
}

/* Sends the event, after what the screen shows of its validation if it had one. */
static bool report(EpochJudge *judge, Event *event, Occasion occasion, Error *error)
{
    Stepper *stepper = judge->stepper;
    EpochEvent *scores = event->kind == EVENT_EPOCH ? &event->epoch : &event->validation;
    double loss = number_or_nan(scores->val_loss);
    if (occasion.counts && scores->val_loss.is_present) {
        stepper_note_loss(stepper, loss);
    }
    scores->best = occasion.counts && becomes_best(judge, loss);
    if (isfinite(loss) && !show_evaluation(judge, scores, occasion, error)) {
        return false;
    }
    outbox_send(stepper->outbox, event);
    stepper->has_stepped &= event->kind != EVENT_EPOCH;
    return true;
}

/* Validates, if that is due, with the weights that would be saved; and sends the event. */
static bool validate_and_report(EpochJudge *judge, Event *event, Occasion occasion, Error *error)
{
    Stepper *stepper = judge->stepper;
    EpochEvent *scores = event->kind == EVENT_EPOCH ? &event->epoch : &event->validation;
    if (!occasion.validates && !scores->val_loss.is_present) {
        return report(judge, event, occasion, error);
    }
    if (!engine_exchange_average(&stepper->engine, error)) {
        return false;
    }
    bool reported = (!occasion.validates || validate(stepper, scores, error)) &&
                    report(judge, event, occasion, error);
    Error later;
    if (!engine_exchange_average(&stepper->engine, &later)) {
        if (reported || error->kind != ERROR_FAILED) {
            *error = later;
        }
        return false;
    }
    return reported;
}

/* The loss is NaN for an epoch with no validation. */
static bool judge_validation(EpochJudge *judge, double loss, Error *error)
{
    Stepper *stepper = judge->stepper;
    Position *position = &stepper->engine.position;
    int64_t patience = stepper->engine.settings->patience;
    position->owes_validation = 0;
    if (!isfinite(loss)) {
        return true;
    }
    if (is_best(position, loss)) {
        position->best_loss = loss;
        position->stale_validations = 0;
        judge->substitute_best_loss = -INFINITY;
        return stepper_save(stepper, SAVE_BEST, error);
    }
    if (++position->stale_validations >= patience && patience > 0) {
        position->stopped_early = 1;
        outbox_notice(stepper->outbox, "info",
                      "stopping early: no validation loss below %s in %lld validations",
                      text_measure(position->best_loss).text,
                      (long long)position->stale_validations);
    }
    if (loss < judge->substitute_best_loss) {
        judge->substitute_best_loss = loss;
        return stepper_save(stepper, SAVE_BEST, error);
    }
    return true;
}

static bool has_validation(const Engine *engine)
{
    return engine->job->dataset.validation.count > 0;
}

void judge_note_step(EpochJudge *judge)
{
    Engine *engine = &judge->stepper->engine;
    int64_t every = engine->settings->val_steps;
    engine->position.owes_validation =
        every > 0 && engine->position.steps % every == 0 && has_validation(engine);
}

bool judge_validate_within_epoch(EpochJudge *judge, Error *error)
{
    Stepper *stepper = judge->stepper;
    if (!stepper_settle(stepper, error)) {
        return false;
    }
    if (stepper->diverged) {
        return true;
    }
    Event event = {EVENT_VALIDATION, .validation = epoch_so_far(&stepper->engine)};
    if (!validate_and_report(judge, &event, (Occasion){.validates = true, .counts = true}, error)) {
        return false;
    }
    judge->within_epoch = event.validation;
    judge->within_epoch_branch = stepper->branch;
    return judge_validation(judge, event.validation.val_loss.value, error);
}

bool judge_finish_epoch(EpochJudge *judge, Error *error)
{
    Stepper *stepper = judge->stepper;
    Engine *engine = &stepper->engine;
    const Settings *settings = engine->settings;
    if (!stepper_settle(stepper, error)) {
        return false;
    }
    if (stepper->diverged) {
        return true;
    }
    Event event = {EVENT_EPOCH, .epoch = epoch_so_far(engine)};
    bool is_last = settings->steps > 0 ? engine->position.steps >= settings->steps
                                       : event.epoch.epoch >= settings->epochs;
    bool is_due =
        is_last || event.epoch.epoch % settings->val_every == 0 || engine->position.owes_validation;
    Occasion occasion = {is_due && has_validation(engine), is_last, .counts = true};
    if (!validate_and_report(judge, &event, occasion, error)) {
        return false;
    }
    engine_next_epoch(engine);
    return judge_validation(judge, number_or_nan(event.epoch.val_loss), error);
}

bool judge_finish_partial_epoch(EpochJudge *judge, Error *error)
{
    Stepper *stepper = judge->stepper;
    const Engine *engine = &stepper->engine;
    if (!stepper->has_stepped || stepper->diverged || engine->position.cursor == 0) {
        return true;
    }
    bool is_known = judge->within_epoch.step.value == engine->position.steps &&
                    judge->within_epoch_branch == stepper->branch;
    Event event = {EVENT_EPOCH, .epoch = is_known ? judge->within_epoch : epoch_so_far(engine)};
    Occasion occasion = {.validates = !is_known && has_validation(engine), .is_last = true};
    return validate_and_report(judge, &event, occasion, error);
}
