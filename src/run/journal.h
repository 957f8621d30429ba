/* events.jsonl: a run's events, one whole line each, at a bounded rate.
 *
 * The first steps and epochs are all kept. After that, steps are merged down to a few lines a
 * second, and epochs that come faster than that are left out, but for the last. A validation
 * counts as an epoch. */
#ifndef RUN_JOURNAL_H
#define RUN_JOURNAL_H

#include "run/allowance.h"
#include "train/events.h"

typedef struct {
    int file; /* negative when there is none */
    int64_t bytes;
    int failure; /* errno of a failed write that has not been reported */
    bool failing;
    StepTally steps;
    Event *skipped_epoch;
    EventList unwritten; /* those that a replay needs, while the disk refuses them */
    Allowance for_steps;
    Allowance for_epochs;
    Allowance for_checkpoints;
} Journal;

/* Appends to the file, first cutting off a last line that was left unfinished. `path` may be "". */
void journal_open(Journal *journal, const char *path, double now);
void journal_close(Journal *journal);

void journal_add_steps(Journal *journal, const StepTally *steps, double now);
void journal_add(Journal *journal, const Event *event, double now);

/* Writes merged steps that are waiting: when it is time, or at once. */
void journal_tick(Journal *journal, double now);
void journal_flush(Journal *journal);

/* Calls `take` for each whole line of a log from `*offset` to `limit` (negative: the end), and
 * moves the offset on. Lines that are not JSON objects are passed over. */
void journal_read(const char *path, int64_t *offset, int64_t limit, EventTaker *take, void *reader);

/* The same for a whole log, but quickly: it leaves out epochs, and steps that other steps follow.
 */
void journal_skim(const char *path, EventTaker *take, void *reader);

#endif
