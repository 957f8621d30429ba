#include "train/edits.h"

#include "engine/crew.h"

#define NOTABLE_RATE_CHANGE 0.1

bool failure_is_survivable(const Error *error)
{
    return error->kind != ERROR_FAILED && error->kind != ERROR_UNTRUSTED;
}

/* Turns `wanted` from the present settings into those after the edit. */
static bool work_out(const Device *device, Edit edit, Settings *wanted, Error *error)
{
    const Setting *setting = edit.setting;
    /* Only a script sets `steps`, where 0 takes a resumed run back to counting epochs. */
    if (!(setting->live ? settings_set : settings_restore)(wanted, setting, edit.value, error)) {
        return false;
    }
    if (!setting_applies(setting, device)) {
        return error_input(error, "%s applies only on a GPU", setting->name);
    }
    if (wanted->precision == PRECISION_AUTO) {
        wanted->precision = device_usual_precision(device);
    }
    return true;
}

/* Switches to `wanted`, or fails and goes on as before. */
static bool adopt(Stepper *stepper, const Settings *wanted, Error *error)
{
    Engine *engine = &stepper->engine;
    Settings before = *engine->settings;
    ProgramKey old_key = engine_key(engine, PURPOSE_TRAIN, before.batch_size, PART_TRAIN);
    *engine->settings = *wanted;
    if (program_key_equal(old_key,
                          engine_key(engine, PURPOSE_TRAIN, wanted->batch_size, PART_TRAIN)) &&
        before.graph == wanted->graph) {
        return true;
    }

    if (!stepper_make_ready(stepper, error)) {
        *engine->settings = before;
        return false;
    }
    return true;
}

static Snapshot *snapshot_for_rewind(Stepper *stepper)
{
    Error error;
    Snapshot *snapshot = snapshot_take(&stepper->engine, &error);
    if (!snapshot) {
        outbox_notice(stepper->outbox, "warning", "this edit cannot be rewound: %s", error.text);
    }
    return snapshot;
}

/* Adopts `wanted`, and leaves the rewinder with the way back. */
static bool switch_over(Stepper *stepper, Rewinder *rewinder, Edit edit, const Settings *wanted,
                        Error *error)
{
    const Setting *setting = edit.setting;
    bool new_burst = edit.is_rewindable && rewinder_burst_is_over(rewinder);
    Snapshot *snapshot = new_burst ? snapshot_for_rewind(stepper) : NULL;
    bool adopted = adopt(stepper, wanted, error);
    if (!adopted && failure_is_survivable(error)) {
        snapshot_free(snapshot);
        return error_within(error, "%s stays %s", setting->name,
                            settings_text(stepper->engine.settings, setting).text);
    }
    if (new_burst) {
        rewinder_begin_burst(rewinder, snapshot);
    }
    if (!adopted) {
        /* A device that has failed may not give the state back, but the host has this copy. */
        if (edit.is_rewindable && error->kind == ERROR_FAILED) {
            rewinder_save_before_edit(rewinder);
        }
        return error_within(error, "%s=%s ended the run, which can be resumed without it",
                            setting->name, settings_text(wanted, setting).text);
    }
    if (edit.is_rewindable) {
        rewinder_extend_burst(rewinder);
    }
    return true;
}

static void log_edit(Stepper *stepper, const Setting *setting, const Settings *before,
                     const Snapshot *rewind_point)
{
    Engine *engine = &stepper->engine;
    Event *event = event_new(EVENT_EDIT);
    EditEvent *edit = &event->edit;
    edit->step = engine->position.steps + 1;
    schema_set_text(&edit->key, setting->name);
    edit->value = settings_value(engine->settings, setting);
    edit->previous = settings_value(before, setting);
    if (setting_changes_run(edit->key)) {
        engine->position.edits++;
        if (rewind_point) {
            edit->rewinds_to = some_integer(rewind_point->position.steps);
        }
    }
    outbox_hand_over(stepper->outbox, event);
}

/* The edited setting first, then those that it took along. */
static void log_edits(Stepper *stepper, const Setting *edited, const Settings *before,
                      const Snapshot *rewind_point)
{
    log_edit(stepper, edited, before, rewind_point);
    for (const Setting *other = settings_table; other < settings_table + SETTING_COUNT; other++) {
        if (other != edited && settings_differ(before, stepper->engine.settings, other)) {
            log_edit(stepper, other, before, rewind_point);
        }
    }
}

/* A schedule follows the share of the run that is done, so a new length moves the rate. */
static void warn_of_new_rate(Stepper *stepper, const Settings *before)
{
    Engine *engine = &stepper->engine;
    const Settings *now = engine->settings;
    if (now->epochs == before->epochs && now->steps == before->steps) {
        return;
    }
    double old_rate = engine_scheduled_rate(engine, before);
    double new_rate = engine_scheduled_rate(engine, now);
    if (fabs(new_rate - old_rate) > NOTABLE_RATE_CHANGE * old_rate) {
        outbox_notice(
            stepper->outbox, "warning",
            "the schedule now spans the run's new length, so the rate jumps from %.3g to %.3g; "
            "set lr or schedule to choose another",
            old_rate, new_rate);
    }
}

/* Drops the state that only made sense under the earlier settings. */
static bool drop_outdated_state(Engine *engine, const Settings *before, Error *error)
{
    const Settings *now = engine->settings;
    if (now->patience == 0 || now->patience > engine->position.stale_validations) {
        engine->position.stopped_early = 0;
    }
    if (now->optimizer == before->optimizer) {
        return true;
    }
    engine->position.updates = 0;
    return engine->backend->calls->write_state(engine->backend, STATE_OPTIMIZER, NULL, error) &&
           engine_share_state(engine, 1U << STATE_OPTIMIZER, error);
}

bool edit_apply(Stepper *stepper, Rewinder *rewinder, Edit edit, Error *error)
{
    Engine *engine = &stepper->engine;
    const Setting *setting = edit.setting;
    Settings before = *engine->settings;
    if (edit.was) {
        if (!settings_set(&before, setting, edit.was, error)) {
            return false;
        }
        if (settings_differ(&before, engine->settings, setting)) {
            log_edit(stepper, setting, &before, NULL);
        }
        return true;
    }

    Settings wanted = before;
    if (!work_out(&engine->backend->device, edit, &wanted, error)) {
        return false;
    }
    bool pins = setting_follows_optimizer(setting) && !settings_is_given(&before, setting);
    if (!pins && !settings_differ(&before, &wanted, setting)) {
        return true;
    }
    settings_follow_optimizer(&wanted);
    if (!engine_check_settings(engine, &wanted, error) ||
        !switch_over(stepper, rewinder, edit, &wanted, error)) {
        return false;
    }
    log_edits(stepper, setting, &before, rewinder->before_edit);
    warn_of_new_rate(stepper, &before);
    return drop_outdated_state(engine, &before, error);
}
