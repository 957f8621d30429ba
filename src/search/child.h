/* Processes that never outlive their parent, however it ends, and ordinary runs in them. The parent
 * must have one thread, and have started neither CUDA nor OpenMP. */
#ifndef SEARCH_CHILD_H
#define SEARCH_CHILD_H

#include "run/launch.h"

#include <sys/types.h>

/* As fork(). The child ends with _exit(). */
pid_t child_fork(Error *error);

/* There is none when it is zeroed. */
typedef struct {
    pid_t pid;
    int complaints; /* its standard error */
    Path folder;
    int64_t log_offset;
    int wait_status;
} ChildRun;

/* Trains in `request->run_dir`, from the last checkpoint there. If there is none, the folder is
 * deleted first, whatever it holds. The terminal's signals do not reach the child. */
bool child_run_start(ChildRun *child, const LaunchRequest *request, Error *error);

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
