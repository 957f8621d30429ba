#include "run/run_status.h"

#include <time.h>
#include <unistd.h>

static void keep_epoch(EpochEvent **slot, const EpochEvent *epoch)
{
    schema_free(&epoch_schema, *slot);
    *slot = schema_clone(&epoch_schema, epoch);
}

void run_status_init(RunStatus *status, const RunFolder *folder, const EpochEvent *last_epoch,
                     const EpochEvent *best_epoch)
{
    *status = (RunStatus){.folder = folder, .settings = settings_default()};
    keep_epoch(&status->last_epoch, last_epoch);
    keep_epoch(&status->best_epoch, best_epoch);
}

void run_status_free(RunStatus *status)
{
    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        event_free(status->views[kind]);
    }
    schema_free(&epoch_schema, status->last_epoch);
    schema_free(&epoch_schema, status->best_epoch);
}

void run_status_add_steps(RunStatus *status, const StepTally *steps)
{
    status->last_steps = *steps;
}

static void note_settings(RunStatus *status, const Event *event)
{
    settings_follow_event(&status->settings, event);
    if (status->settings.paused != status->paused) {
        status->paused = status->settings.paused;
        status->next_heartbeat_at = 0;
    }
    status->edits += event->kind == EVENT_EDIT && setting_changes_run(event->edit.key);
}

static void note_epoch(RunStatus *status, const EpochEvent *epoch)
{
    keep_epoch(&status->last_epoch, epoch);
    if (epoch->best) {
        keep_epoch(&status->best_epoch, epoch);
    }
}

static void note_branch(RunStatus *status, const BranchPoint *from)
{
    status->last_steps.step = from->step;
    status->edits = from->edits;
    event_keep(&status->views[EVENT_DIVERGED], NULL);
}

static void forget_epoch_after(EpochEvent **slot, int64_t step)
{
    if (*slot && (*slot)->step.value > step) {
        keep_epoch(slot, NULL);
    }
}

/* Returns whether there was one. */
static bool forget_view_after(RunStatus *status, EventKind kind, int64_t step)
{
    Event *view = status->views[kind];
    bool is_later =
        view && (kind == EVENT_SAMPLE ? view->sample.step : view->evaluation.step) > step;
    if (is_later) {
        event_keep(&status->views[kind], NULL);
    }
    return is_later;
}

static bool forget_views_after(RunStatus *status, int64_t step)
{
    bool had_sample = forget_view_after(status, EVENT_SAMPLE, step);
    return forget_view_after(status, EVENT_EVALUATION, step) || had_sample;
}

/* Only one best checkpoint is kept. So when a rewind abandons it there is none, and `predict` uses
 * the last, until the next validation. The files are mended at once, in case the run is killed. */
static void forget_scores_after(RunStatus *status, int64_t step)
{
    forget_epoch_after(&status->last_epoch, step);
    forget_epoch_after(&status->best_epoch, step);
    status->next_heartbeat_at = 0;
    if (forget_views_after(status, step)) {
        run_status_write_views(status);
    }
}

void run_status_add_history(RunStatus *status, const Event *event)
{
    note_settings(status, event);
    if (event_scores(event)) {
        note_epoch(status, event_scores(event));
    } else if (event_branch_point(event)) {
        note_branch(status, event_branch_point(event));
    }
    if (event->kind == EVENT_START) {
        status->ranks = event->start.circumstances.ranks;
    } else if (event->kind == EVENT_REWIND) {
        status->last_steps.share_done = event->rewind.progress.value;
        forget_scores_after(status, event->rewind.from.step);
    }
}

const EpochEvent *run_status_kept_epoch(const RunStatus *status)
{
    return status_kept_epoch(&(StoredStatus){.last_epoch = status->last_epoch,
                                             .best_epoch = status->best_epoch,
                                             .keeps_best = settings_keep_best(&status->settings)});
}

static void recall_view(void *status, const Event *view)
{
    if (view->kind == EVENT_EVALUATION || view->kind == EVENT_PROFILE ||
        view->kind == EVENT_SAMPLE) {
        run_status_add_view(status, view);
    }
}

void run_status_recall_views(RunStatus *status, int64_t step)
{
    views_read(folder_file(status->folder, RUN_VIEWS).text, recall_view, status);
    forget_views_after(status, step);
}

void run_status_add_view(RunStatus *status, const Event *event)
{
    event_keep(&status->views[event->kind], event);
}

bool run_status_beat(RunStatus *status, double now)
{
    if (now < status->next_heartbeat_at) {
        return false;
    }
    status->next_heartbeat_at = now + HEARTBEAT_SECONDS;
    run_status_write(status, status->paused ? "paused" : "running");
    return true;
}

void run_status_write(const RunStatus *status, const char *state)
{
    char host[256];
    host_name(host);
    StoredStatus stored = {
        .state = state,
        .pid = some_integer(getpid()),
        .heartbeat = some_integer(time(NULL)),
        .host = host,
        .ranks = status->ranks,
        .step = status->last_steps.step,
        .progress = status->last_steps.share_done,
        .edits = status->edits,
        .last_epoch = status->last_epoch,
        .best_epoch = status->best_epoch,
        .keeps_best = settings_keep_best(&status->settings),
    };
    Error ignored;
    if (*status->folder->path.text) {
        schema_save(&status_schema, &stored, folder_file(status->folder, RUN_STATUS).text,
                    &ignored);
    }
}

void run_status_write_views(const RunStatus *status)
{
    Error ignored;
    if (*status->folder->path.text) {
        views_save(status->views, folder_file(status->folder, RUN_VIEWS).text, &ignored);
    }
}
