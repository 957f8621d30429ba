/* Processes that never outlive their parent, however it ends, and ordinary runs in them: a search's
 * candidates, and the folds of a cross-validation. */
#ifndef RUN_CHILD_H
#define RUN_CHILD_H

#include "run/journal.h"

#include <sys/types.h>

/* As fork(). The child gets `last_signal` when the calling thread ends, and ends with _exit(). */
pid_t child_fork(int last_signal, Error *error);

typedef struct {
    const char *const *words; /* "nntui", then a `train` or a `resume`; they end with NULL */
    const char *folder;       /* that the command trains in */
    bool saves_if_orphaned;   /* otherwise it is killed */
} ChildCommand;

/* There is none when it is zeroed. */
typedef struct {
    pid_t pid;
    int complaints; /* its standard error */
    Path folder;
    int64_t log_offset;
    int wait_status;
} ChildRun;

/* The child waits until the folder is free. The terminal's signals do not reach it. */
bool child_run_start(ChildRun *child, ChildCommand command, Error *error);

/* Hands over what is new in its log, which may leave out epochs that come fast. */
void child_run_follow(ChildRun *child, EventTaker *take, void *reader);

/* The first lets it save. */
void child_run_stop(const ChildRun *child);
void child_run_kill(const ChildRun *child);

/* It does not wait. Once it has returned true, only following and the calls below are allowed. */
bool child_run_has_ended(ChildRun *child);

/* As `train` would exit; STATUS_FAILED if it was killed. */
int child_run_status(const ChildRun *child);

/* The last line of its standard error, or the signal that killed it; or "". */
Passage child_run_complaint(const ChildRun *child);

void child_run_free(ChildRun *child);

#endif
