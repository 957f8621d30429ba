#include "train/epochs.h"

#include "base/clock.h"
#include "train/insight.h"

typedef struct {
    bool is_last;    /* of the run */
    bool is_partial; /* the run ended before the epoch did */
} EpochEnd;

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

/* The screen's evaluation is of the weights that `predict` would use: under early stopping the
 * best, and otherwise the last. */
static bool show_evaluation(EpochJudge *judge, double loss, EpochEnd end, Error *error)
{
    Engine *engine = &judge->stepper->engine;
    double started = clock_now();
    bool keeps_best =
        engine->settings->patience > 0 && !(end.is_partial && isnan(engine->position.best_loss));
    bool is_due = keeps_best ? !end.is_partial && becomes_best(judge, loss)
                             : end.is_last || started >= judge->next_evaluation_at;
    if (!is_due) {
        return true;
    }
    Event *details = insight_evaluation(engine, engine->job->dataset.validation, error);
    if (!details) {
        return false;
    }
    details->evaluation.epoch = engine->position.epochs + 1;
    details->evaluation.best = keeps_best;
    outbox_hand_over(judge->stepper->outbox, details);
    judge->next_evaluation_at =
        started + fmax(SAMPLING_SECONDS, SAMPLING_COST_RATIO * (clock_now() - started));
    return true;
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

    const Model *model = &engine->job->model;
    bool classifies = model->objective.classifies;
    epoch->val_loss = some_number(score.loss);
    *(classifies ? &epoch->val_accuracy : &epoch->val_mae) = some_number(score.metric);
    if (!isnan(score.miou)) {
        epoch->val_miou = some_number(score.miou);
    }
    epoch->by_label = classifies && !model->objective.one_hot && model_output(model).channels > 1;
    epoch->val_seconds = some_number(seconds);
    epoch->seconds = engine->position.epoch_seconds + seconds;
    stepper->diverged |= !isfinite(score.loss) && !epoch->partial;
    return true;
}

/* Sends the event, and gives the validation's loss: NaN if there was none. */
static bool report_epoch(EpochJudge *judge, EpochEnd end, double *loss, Error *error)
{
    Stepper *stepper = judge->stepper;
    const Engine *engine = &stepper->engine;
    const Position *position = &engine->position;
    EpochEvent epoch = {
        .epoch = position->epochs + 1,
        .step = some_integer(position->steps),
        .loss = position->epoch_loss / position->epoch_weight,
        .seconds = position->epoch_seconds,
        .partial = end.is_partial,
    };

    bool validates = engine->job->dataset.validation.count > 0 &&
                     (end.is_last || epoch.epoch % engine->settings->val_every == 0);
    bool going = !validates || validate(stepper, &epoch, error);
    *loss = number_or_nan(epoch.val_loss);
    if (!going || (isfinite(*loss) && !show_evaluation(judge, *loss, end, error))) {
        return false;
    }
    epoch.best = !end.is_partial && becomes_best(judge, *loss);
    outbox_send(stepper->outbox, &(Event){EVENT_EPOCH, .epoch = epoch});
    stepper->has_stepped = false;
    return true;
}

static bool judge_validation(EpochJudge *judge, double loss, Error *error)
{
    Stepper *stepper = judge->stepper;
    Position *position = &stepper->engine.position;
    int64_t patience = stepper->engine.settings->patience;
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
    bool is_last = settings->steps > 0 ? engine->position.steps >= settings->steps
                                       : engine->position.epochs + 1 >= settings->epochs;
    double loss = NAN;
    if (!report_epoch(judge, (EpochEnd){.is_last = is_last}, &loss, error)) {
        return false;
    }
    engine_next_epoch(engine);
    return !isfinite(loss) || judge_validation(judge, loss, error);
}

bool judge_finish_partial_epoch(EpochJudge *judge, Error *error)
{
    const Stepper *stepper = judge->stepper;
    double unused = NAN;
    return !stepper->has_stepped || stepper->diverged || stepper->engine.position.cursor == 0 ||
           report_epoch(judge, (EpochEnd){.is_last = true, .is_partial = true}, &unused, error);
}
