/* The life of a piece of work. See work.h. */
#include "work.h"

#include "state.h"

#include <stdlib.h>
#include <string.h>

struct work *work_create(const struct task *task)
{
    struct work *work = host_allocate(sizeof *work + task->payload_bytes);
    work->task = *task;
    work->task.payload = work->storage;
    if (task->payload_bytes > 0) {
        memcpy(work->storage, task->payload, task->payload_bytes);
    }
    return work;
}

void work_destroy(struct work *work)
{
    if (work->task.release) {
        work->task.release(work->task.payload);
    }
    if (work->sequel) {
        work_destroy(work->sequel);
    }
    free(work);
}

void work_announce(const struct work *work, struct milestone done)
{
    if (work->task.queued) {
        work->task.queued(work->task.payload, done);
    }
}

bool work_run(struct work *work)
{
    if (work->task.computes && countdown_ends(&state.controls.fail_execute)) {
        state.sticky_error = cudaErrorLaunchFailure;
    }
    if (state.sticky_error) {
        return true;
    }
    state.counters.executed_library_calls += work->task.library;
    if (work->task.run) {
        work->task.run(work->task.payload);
    } else if (work->task.advance && !work->task.advance(work->storage)) {
        return false;
    }
    state.nanoseconds += state.controls.slowdown * (long)work->task.nanoseconds;
    return !work->sequel || work_run(work->sequel);
}
