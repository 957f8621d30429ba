#include "run/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Lines are some 300 bytes, and an epoch or checkpoint brings a line of steps with it, so these
 * rates come to under 20 MB an hour. */
#define STEP_BURST 500.0
#define STEPS_PER_SECOND 6.0
#define EPOCH_BURST 2000.0
#define EPOCHS_PER_SECOND 4.0
#define CHECKPOINT_BURST 500.0
#define CHECKPOINTS_PER_SECOND 1.0

static int64_t whole_lines_length(const char *path)
{
    MappedFile file;
    Error ignored;
    if (!file_map(&file, path, &ignored)) {
        return 0;
    }
    const uint8_t *last_break = memrchr(file.data, '\n', file.size);
    int64_t length = last_break ? last_break + 1 - file.data : 0;
    file_unmap(&file);
    return length;
}

static void note_failure(Journal *journal, int cause)
{
    journal->failure = journal->failing ? journal->failure : cause;
    journal->failing = true;
}

void journal_open(Journal *journal, const char *path, double now)
{
    *journal = (Journal){.file = -1,

                         .for_steps = {STEP_BURST, STEPS_PER_SECOND, 0, now},
                         .for_epochs = {EPOCH_BURST, EPOCHS_PER_SECOND, 0, now},
                         .for_checkpoints = {CHECKPOINT_BURST, CHECKPOINTS_PER_SECOND, 0, now}};
    if (!*path) {
        return;
    }
    journal->bytes = whole_lines_length(path);
    journal->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (journal->file < 0 || ftruncate(journal->file, journal->bytes) != 0) {
        note_failure(journal, errno);
    }
}

static bool try_to_write(Journal *journal, const Event *event)
{
    char *line = event_line(event);
    size_t length = strlen(line) + 1;
    line[length - 1] = '\n';
    ssize_t written = write(journal->file, line, length);
    free(line);

    if (written == (ssize_t)length) {
        journal->bytes += written;
        journal->failing = false;
        return true;
    }
    /* Only writing on tells a full disk from a limit on the file's size. */
    note_failure(journal, written < 0 || write(journal->file, "\n", 1) < 0 ? errno : ENOSPC);
    if (written > 0 && ftruncate(journal->file, journal->bytes) != 0) {
        journal->bytes += written;
    }
    return false;
}

/* No line may pass an edit or a fork that is still unwritten, so the log can end early but never
 * tells another story. */
static void write_line(Journal *journal, const Event *event)
{
    if (journal->file < 0) {
        return;
    }
    EventList *unwritten = &journal->unwritten;
    while (unwritten->count > 0 && try_to_write(journal, unwritten->items[0])) {
        event_list_remove(unwritten, 0);
    }
    bool is_essential = event->kind == EVENT_EDIT || event_branch_point(event);
    if ((unwritten->count > 0 || !try_to_write(journal, event)) && is_essential) {
        event_list_add(unwritten, event);
    }
}

void journal_flush(Journal *journal)
{
    if (journal->steps.count > 0) {
        Event steps = tally_event(&journal->steps);
        write_line(journal, &steps);
        journal->steps.count = 0;
    }
}

void journal_tick(Journal *journal, double now)
{
    if (journal->steps.count > 0 && allowance_spend(&journal->for_steps, now)) {
        journal_flush(journal);
    }
}

void journal_add_steps(Journal *journal, const StepTally *steps, double now)
{
    tally_add(&journal->steps, steps);
    journal_tick(journal, now);
}

void journal_add(Journal *journal, const Event *event, double now)
{
    if (event->kind == EVENT_CHECKPOINT && !allowance_spend(&journal->for_checkpoints, now)) {
        return;
    }
    bool replaces = event_scores(event) && scores_replace(event, journal->skipped_epoch);
    if (event_scores(event) && !allowance_spend(&journal->for_epochs, now)) {
        if (replaces) {
            event_keep(&journal->skipped_epoch, event);
        }
        return;
    }
    journal_flush(journal);
    if (journal->skipped_epoch && !replaces) {
        write_line(journal, journal->skipped_epoch);
    }
    event_keep(&journal->skipped_epoch, NULL);
    write_line(journal, event);
}

void journal_close(Journal *journal)
{
    journal_flush(journal);
    event_free(journal->skipped_epoch);
    event_list_free(&journal->unwritten);
    if (journal->file >= 0) {
        close(journal->file);
    }
    *journal = (Journal){.file = -1};
}

static void take_line(const char *line, EventTaker *take, void *reader)
{
    json_t *record = json_loads(line, 0, NULL);
    if (json_is_object(record)) {
        Event *event = event_from_json(record);
        take(reader, event);
        event_free(event);
    }
    json_decref(record);
}

void journal_read(const char *path, int64_t *offset, int64_t limit, EventTaker *take, void *reader)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    char *line = NULL;
    size_t capacity = 0;
    bool going = fseeko(file, *offset, SEEK_SET) == 0;
    while (going && (limit < 0 || *offset < limit)) {
        ssize_t length = getline(&line, &capacity, file);
        going = length > 0 && line[length - 1] == '\n';
        if (going) {
            take_line(line, take, reader);
        }
        *offset += going ? length : 0;
    }
    free(line);
    fclose(file);
}

void journal_skim(const char *path, EventTaker *take, void *reader)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    char last_step[1024] = "";
    for (ssize_t length;
         file && (length = getline(&line, &capacity, file)) > 0 && line[length - 1] == '\n';) {
        if (text_starts_with(line, "{\"event\":\"step\"")) {
            TEXT_COPY(last_step, line);
        } else if (!text_starts_with(line, "{\"event\":\"epoch\"") &&
                   !text_starts_with(line, "{\"event\":\"validation\"")) {
            take_line(last_step, take, reader);
            take_line(line, take, reader);
            last_step[0] = '\0';
        }
    }
    take_line(last_step, take, reader);
    free(line);
    if (file) {
        fclose(file);
    }
}
