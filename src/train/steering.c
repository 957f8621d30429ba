#include "train/steering.h"

#include "train/edits.h"
#include "train/insight.h"

#define RECOVERY_RATE_FACTOR 0.3

static bool set(Steering *steering, const Command *command, Error *error)
{
    bool changes_run = setting_changes_run(command->setting->name);
    Edit edit = {command->setting, command->value,
                 .is_rewindable = !steering->stepper->diverged && changes_run};
    return edit_apply(steering->stepper, steering->rewinder, edit, error);
}

static bool save(Stepper *stepper, Error *error)
{
    return stepper->diverged ? error_input(error, "a diverged state is never saved")
                             : stepper_save(stepper, SAVE_LATEST, error);
}

static bool undo_edit(Rewinder *rewinder, Error *error)
{
    return rewinder->before_edit ? rewinder_go_back(rewinder, rewinder->before_edit, error)
                                 : error_input(error, "there is no edit to rewind");
}

static bool recover(Stepper *stepper, Rewinder *rewinder, Error *error)
{
    const Snapshot *snapshot = rewinder_recovery_point(rewinder);
    if (!stepper->diverged || !snapshot) {
        return error_input(error, "there is nothing to recover from");
    }
    double rate = RECOVERY_RATE_FACTOR * fmin(snapshot->settings.lr, stepper->engine.settings->lr);
    Label value = text_label("%.3g", rate);
    Edit lower_rate = {.setting = setting_find("lr", NULL), .value = value.text};
    return rewinder_go_back(rewinder, snapshot, error) &&
           edit_apply(stepper, rewinder, lower_rate, error);
}

static bool diagnose(Steering *steering, Diagnostic *diagnostic, Error *error)
{
    steering->is_diagnosing = true;
    Event *result = diagnostic(&steering->stepper->engine, error);
    steering->is_diagnosing = false;
    if (result) {
        outbox_hand_over(steering->stepper->outbox, result);
    }
    return result != NULL;
}

static bool carry_out(Steering *steering, const Command *command, Error *error)
{
    switch (command->kind) {
    case COMMAND_SET:
        return set(steering, command, error);
    case COMMAND_SAVE:
        return save(steering->stepper, error);
    case COMMAND_STOP:
        steering->is_stopping = true;
        return true;
    case COMMAND_REWIND:
        return undo_edit(steering->rewinder, error);
    case COMMAND_RECOVER:
        return recover(steering->stepper, steering->rewinder, error);
    case COMMAND_WATCH:
    case COMMAND_UNWATCH:
        steering->is_watched = command->kind == COMMAND_WATCH;
        return true;
    case COMMAND_HOLD:
    case COMMAND_RELEASE:
        steering->is_held = command->kind == COMMAND_HOLD;
        return true;
    case COMMAND_INSPECT:
        return diagnose(steering, insight_layers, error);
    case COMMAND_DIAGNOSE:
        return diagnose(steering, command->diagnostic, error);
    default:
        return true;
    }
}

/* `failure` is NULL if the command was carried out. */
static void reply(Outbox *outbox, int64_t request, const Error *failure)
{
    ReplyEvent answer = {
        .request = some_integer(request),
        .ok = !failure,
        .text = failure ? failure->text : "",
        .ends_run = failure && !failure_is_survivable(failure),
    };
    outbox_send(outbox, &(Event){EVENT_REPLY, .reply = answer});
}

bool steering_obey(Steering *steering, Error *error)
{
    Outbox *outbox = steering->stepper->outbox;
    for (Command command; !steering->is_stopping && inbox_take(steering->inbox, &command);) {
        if (!stepper_settle(steering->stepper, error)) {
            return false;
        }
        Error failure;
        bool done = carry_out(steering, &command, &failure);
        if (command.request) {
            reply(outbox, command.request, done ? NULL : &failure);
        }
        if (!done && !failure_is_survivable(&failure)) {
            *error = failure;
            return false;
        }
        if (!done && failure.kind != ERROR_CANCELLED) {
            outbox_notice(outbox, "warning", "%s", failure.text);
        }
    }
    return true;
}

bool steering_follow_script(Steering *steering, Error *error)
{
    Stepper *stepper = steering->stepper;
    const EventList *script = steering->script;
    for (; script && steering->script_position < script->count; steering->script_position++) {
        const EditEvent *next = &script->items[steering->script_position]->edit;
        if (next->step > stepper->engine.position.steps + 1) {
            return true;
        }
        const Setting *setting = setting_find(next->key, error);
        if (!setting || !stepper_settle(stepper, error)) {
            return false;
        }
        bool applies = setting_applies(setting, &stepper->engine.backend->device);
        SettingText value = setting_text_of_value(next->value);
        SettingText was = setting_text_of_value(next->previous);
        bool is_made =
            next->step == 0 && next->previous; /* by resuming, and not by a logged step */
        Edit edit = {.setting = setting, .value = value.text, .was = is_made ? was.text : NULL};
        if (applies && !edit_apply(stepper, steering->rewinder, edit, error)) {
            return false;
        }
    }
    return true;
}

bool steering_is_interrupted(Steering *steering)
{
    Command command;
    for (size_t depth = 0; inbox_peek(steering->inbox, depth, &command); depth++) {
        steering->is_stopping |= command.kind == COMMAND_STOP;
        if (steering->is_stopping || (command.kind == COMMAND_CANCEL && steering->is_diagnosing)) {
            return true;
        }
    }
    return false;
}
