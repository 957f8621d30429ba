/* A run's curves and edits as a TensorBoard log, without the branches that it abandoned. */
#include "export/export.h"

#include "events/score_remarks.h"
#include "run/journal.h"

#include "tensorboard.pb-c.h"

#include <endian.h>
#include <string.h>

#define FILE_VERSION "brain.Event:2"
#define CASTAGNOLI 0x82f63b78U /* CRC-32C's polynomial, reflected */
#define CRC_MASK 0xa282ead8U

typedef struct {
    FILE *stream;
    Story story;
    double time; /* the log has no clock, so this is the run's start plus the time of its work */

    /* As far as the log has been read. */
    int forks;
    int64_t step;
    int64_t edits;
    int64_t validated_step; /* by the last `validation` that stands */
} Log;

/* ---- Records: a length, its checksum, a message and its checksum ---- */

static uint32_t masked_checksum(const void *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < CHAR_BIT; bit++) {
            crc = (crc >> 1) ^ (crc & 1 ? CASTAGNOLI : 0);
        }
    }
    crc = ~crc;
    return ((crc >> 15) | (crc << 17)) + CRC_MASK;
}

static void write_checked(FILE *stream, const void *data, size_t size)
{
    uint32_t checksum = htole32(masked_checksum(data, size));
    fwrite(data, 1, size, stream);
    fwrite(&checksum, sizeof checksum, 1, stream);
}

static void write_record(const Log *log, Tensorboard__Event record)
{
    record.wall_time = log->time;
    size_t size = tensorboard__event__get_packed_size(&record);
    uint8_t *packed = memory_new(size, 1);
    tensorboard__event__pack(&record, packed);
    uint64_t length = htole64(size);
    write_checked(log->stream, &length, sizeof length);
    write_checked(log->stream, packed, size);
    free(packed);
}

static void write_value(const Log *log, int64_t step, Tensorboard__Value *value)
{
    Tensorboard__Summary summary = TENSORBOARD__SUMMARY__INIT;
    summary.n_value = 1;
    summary.value = &value;
    Tensorboard__Event record = TENSORBOARD__EVENT__INIT;
    record.step = step;
    record.summary = &summary;
    write_record(log, record);
}

/* ---- Curves and texts ---- */

/* A validation adds only to an epoch's `val_` curves, and a run that ends there repeats none. */
static bool is_curve(const Log *log, int64_t step, const Event *event, const char *name)
{
    static const char *const left_out[] = {"step",     "epoch",    "progress", "count",
                                           "loss_min", "loss_max", NULL};
    if (text_starts_with(name, "val_")) {
        return step != log->validated_step;
    }
    return event->kind != EVENT_VALIDATION && text_find_name(left_out, name) < 0;
}

static void write_point(const Log *log, int64_t step, Label tag, double number)
{
    Tensorboard__Value value = TENSORBOARD__VALUE__INIT;
    value.tag = tag.text;
    value.has_simple_value = true;
    value.simple_value = (float)number;
    write_value(log, step, &value);
}

/* Every number in the event's JSON is a curve, so that new fields need nothing here. */
static void write_curves(const Log *log, const char *group, int64_t step, const Event *event)
{
    json_t *fields = event_to_json(event);
    const char *name = NULL;
    json_t *number = NULL;
    json_object_foreach (fields, name, number) {
        if ((json_is_number(number) || json_is_null(number)) && is_curve(log, step, event, name)) {
            write_point(log, step, text_label("%s/%s", group, name), record_number(fields, name));
        }
    }
    json_decref(fields);
}

static void write_text(const Log *log, int64_t step, Label tag, char *text)
{
    Tensorboard__Tensor tensor = TENSORBOARD__TENSOR__INIT;
    tensor.n_string_val = 1;
    tensor.string_val = &text;
    Tensorboard__PluginData plugin = TENSORBOARD__PLUGIN_DATA__INIT;
    plugin.plugin_name = "text";
    Tensorboard__Metadata metadata = TENSORBOARD__METADATA__INIT;
    metadata.plugin_data = &plugin;

    Tensorboard__Value value = TENSORBOARD__VALUE__INIT;
    value.tag = tag.text;
    value.tensor = &tensor;
    value.metadata = &metadata;
    write_value(log, step, &value);
}

static void write_edit(const Log *log, const EditEvent *edit)
{
    char *text =
        memory_format("%s: %s to %s", edit->key, setting_text_of_value(edit->previous).text,
                      setting_text_of_value(edit->value).text);
    write_text(log, edit->step, text_label("edits/%s", edit->key), text);
    free(text);
}

/* What to read the curves against. */
static void write_notes(const Log *log, const ScoreBasis *basis)
{
    ScoreRemarks remarks = score_remarks(basis);
    for (int i = 0; i < remarks.count; i++) {
        ScoreRemark *remark = &remarks.items[i];
        write_text(log, 0, text_label("notes/%s", remark->topic), remark->words.text);
    }
}

/* ---- The run's log ---- */

/* Whether no later rewind or resume goes back to before so many steps and edits. */
static bool stands(const Log *log, int64_t steps, int64_t edits)
{
    for (int i = log->forks; i < log->story.fork_count; i++) {
        Moment start = log->story.forks[i].start;
        if (steps > start.steps || edits > start.edits) {
            return false;
        }
    }
    return true;
}

static void pass_time(Log *log, double seconds)
{
    log->time += isfinite(seconds) ? seconds : 0;
}

static void take_scores(Log *log, const Event *event)
{
    const EpochEvent *scores = event_scores(event);
    int64_t step = scores->step.is_present ? scores->step.value : log->step;
    if (stands(log, step, 0)) {
        pass_time(log, step == log->validated_step ? 0 : number_or_nan(scores->val_seconds));
        write_curves(log, "epoch", step, event);
        log->validated_step = event->kind == EVENT_VALIDATION ? step : log->validated_step;
    }
}

static void take_event(void *reader, const Event *event)
{
    Log *log = reader;
    if (event_branch_point(event)) {
        log->forks++;
        log->edits = smaller(log->edits, event_branch_point(event)->edits);
    } else if (log->forks > log->story.fork_count) {
        return; /* a live run has gone back since its story was read */
    } else if (event->kind == EVENT_STEP) {
        log->step = event->step.step;
        if (stands(log, log->step, 0)) {
            pass_time(log, (double)larger(event->step.count.value, 1) * event->step.step_ms / 1000);
            write_curves(log, "train", log->step, event);
        }
    } else if (event_scores(event)) {
        take_scores(log, event);
    } else if (event->kind == EVENT_EDIT && setting_changes_run(event->edit.key) &&
               stands(log, 0, ++log->edits)) {
        write_edit(log, &event->edit);
    }
}

static bool write_log(const RunInfo *run, const char *path, Error *error)
{
    Path events = path_join(run->path.text, RUN_EVENTS);
    if (!file_exists(events.text)) {
        return error_input(error, "%s has no curves: %s is missing", run->name, events.text);
    }
    NewFile file;
    if (!export_check_destination(run, path, error) || !new_file_open(&file, path, error)) {
        return false;
    }
    Log log = {file.stream, story_read(run->path.text), .validated_step = -1,
               .time = isfinite(run->created) ? run->created : 0};
    Tensorboard__Event version = TENSORBOARD__EVENT__INIT;
    version.file_version = FILE_VERSION;
    write_record(&log, version);
    write_notes(&log, &run->description->basis);
    journal_read(events.text, &(int64_t){0}, -1, take_event, &log);
    story_free(&log.story);
    return new_file_commit(&file, error);
}

bool export_tensorboard(const RunInfo *run, const char *path, Error *error)
{
    if (strstr(path_name(path), TENSORBOARD_MARK) && !file_is_folder(path)) {
        return write_log(run, path, error);
    }
    if (file_exists(path) && !file_is_folder(path)) {
        return error_input(error, "--output %s is a file, but TensorBoard reads a folder", path);
    }
    /* The name is the same each time, so that a later export takes an earlier one's place. */
    Path name = path_format("events.out." TENSORBOARD_MARK ".%.0f.nntui", run->created);
    return file_make_folders(path, error) && write_log(run, path_join(path, name.text).text, error);
}
