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

static bool spend(Allowance *allowance, double now, double rate, double burst)
{
    allowance->lines = fmin(burst, allowance->lines + rate * (now - allowance->updated_at));
    allowance->updated_at = now;
    if (allowance->lines < 1) {
        return false;
    }
    allowance->lines--;
    return true;
}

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
                         .for_steps = {STEP_BURST, now},
                         .for_epochs = {EPOCH_BURST, now},
                         .for_checkpoints = {CHECKPOINT_BURST, now}};
    if (!*path) {
        return;
    }
    journal->bytes = whole_lines_length(path);
    journal->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (journal->file < 0 || ftruncate(journal->file, journal->bytes) != 0) {
        note_failure(journal, errno);
    }
}

static void write_line(Journal *journal, const json_t *record)
{
    if (journal->file < 0) {
        return;
    }
    char *line = record_line(record);
    size_t length = strlen(line) + 1;
    line[length - 1] = '\n';
    ssize_t written = write(journal->file, line, length);
    free(line);

    if (written == (ssize_t)length) {
        journal->bytes += written;
        journal->failing = false;
        return;
    }
    note_failure(journal, written < 0 ? errno : ENOSPC);
    if (written > 0 && ftruncate(journal->file, journal->bytes) != 0) {
        journal->bytes += written;
    }
}

void journal_flush(Journal *journal)
{
    if (journal->steps.count > 0) {
        json_t *record = tally_record(&journal->steps);
        write_line(journal, record);
        json_decref(record);
        journal->steps.count = 0;
    }
}

void journal_tick(Journal *journal, double now)
{
    if (journal->steps.count > 0 && spend(&journal->for_steps, now, STEPS_PER_SECOND, STEP_BURST)) {
        journal_flush(journal);
    }
}

void journal_add_steps(Journal *journal, const StepTally *steps, double now)
{
    tally_add(&journal->steps, steps);
    journal_tick(journal, now);
}

void journal_add(Journal *journal, json_t *record, double now)
{
    if (record_is(record, "checkpoint") &&
        !spend(&journal->for_checkpoints, now, CHECKPOINTS_PER_SECOND, CHECKPOINT_BURST)) {
        return;
    }
    json_t *skipped = journal->skipped_epoch;
    journal->skipped_epoch = NULL;

    if (record_is(record, "epoch") &&
        !spend(&journal->for_epochs, now, EPOCHS_PER_SECOND, EPOCH_BURST)) {
        journal->skipped_epoch = json_incref(record);
    } else {
        journal_flush(journal);
        if (skipped && !record_is(record, "epoch")) {
            write_line(journal, skipped);
        }
        write_line(journal, record);
    }
    json_decref(skipped);
}

void journal_close(Journal *journal)
{
    journal_flush(journal);
    json_decref(journal->skipped_epoch);
    if (journal->file >= 0) {
        close(journal->file);
    }
    *journal = (Journal){.file = -1};
}

void journal_read(const char *path, int64_t *offset, int64_t limit,
                  void (*take)(void *reader, json_t *record), void *reader)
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
        json_t *record = going ? json_loadb(line, (size_t)length, 0, NULL) : NULL;
        if (json_is_object(record)) {
            take(reader, record);
        }
        json_decref(record);
        *offset += going ? length : 0;
    }
    free(line);
    fclose(file);
}
