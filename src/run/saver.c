#include "run/saver.h"

#include "base/clock.h"
#include "model/weights.h"
#include "run/checkpoint.h"

#include <pthread.h>
#include <string.h>

enum {
    MAX_WAITING = 64
};

#define MAX_WAITING_BYTES (256 * MEBIBYTE)

/* A small model may improve hundreds of times a second; only the latest best matters. */
#define BEST_SECONDS 10.0

struct Saver {
    Path folder;
    Path weights_path;
    const Model *model;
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

static void report(Saver *saver, json_t *record)
{
    pthread_mutex_lock(&saver->mutex);
    saver->result.records = saver->result.records ? saver->result.records : json_array();
    json_array_append_new(saver->result.records, record);
    pthread_mutex_unlock(&saver->mutex);
}

/* Returns whether the state was finite. */
static bool write_checkpoint(Saver *saver, const Snapshot *snapshot, bool best)
{
    if (!snapshot_is_finite(snapshot)) {
        report(saver, notice_record("warning", "the state is not finite, so it is not saved"));
        return false;
    }
    Path written;
    Error error;
    if (!*saver->folder.text) {
        return true;
    }
    if (!checkpoint_write(saver->folder.text, saver->model, snapshot, best, &written, &error)) {
        error_add_context(&error, "no checkpoint at step %lld; earlier ones are intact",
                          (long long)snapshot->position.steps);
        report(saver, notice_record("warning", error.text));
    } else if (!best) {
        json_t *record = record_new("checkpoint");
        record_set_integer(record, "step", snapshot->position.steps);
        record_set_text(record, "path", written.text);
        report(saver, record);
    }
    return true;
}

/* With early stopping, the weights worth having are the best ones. */
static bool export_weights(const Saver *saver, const Snapshot *final, Error *error)
{
    CheckpointInfo best = {0};
    if (final->settings.patience > 0 && *saver->folder.text) {
        checkpoint_find(saver->folder.text, true, &best, &(Progress){0}, error);
    }
    Snapshot *stored = *best.path.text ? checkpoint_read(&best, saver->model, error) : NULL;
    bool saved = weights_save(saver->model, saver->weights_path.text,
                              snapshot_weights(stored ? stored : final), error);
    snapshot_free(stored);
    return saved;
}

static void write_final(Saver *saver, const Snapshot *final)
{
    Error error;
    bool finite = write_checkpoint(saver, final, false);
    bool failed = finite && *saver->weights_path.text && !export_weights(saver, final, &error);
    if (failed) {
        report(saver, notice_record("error", error.text));
    }
    saver->result.diverged = !finite;
    saver->result.weights_failed = failed;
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
        write_checkpoint(saver, snapshot, best);
    }
    if (saver->final) {
        write_final(saver, saver->final);
        snapshot_free(saver->final);
    }
    return NULL;
}

Saver *saver_start(const char *run_folder, const char *weights_path, const Model *model,
                   Error *error)
{
    Saver *saver = NEW(Saver);
    saver->folder = path_format("%s", run_folder);
    saver->weights_path = path_format("%s", weights_path);
    saver->model = model;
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

json_t *saver_take_records(Saver *saver)
{
    pthread_mutex_lock(&saver->mutex);
    json_t *records = saver->result.records;
    saver->result.records = NULL;
    pthread_mutex_unlock(&saver->mutex);
    return records;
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
