#include "run/saver.h"

#include "base/clock.h"
#include "model/weights.h"

#include <pthread.h>
#include <string.h>

enum {
    MAX_WAITING = 64
};

#define MAX_WAITING_BYTES (256 * MEBIBYTE)

/* A small model may improve hundreds of times a second; only the latest best matters. */
#define BEST_SECONDS 10.0

struct Saver {
    SaverPlan plan;
    pthread_t thread;
    double next_best_at;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    Snapshot *waiting[MAX_WAITING];
    int waiting_count;
    Snapshot *best;
    Snapshot *final;
    bool finishing;
    SaverResult result;
};

static void report(Saver *saver, Event event)
{
    pthread_mutex_lock(&saver->mutex);
    event_list_add(&saver->result.events, &event);
    pthread_mutex_unlock(&saver->mutex);
}

/* What resuming, or `predict`, would find now. Its path is "" if there is nothing. */
static CheckpointInfo find_stored(const Saver *saver, bool best)
{
    CheckpointInfo info = {0};
    if (*saver->plan.folder->path.text) {
        Error ignored;
        Path folder = folder_file(saver->plan.folder, "");
        Story story = story_read(folder.text);
        checkpoint_find(folder.text, &story, best, &info, &(Progress){0}, &ignored);
        story_free(&story);
    }
    return info;
}

static bool write_checkpoint(Saver *saver, const Snapshot *snapshot, bool best, Error *error)
{
    const RunFolder *folder = saver->plan.folder;
    Path written;
    if (!*folder->path.text) {
        return true;
    }
    if (!checkpoint_write(folder_file(folder, "").text, saver->plan.model, saver->plan.frozen,
                          snapshot, best, &written, error)) {
        folder_reword(folder, error->text, sizeof error->text);
        if (folder_is_deleted(folder)) {
            error_set(error, ERROR_FAILED, "%s was deleted", folder->path.text);
        }
        CheckpointInfo stored = find_stored(saver, false);
        Label earlier = *stored.path.text ? text_label("earlier ones are intact, up to step %lld",
                                                       (long long)stored.position.steps)
                                          : text_label("there is no earlier one");
        return error_within(error, "no %scheckpoint at step %lld, and %s", best ? "best " : "",
                            (long long)snapshot->position.steps, earlier.text);
    }
    if (!best) {
        Path path =
            path_format("%s/" RUN_CHECKPOINTS "/%s", folder->path.text, path_name(written.text));
        report(saver,
               (Event){EVENT_CHECKPOINT, .checkpoint = {snapshot->position.steps, path.text}});
    }
    return true;
}

/* A dataset may have been rewritten under the steps that led here. */
static bool is_fit_to_save(const Snapshot *snapshot, Error *error)
{
    file_inspect_mappings();
    return file_mappings_are_intact(error) &&
           (snapshot_is_finite(snapshot) ||
            error_input(error, "the state is not finite, so it is not saved"));
}

/* With early stopping, the weights worth having are the best ones. */
static bool export_weights(const Saver *saver, const Snapshot *final, Error *error)
{
    const SaverPlan *plan = &saver->plan;
    CheckpointInfo best =
        settings_keep_best(&final->settings) ? find_stored(saver, true) : (CheckpointInfo){0};
    Snapshot *stored =
        *best.path.text ? checkpoint_read(&best, plan->model, plan->frozen, error) : NULL;
    Weights weights = frozen_copy_weights(plan->frozen, plan->model, stored ? stored : final);
    bool saved = weights_save(plan->model, plan->weights_path, weights, error);
    snapshot_free(stored);
    return saved;
}

static bool is_where_it_resumed(const Saver *saver, const Snapshot *final)
{
    const CheckpointInfo *resumed = saver->plan.resumed;
    return *resumed->path.text && final->position.steps == resumed->position.steps &&
           final->position.epochs == resumed->position.epochs &&
           final->position.owes_validation == resumed->position.owes_validation &&
           final->position.edits == resumed->position.edits && file_exists(resumed->path.text);
}

static void fail_finally(Saver *saver, const Error *error)
{
    report(saver, event_notice("error", error->text));
    saver->result.failed = true;
    saver->result.failure = *error;
}

static void write_final(Saver *saver, const Snapshot *final)
{
    Error error;
    if (!is_fit_to_save(final, &error)) {
        saver->result.diverged = error.kind == ERROR_INPUT;
        if (saver->result.diverged) {
            report(saver, event_notice("warning", error.text));
        } else {
            fail_finally(saver, &error);
        }
        return;
    }
    if (!is_where_it_resumed(saver, final) && !write_checkpoint(saver, final, false, &error)) {
        fail_finally(saver, &error);
    }
    if (*saver->plan.weights_path && !export_weights(saver, final, &error)) {
        fail_finally(saver, &error);
    }
}

static Snapshot *take_oldest(Saver *saver)
{
    Snapshot *oldest = saver->waiting[0];
    memmove(saver->waiting, saver->waiting + 1,
            (size_t)--saver->waiting_count * sizeof(Snapshot *));
    return oldest;
}

/* Waits for work. NULL means that only the final snapshot is left. */
static Snapshot *next_snapshot(Saver *saver, bool *best)
{
    Snapshot *snapshot = NULL;
    pthread_mutex_lock(&saver->mutex);
    for (;;) {
        /* A checkpoint records the best loss so far, so that best must be on disk before it. */
        *best = saver->best && (saver->finishing || saver->waiting_count > 0 ||
                                clock_now() >= saver->next_best_at);
        if (*best) {
            snapshot = saver->best;
            saver->best = NULL;
            saver->next_best_at = clock_now() + BEST_SECONDS;
        } else if (saver->waiting_count > 0) {
            snapshot = take_oldest(saver);
        }
        if (snapshot || saver->finishing) {
            break;
        }
        struct timespec soon = {time(NULL) + 2, 0};
        pthread_cond_timedwait(&saver->changed, &saver->mutex, &soon);
    }
    pthread_mutex_unlock(&saver->mutex);
    return snapshot;
}

static void *run(void *argument)
{
    Saver *saver = argument;
    bool best = false;
    for (Snapshot *snapshot; (snapshot = next_snapshot(saver, &best)); snapshot_free(snapshot)) {
        Error error;
        if (!is_fit_to_save(snapshot, &error) || !write_checkpoint(saver, snapshot, best, &error)) {
            report(saver, event_notice("warning", error.text));
        }
    }
    if (saver->final) {
        write_final(saver, saver->final);
        snapshot_free(saver->final);
    }
    return NULL;
}

Saver *saver_start(SaverPlan plan, Error *error)
{
    Saver *saver = NEW(Saver);
    saver->plan = plan;
    saver->next_best_at = clock_now() + BEST_SECONDS;
    pthread_mutex_init(&saver->mutex, NULL);
    pthread_cond_init(&saver->changed, NULL);
    if (pthread_create(&saver->thread, NULL, run, saver) != 0) {
        error_set(error, ERROR_FAILED, "cannot start the thread that saves checkpoints");
        free(saver);
        return NULL;
    }
    pthread_setname_np(saver->thread, "nntui-save");
    return saver;
}

void saver_submit(Saver *saver, Snapshot *snapshot, SaveKind kind)
{
    pthread_mutex_lock(&saver->mutex);
    if (kind == SAVE_LATEST) {
        int64_t room =
            clamped((int64_t)(MAX_WAITING_BYTES / snapshot->block.bytes), 1, MAX_WAITING);
        while (saver->waiting_count >= room) {
            snapshot_free(take_oldest(saver));
        }
        saver->waiting[saver->waiting_count++] = snapshot;
        pthread_cond_signal(&saver->changed);
    } else {
        Snapshot **slot = kind == SAVE_BEST ? &saver->best : &saver->final;
        snapshot_free(*slot);
        *slot = snapshot;
    }
    pthread_mutex_unlock(&saver->mutex);
}

EventList saver_take_events(Saver *saver)
{
    pthread_mutex_lock(&saver->mutex);
    EventList events = saver->result.events;
    saver->result.events = (EventList){0};
    pthread_mutex_unlock(&saver->mutex);
    return events;
}

SaverResult saver_finish(Saver *saver)
{
    pthread_mutex_lock(&saver->mutex);
    saver->finishing = true;
    pthread_cond_signal(&saver->changed);
    pthread_mutex_unlock(&saver->mutex);
    pthread_join(saver->thread, NULL);

    SaverResult result = saver->result;
    pthread_cond_destroy(&saver->changed);
    pthread_mutex_destroy(&saver->mutex);
    free(saver);
    return result;
}
