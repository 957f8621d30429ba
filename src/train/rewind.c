#include "train/rewind.h"

#include "base/clock.h"

/* Edits closer together than this are one edit, as far as rewinding goes. */
#define BURST_SECONDS 1.5

/* A finite state is kept this often, or less if copying it would cost more than 1 part in 200. */
#define FINITE_STATE_SECONDS 2.0
#define FINITE_STATE_COST_RATIO 200

void rewinder_init(Rewinder *rewinder, Stepper *stepper, EpochJudge *judge)
{
    *rewinder = (Rewinder){.stepper = stepper, .judge = judge, .last_edit_at = -INFINITY};
}

void rewinder_free(Rewinder *rewinder)
{
    snapshot_free(rewinder->before_edit);
    snapshot_free(rewinder->finite[0]);
    snapshot_free(rewinder->finite[1]);
}

static void replace(Snapshot **slot, Snapshot *snapshot)
{
    snapshot_free(*slot);
    *slot = snapshot;
}

bool rewinder_burst_is_over(const Rewinder *rewinder)
{
    return clock_now() - rewinder->last_edit_at > BURST_SECONDS;
}

void rewinder_begin_burst(Rewinder *rewinder, Snapshot *before)
{
    replace(&rewinder->before_edit, before);
}

void rewinder_extend_burst(Rewinder *rewinder)
{
    rewinder->last_edit_at = clock_now();
}

void rewinder_save_before_edit(Rewinder *rewinder)
{
    if (rewinder->before_edit) {
        stepper_hand_over(rewinder->stepper, rewinder->before_edit, SAVE_LATEST);
        rewinder->before_edit = NULL;
    }
}

bool rewinder_keep_finite_state(Rewinder *rewinder, Error *error)
{
    Stepper *stepper = rewinder->stepper;
    if (clock_now() < rewinder->next_finite_at) {
        return true;
    }
    if (!stepper_settle(stepper, error)) {
        return false;
    }

    double started = clock_now();
    Error ignored;
    Snapshot *snapshot = stepper->diverged ? NULL : snapshot_take(&stepper->engine, &ignored);
    if (snapshot && snapshot_is_finite(snapshot)) {
        replace(&rewinder->finite[0], rewinder->finite[1]);
        rewinder->finite[1] = snapshot;
    } else {
        snapshot_free(snapshot);
    }
    double now = clock_now();
    rewinder->next_finite_at =
        now + fmax(FINITE_STATE_SECONDS, FINITE_STATE_COST_RATIO * (now - started));
    return true;
}

const Snapshot *rewinder_recovery_point(const Rewinder *rewinder)
{
    /* The newest finite state may already be on its way out, so take the one before. An edit since
     * then is the likely cause, and the state just before it loses less. */
    const Snapshot *older = rewinder->finite[0] ? rewinder->finite[0] : rewinder->finite[1];
    const Snapshot *edited = rewinder->before_edit;
    bool edit_is_better = edited && (!older || edited->position.steps >= older->position.steps);
    return edit_is_better && snapshot_is_finite(edited) ? edited : older;
}

static bool abandons_best(const Position *now, const Position *then)
{
    return now->best_loss < then->best_loss || isnan(now->best_loss) != isnan(then->best_loss);
}

static void report_rewind(const Stepper *stepper)
{
    const Engine *engine = &stepper->engine;
    Event *event = event_new(EVENT_REWIND);
    event->rewind.from = (BranchPoint){
        .step = engine->position.steps, .branch = stepper->branch, .edits = engine->position.edits};
    event->rewind.settings = settings_to_json(engine->settings);
    event->rewind.epoch = some_integer(engine->position.epochs + (engine->position.cursor > 0));
    event->rewind.progress = some_number(engine_share_done(engine));
    outbox_hand_over(stepper->outbox, event);
}

bool rewinder_go_back(Rewinder *rewinder, const Snapshot *snapshot, Error *error)
{
    Stepper *stepper = rewinder->stepper;
    if (abandons_best(&stepper->engine.position, &snapshot->position)) {
        judge_lose_best(rewinder->judge);
    }
    Settings *settings = stepper->engine.settings;
    const Setting *prompt = setting_find("sample_prompt", NULL);
    SettingText kept_prompt = settings_text(settings, prompt);
    if (!snapshot_restore(&stepper->engine, snapshot, error) ||
        (!text_equal(settings->sample_prompt, kept_prompt.text) &&
         !settings_set(settings, prompt, kept_prompt.text, error))) {
        return false;
    }
    stepper->diverged = false;
    stepper->branch++;
    report_rewind(stepper);

    /* Every snapshot in memory, and the checkpoints on disk, may belong to the abandoned branch. */
    rewinder_free(rewinder);
    rewinder_init(rewinder, stepper, rewinder->judge);
    return stepper_make_ready(stepper, error) && stepper_save(stepper, SAVE_LATEST, error);
}
