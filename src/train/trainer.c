/* The training loop, and the parts that it is made of. */
#include "train/trainer.h"

#include "base/clock.h"
#include "base/status.h"
#include "engine/crew.h"
#include "train/insight.h"
#include "train/rank_reporter.h"
#include "train/sample_writer.h"
#include "train/steering.h"

#include <pthread.h>

enum {
    RANK_CHECK_MILLISECONDS = 500
};

struct Trainer {
    pthread_t thread;
    Inbox inbox;
    Outbox outbox;

    /* The training thread's own. */
    TrainerPlan plan;
    Stepper stepper;
    EpochJudge judge;
    Rewinder rewinder;
    Steering steering;
    SampleWriter writer;
    RankReporter reporter;
};

/* ---- What the engine says while it works ---- */

static bool report_progress(void *listener, const char *activity, double share)
{
    Trainer *trainer = listener;
    outbox_offer_progress(&trainer->outbox, activity, share);
    return !steering_is_interrupted(&trainer->steering);
}

static void report_notice(void *listener, const char *text)
{
    Trainer *trainer = listener;
    Event notice = event_notice("info", text);
    outbox_send(&trainer->outbox, &notice);
}

static void report_fallback(void *listener, const char *text)
{
    Trainer *trainer = listener;
    NoticeEvent notice = {.level = "warning", .text = text, .fallback = true};
    outbox_send(&trainer->outbox, &(Event){EVENT_NOTICE, .notice = notice});
}

/* ---- The loop ---- */

static bool has_taken_last_step(const Engine *engine)
{
    const Settings *settings = engine->settings;
    return engine->position.stopped_early ||
           (settings->steps > 0 ? engine->position.steps >= settings->steps
                                : engine->position.epochs >= settings->epochs);
}

static bool awaits_judge(const Engine *engine)
{
    return engine_epoch_is_over(engine) || engine->position.owes_validation;
}

static bool is_complete(const Engine *engine)
{
    return has_taken_last_step(engine) && !awaits_judge(engine);
}

/* Sleeps until there may be a command, or until a rank fails. */
static bool await_command(Trainer *trainer, Error *error)
{
    Engine *engine = &trainer->stepper.engine;
    if (engine_rank_count(engine) == 1) {
        inbox_wait(&trainer->inbox);
        return true;
    }
    while (!inbox_wait_for(&trainer->inbox, RANK_CHECK_MILLISECONDS)) {
        if (!engine_ranks_are_well(engine, error)) {
            return false;
        }
    }
    return true;
}

/* Holds a diverged run for as long as someone may still rewind it. */
static bool await_rescue(Trainer *trainer, Error *error)
{
    Stepper *stepper = &trainer->stepper;
    Steering *steering = &trainer->steering;
    if (!stepper_settle(stepper, error)) {
        return false;
    }
    const Snapshot *point =
        steering->is_watched ? rewinder_recovery_point(&trainer->rewinder) : NULL;
    if (point) {
        Phrase cause = stepper_explain_divergence(stepper);
        DivergedEvent diverged = {.step = stepper->engine.position.steps,
                                  .rewinds_to = point->position.steps,
                                  .cause = *cause.text ? cause.text : NULL};
        outbox_send(&trainer->outbox, &(Event){EVENT_DIVERGED, .diverged = diverged});
    }
    while (point && stepper->diverged && steering->is_watched && !steering->is_stopping) {
        if (!await_command(trainer, error) || !steering_obey(steering, error)) {
            return false;
        }
    }
    steering->is_stopping |= stepper->diverged;
    return true;
}

static bool idle(Trainer *trainer, Error *error)
{
    bool settled = stepper_settle(&trainer->stepper, error);
    if (settled && !trainer->stepper.diverged) {
        if (trainer->steering.is_watched && trainer->stepper.engine.settings->paused) {
            writer_write_in_pause(&trainer->writer);
        }
        return await_command(trainer, error);
    }
    return settled;
}

static bool renew_sample(Trainer *trainer, Error *error)
{
    if (!trainer->steering.is_watched || !writer_is_due(&trainer->writer)) {
        return true;
    }
    if (!stepper_settle(&trainer->stepper, error)) {
        return false;
    }
    writer_write_due(&trainer->writer);
    return true;
}

static bool take_step(Trainer *trainer, Error *error)
{
    /* Only a screen can ask for a finite state back. */
    if (trainer->steering.is_watched && !rewinder_keep_finite_state(&trainer->rewinder, error)) {
        return false;
    }
    if (!stepper_step(&trainer->stepper, error)) {
        return false;
    }
    judge_note_step(&trainer->judge);
    return rank_reporter_note_step(&trainer->reporter, error);
}

static bool advance(Trainer *trainer, Error *error)
{
    const Engine *engine = &trainer->stepper.engine;
    if (engine->settings->paused || trainer->steering.is_held) {
        return idle(trainer, error);
    }

    if (!renew_sample(trainer, error)) {
        return false;
    }

    /* A run may have been stopped between a step and its validation. */
    if (!awaits_judge(engine) && !take_step(trainer, error)) {
        return false;
    }
    if (engine_epoch_is_over(engine) && !judge_finish_epoch(&trainer->judge, error)) {
        return false;
    }
    if (engine->position.owes_validation && !judge_validate_within_epoch(&trainer->judge, error)) {
        return false;
    }
    int64_t every = engine->settings->checkpoint_every;
    bool save_is_due =
        every > 0 && engine->position.steps % every == 0 && !has_taken_last_step(engine);
    return !save_is_due || stepper_save(&trainer->stepper, SAVE_LATEST, error);
}

static bool loop(Trainer *trainer, Error *error)
{
    Stepper *stepper = &trainer->stepper;
    Steering *steering = &trainer->steering;
    const Engine *engine = &stepper->engine;
    for (;;) {
        if (!steering_obey(steering, error) || !steering_follow_script(steering, error)) {
            return false;
        }
        bool complete = is_complete(engine);
        steering->is_stopping |= !complete && engine->position.steps == trainer->plan.last_step;
        if ((complete || steering->is_stopping) && !stepper_settle(stepper, error)) {
            return false;
        }

        if (complete && !judge_finish_partial_epoch(&trainer->judge, error)) {
            return false;
        }

        if (stepper->diverged && !steering->is_stopping) {
            if (!await_rescue(trainer, error)) {
                return false;
            }
        } else if (complete || steering->is_stopping) {
            return true;
        } else if (!advance(trainer, error)) {
            return false;
        }
    }
}

/* ---- The thread's life ---- */

/* What this takes is the writer's guide to its own set-up, which times no algorithms. Waiting for a
 * busy machine's cores says nothing of that either. */
static const Program *make_ready(Trainer *trainer, Error *error)
{
    Engine *engine = &trainer->stepper.engine;
    double started = clock_now();
    double used = clock_processor_time();
    const Program *program = engine_make_ready(engine, error);
    double seconds = fmin(clock_now() - started - engine->preparer.costs.tuning_seconds,
                          clock_processor_time() - used);
    writer_init(&trainer->writer, &trainer->stepper, &trainer->inbox, fmax(seconds, 0));
    return program;
}

static bool begin(Trainer *trainer, Error *error)
{
    Engine *engine = &trainer->stepper.engine;
    Progress progress = {report_progress, report_notice, report_fallback, trainer};
    EventList opening = {0};
    bool is_set_up = trainer->plan.set_up(trainer->plan.context, engine, progress, &opening, error);
    const Program *program = is_set_up ? make_ready(trainer, error) : NULL;
    for (int i = 0; program && i < opening.count; i++) {
        outbox_send(&trainer->outbox, opening.items[i]);
    }
    event_list_free(&opening);
    if (program) {
        stepper_report_program(&trainer->stepper, program);
    }
    return program != NULL;
}

static void show_final_layers(Stepper *stepper)
{
    Error ignored;
    Event *layers = insight_layers(&stepper->engine, &ignored);
    if (layers) {
        outbox_hand_over(stepper->outbox, layers);
    }
}

/* Runs the loop and saves what there is to save. Being cancelled is no failure. */
static bool train(Trainer *trainer, Error *error)
{
    Stepper *stepper = &trainer->stepper;
    bool healthy = loop(trainer, error) && rank_reporter_finish(&trainer->reporter, error);
    if (healthy && trainer->steering.is_watched && !trainer->steering.is_stopping) {
        show_final_layers(stepper);
    }
    if (healthy || error->kind == ERROR_CANCELLED) {
        return stepper_save(stepper, SAVE_FINAL, error);
    }
    if (error->kind != ERROR_FAILED) {
        Error ignored; /* the first cause is the one to tell */
        stepper_save(stepper, SAVE_LATEST, &ignored);
    }
    return false;
}

/* Returns why the run ended. With "error", `error` says more. */
static const char *run_to_end(Trainer *trainer, Error *error)
{
    if (!begin(trainer, error)) {
        return error->kind == ERROR_CANCELLED ? "stopped" : "error";
    }
    if (!train(trainer, error)) {
        return "error";
    }
    if (trainer->stepper.diverged) {
        return "diverged";
    }
    /* The final state has left the device by now, so a failure here cannot cost it. */
    writer_write_last(&trainer->writer, trainer->steering.is_stopping);
    return is_complete(&trainer->stepper.engine) ? "finished" : "stopped";
}

static void open_parts(Trainer *trainer)
{
    const TrainerPlan *plan = &trainer->plan;
    stepper_init(&trainer->stepper, &trainer->outbox, plan->branch, plan->traces);
    trainer->reporter = (RankReporter){.stepper = &trainer->stepper};
    judge_init(&trainer->judge, &trainer->stepper);
    if (plan->lacks_best) {
        judge_lose_best(&trainer->judge);
    }
    rewinder_init(&trainer->rewinder, &trainer->stepper, &trainer->judge);
    trainer->steering = (Steering){.inbox = &trainer->inbox,
                                   .stepper = &trainer->stepper,
                                   .rewinder = &trainer->rewinder,
                                   .script = plan->script,
                                   .is_watched = plan->watched};
}

static void *run(void *argument)
{
    Trainer *trainer = argument;
    open_parts(trainer);
    Error error = {0};
    const char *reason = run_to_end(trainer, &error);

    EndEvent end = {.reason = reason, .steps = trainer->stepper.engine.position.steps};
    if (text_equal(reason, "error")) {
        end.text = error.text;
        end.bad_input = some_flag(status_for(&error) == STATUS_USAGE);
    } else if (text_equal(reason, "diverged") && trainer->stepper.cause != CAUSE_UNKNOWN) {
        TEXT_COPY(error.text, stepper_explain_divergence(&trainer->stepper).text);
        end.text = error.text;
    }

    writer_close(&trainer->writer);
    rewinder_free(&trainer->rewinder);
    stepper_close(&trainer->stepper);
    outbox_send(&trainer->outbox, &(Event){EVENT_END, .end = end});
    return NULL;
}

static void release(Trainer *trainer)
{
    outbox_free(&trainer->outbox);
    inbox_close(&trainer->inbox);
    free(trainer);
}

Trainer *trainer_start(const TrainerPlan *plan, Error *error)
{
    Trainer *trainer = NEW(Trainer);
    trainer->plan = *plan;
    outbox_init(&trainer->outbox, plan->lossless);
    if (!inbox_open(&trainer->inbox) || pthread_create(&trainer->thread, NULL, run, trainer) != 0) {
        error_set(error, ERROR_FAILED,
                  "cannot start the training thread: too many threads or open files");
        release(trainer);
        return NULL;
    }
    pthread_setname_np(trainer->thread, "nntui-train");
    return trainer;
}

void trainer_join(Trainer *trainer)
{
    pthread_join(trainer->thread, NULL);
    release(trainer);
}

bool trainer_send(Trainer *trainer, const Command *command)
{
    return inbox_send(&trainer->inbox, command);
}

bool trainer_receive(Trainer *trainer, Dispatch *dispatch)
{
    return outbox_receive(&trainer->outbox, dispatch);
}
