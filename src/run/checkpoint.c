#include "run/checkpoint.h"

#include "base/checksum.h"
#include "model/frozen.h"
#include "model/weights.h"
#include "run/folder.h"
#include "train/events.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define STATE_FILE "state.json"
#define OPTIMIZER_FILE "optimizer.safetensors"
#define UNFINISHED "unfinished"

enum {
    KEPT_LATEST = 3,
    KEPT_BEST = 1,
    SCALER_FIELDS = 3, /* the last of a position's; stored once the run has scaled its loss */
};

/* The optimizer's file holds these for every trainable tensor: the third only if it is pending, and
 * the last only if the file of weights has their average. */
static const char *const moment_prefixes[] = {"first_moment.", "second_moment.", "accumulated.",
                                              "latest."};

#define FIELD(name, is_count)                                                                      \
    {                                                                                              \
#name, offsetof(Position, name), is_count                                                  \
    }
static const struct {
    const char *name;
    size_t offset;
    bool is_count;
} position_fields[] = {
    FIELD(steps, true),           FIELD(epochs, true),
    FIELD(cursor, true),          FIELD(updates, true),
    FIELD(pending_batches, true), FIELD(pending_samples, true),
    FIELD(edits, true),           FIELD(stale_validations, true),
    FIELD(epoch_loss, false),     FIELD(epoch_weight, false),
    FIELD(epoch_seconds, false),  FIELD(best_loss, false),
    FIELD(stopped_early, true),   FIELD(owes_validation, true),
    FIELD(average_weight, false), FIELD(loss_scale, false),
    FIELD(calm_updates, true),    FIELD(skipped_updates, true),
};

static int stored_field_count(bool has_scaled)
{
    return COUNT_OF(position_fields) - (has_scaled ? 0 : SCALER_FIELDS);
}

static float *moment_values(const Model *model, const Snapshot *snapshot, int moment,
                            const Parameter *tensor)
{
    float *const *state = snapshot->state;
    float *const starts[COUNT_OF(moment_prefixes)] = {
        state[STATE_OPTIMIZER], state[STATE_OPTIMIZER] + model->store.trainable_floats,
        state[STATE_ACCUMULATED], state[STATE_AVERAGE] ? state[STATE_PARAMETERS] : NULL};
    float *start = starts[moment];
    return parameter_trains(tensor) && start ? start + tensor->offset : NULL;
}

static bool write_weights(const char *path, const Model *model, const FrozenCopy *frozen,
                          const Snapshot *snapshot, Error *error)
{
    Weights weights = frozen_copy_weights(frozen, model, snapshot);
    return frozen->is_apart ? frozen_save_rest(model, path, weights, frozen->checksum, error)
                            : weights_save(model, path, weights, error);
}

static bool write_optimizer(const char *path, const Model *model, const Snapshot *snapshot,
                            Error *error)
{
    OutgoingTensor *tensors = NULL;
    int count = 0;
    for (int moment = 0; moment < COUNT_OF(moment_prefixes); moment++) {
        for (int i = 0; i < model->store.count; i++) {
            const float *values =
                moment_values(model, snapshot, moment, &model->store.parameters[i]);
            if (values) {
                *APPEND(tensors, count) =
                    (OutgoingTensor){moment_prefixes[moment], model->store.parameters[i].name,
                                     &model->store.parameters[i], .values = values};
            }
        }
    }
    bool written = safetensors_write(path, tensors, count, error);
    free(tensors);
    return written;
}

static bool read_optimizer(const char *path, const Model *model, Snapshot *snapshot, Error *error)
{
    Safetensors file;
    bool read = safetensors_open(&file, path, error);
    for (int moment = 0; read && moment < COUNT_OF(moment_prefixes); moment++) {
        for (int i = 0; read && i < model->store.count; i++) {
            const Parameter *tensor = &model->store.parameters[i];
            float *values = moment_values(model, snapshot, moment, tensor);
            Phrase name;
            TEXT_FORMAT(name.text, "%s%s", moment_prefixes[moment], tensor->name);
            const StoredTensor *stored = values ? safetensors_find(&file, name.text) : NULL;
            if (stored && safetensors_same_shape(stored, tensor)) {
                safetensors_read(stored, tensor, values);
            } else if (values) {
                read = error_input(error, "%s: tensor '%s' is missing or has another shape", path,
                                   name.text);
            }
        }
    }
    safetensors_close(&file);
    return read;
}

/* Of the counters, by their names, and of the settings as text: not of how the JSON is spelled. */
static int64_t state_checksum(const json_t *state)
{
    uLong checksum = 0;
    const char *const sections[] = {"position", "settings"};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach (json_object_get(state, sections[i]), key, value) {
            SettingText text = setting_text_of_value(value);
            checksum ^= crc32_z(crc32_z(0, (const Bytef *)key, strlen(key)),
                                (const Bytef *)text.text, strlen(text.text));
        }
    }
    return (int64_t)checksum;
}

static json_t *checksums_of(const char *folder, const json_t *state)
{
    json_t *checksums = json_object();
    record_set_integer(checksums, CHECKPOINT_WEIGHTS,
                       file_checksum(path_join(folder, CHECKPOINT_WEIGHTS).text));
    record_set_integer(checksums, OPTIMIZER_FILE,
                       file_checksum(path_join(folder, OPTIMIZER_FILE).text));
    record_set_integer(checksums, STATE_FILE, state_checksum(state));
    return checksums;
}

static bool write_state(const char *folder, int format, const Snapshot *snapshot, Error *error)
{
    json_t *position = json_object();
    for (int i = 0; i < stored_field_count(position_has_scaled(&snapshot->position)); i++) {
        const void *field = (const char *)&snapshot->position + position_fields[i].offset;
        json_object_set_new(position, position_fields[i].name,
                            position_fields[i].is_count
                                ? json_integer(*(const int64_t *)field)
                                : record_make_number(*(const double *)field));
    }
    record_set_integer(position, "branch", snapshot->branch);
    json_t *state = json_pack("{sisoso}", "format", format, "position", position, "settings",
                              settings_to_json(&snapshot->settings));
    json_object_set_new(state, "crc32", checksums_of(folder, state));
    bool written = record_save(state, path_join(folder, STATE_FILE).text, error);
    json_decref(state);
    return written;
}

static bool read_state(CheckpointInfo *info, Error *error)
{
    json_t *state = record_load(path_join(info->path.text, STATE_FILE).text, error);
    if (!state) {
        return false;
    }
    json_t *actual = checksums_of(info->path.text, state);
    bool intact = true;
    const char *name = NULL;
    json_t *checksum = NULL;
    json_object_foreach (actual, name, checksum) {
        if (intact &&
            !json_equal(checksum, json_object_get(json_object_get(state, "crc32"), name))) {
            intact = error_input(error, "%s does not match its checksum", name);
        }
    }
    json_decref(actual);

    const json_t *position = json_object_get(state, "position");
    info->branch = json_object_get(position, "branch")
                       ? (int)clamped(record_integer(position, "branch"), 0, INT_MAX - 2)
                       : UNKNOWN_BRANCH;
    int field_count = stored_field_count(json_object_get(position, "loss_scale") != NULL);
    for (int i = 0; intact && i < field_count; i++) {
        void *field = (char *)&info->position + position_fields[i].offset;
        if (!position_fields[i].is_count) {
            *(double *)field = record_number(position, position_fields[i].name);
            continue;
        }
        int64_t count = *(int64_t *)field = record_integer(position, position_fields[i].name);
        intact = (count >= 0 && count < INT64_MAX / 2) ||
                 error_input(error, "'%s' is out of range", position_fields[i].name);
    }
    intact =
        intact && settings_from_json(&info->settings, json_object_get(state, "settings"), error);
    json_decref(state);
    return intact;
}

/* Names are "000012-step-3400" and "000011-best-3000". */
static bool is_of_kind(const char *name, bool best)
{
    return isdigit((unsigned char)*name) && strstr(name, best ? "-best-" : "-step-");
}

static int by_number(const void *a, const void *b)
{
    long long first = strtoll(*(char *const *)a, NULL, 10);
    long long second = strtoll(*(char *const *)b, NULL, 10);
    return (first > second) - (first < second);
}

static Listing list_in_order(const char *folder)
{
    Listing listing;
    Error ignored;
    if (file_list(&listing, folder, &ignored) && listing.count > 0) {
        qsort(listing.names, (size_t)listing.count, sizeof *listing.names, by_number);
    }
    return listing;
}

static void prune(const char *folder, const Listing *earlier, bool best)
{
    int kept = 1;
    for (int i = earlier->count - 1; i >= 0; i--) {
        if (is_of_kind(earlier->names[i], best) && ++kept > (best ? KEPT_BEST : KEPT_LATEST)) {
            /* Renamed first, so that no half-removed checkpoint is ever seen. */
            Path doomed = path_join(folder, UNFINISHED);
            rename(path_join(folder, earlier->names[i]).text, doomed.text);
            file_remove_tree(doomed.text);
        }
    }
}

bool checkpoint_write(const char *run_folder, const Model *model, FrozenCopy *frozen,
                      const Snapshot *snapshot, bool best, Path *written, Error *error)
{
    Path folder = path_join(run_folder, RUN_CHECKPOINTS);
    Path draft = path_join(folder.text, UNFINISHED);
    file_remove_tree(draft.text);
    Listing earlier = list_in_order(folder.text);
    long long newest = earlier.count > 0 ? strtoll(earlier.names[earlier.count - 1], NULL, 10) : 0;
    *written = path_format("%s/%06lld-%s-%lld", folder.text,
                           (long long)clamped(newest, 0, INT64_MAX - 1) + 1, best ? "best" : "step",
                           (long long)snapshot->position.steps);

    int format = frozen->is_apart ? RUN_FORMAT_FROZEN_APART : RUN_FORMAT_WHOLE;
    bool done =
        (!frozen->is_apart || frozen_copy_store(frozen, model, run_folder, error)) &&
        file_make_folders(draft.text, error) &&
        write_weights(path_join(draft.text, CHECKPOINT_WEIGHTS).text, model, frozen, snapshot,
                      error) &&
        write_optimizer(path_join(draft.text, OPTIMIZER_FILE).text, model, snapshot, error) &&
        write_state(draft.text, format, snapshot, error);
    if (done) {
        file_sync(draft.text);
        file_sync(path_join(run_folder, RUN_EVENTS).text); /* which must reach as far */
        done = rename(draft.text, written->text) == 0 ||
               error_failed(error, "cannot write %s: %m", written->text);
    }
    if (done) {
        file_sync(folder.text);
        prune(folder.text, &earlier, best);
    }
    file_remove_tree(draft.text);
    listing_free(&earlier);
    return done;
}

bool checkpoint_find(const char *run_folder, const Story *story, bool best, CheckpointInfo *info,
                     const Progress *progress, Error *error)
{
    Path folder = path_join(run_folder, RUN_CHECKPOINTS);
    Listing listing = list_in_order(folder.text);
    bool found = false;
    int damaged = 0;
    int intact = 0;
    for (int i = listing.count - 1; i >= 0 && !found; i--) {
        const char *name = listing.names[i];
        if (!is_of_kind(name, best)) {
            continue;
        }
        *info = (CheckpointInfo){.path = path_join(folder.text, name)};
        if (read_state(info, error)) {
            Moment moment = {info->branch, info->position.steps, info->position.edits};
            found = !story_abandons(story, name, moment, best);
            intact++;
        } else {
            damaged++;
            progress_notice(progress, "checkpoint %s is corrupt and is passed over: %s", name,
                            error->text);
        }
    }
    listing_free(&listing);

    if (!found) {
        *info = (CheckpointInfo){0};
    }
    return intact > 0 || damaged == 0 ||
           error_within(error, "every checkpoint in %s is corrupt", folder.text);
}

static int64_t newest_step(const Listing *listing, bool best)
{
    for (int i = listing->count - 1; i >= 0; i--) {
        if (is_of_kind(listing->names[i], best)) {
            return strtoll(strrchr(listing->names[i], '-') + 1, NULL, 10);
        }
    }
    return NO_CHECKPOINT;
}

int64_t checkpoint_last_step(const char *run_folder)
{
    Listing listing = list_in_order(path_join(run_folder, RUN_CHECKPOINTS).text);
    int64_t step = newest_step(&listing, false);
    if (step == NO_CHECKPOINT) {
        step = newest_step(&listing, true);
    }
    listing_free(&listing);
    return step;
}

Snapshot *checkpoint_read(const CheckpointInfo *info, const Model *model, FrozenCopy *frozen,
                          Error *error)
{
    Snapshot *snapshot = snapshot_new(model, &info->position, &info->settings, error);
    if (snapshot &&
        !(weights_load(model, path_join(info->path.text, CHECKPOINT_WEIGHTS).text,
                       frozen_copy_weights(frozen, model, snapshot), &(Progress){0}, error) &&
          read_optimizer(path_join(info->path.text, OPTIMIZER_FILE).text, model, snapshot,
                         error))) {
        snapshot_free(snapshot);
        return NULL;
    }
    return snapshot;
}
