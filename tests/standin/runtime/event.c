/* Events. They order streams and read the simulated clock, so timings repeat exactly. */
#include "capture.h"
#include "handles.h"
#include "state.h"

#include <stdlib.h>

static const double NANOSECONDS_PER_MILLISECOND = 1e6;

struct event {
    long references; /* its handle, and each record that is queued or in a graph */
    bool timed;
    struct milestone done; /* of the latest record; it has no stream before the first */
    struct capture_point captured;
    double nanoseconds;
};

struct record {
    struct event *event;
};

static void release_event(struct event *event)
{
    if (--event->references == 0) {
        free(event);
    }
}

static void run_record(const void *payload)
{
    ((const struct record *)payload)->event->nanoseconds = state.nanoseconds;
}

static void announce_record(const void *payload, struct milestone done)
{
    struct event *event = ((const struct record *)payload)->event;
    event->done = done;
    event->captured = (struct capture_point){0};
}

static void release_record(const void *payload)
{
    release_event(((const struct record *)payload)->event);
}

static cudaError_t find_event(cudaEvent_t handle, struct event **event)
{
    *event = handle_find(handle, HANDLE_EVENT);
    RUNTIME_REQUIRE(*event, cudaErrorInvalidResourceHandle, "%p is not a live event",
                    (void *)handle);
    return cudaSuccess;
}

static cudaError_t find_for_host(cudaEvent_t handle, const char *action, struct event **event)
{
    TRY(find_event(handle, event));
    if ((*event)->captured.capture_number) {
        return capture_forbid_point((*event)->captured, action);
    }
    return capture_forbid_unsafe(action);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags)
{
    ENTER();
    REQUIRE_RESULT(event);
    RUNTIME_REQUIRE(!(flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)),
                    cudaErrorInvalidValue, "cudaEventCreateWithFlags: flags %#x", flags);

    struct event *created = host_allocate(sizeof *created);
    created->references = 1;
    created->timed = !(flags & cudaEventDisableTiming);
    handle_add(created, HANDLE_EVENT, created);
    *event = (cudaEvent_t)created;
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    LOCK();
    struct event *found;
    TRY(find_event(event, &found));
    release_event(handle_take(event, HANDLE_EVENT));
    return runtime_status();
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned int flags)
{
    ENTER();
    struct record record;
    struct stream *target;
    TRY(find_event(event, &record.event));
    TRY(stream_find(stream, &target));

    const bool external = flags == cudaEventRecordExternal;
    RUNTIME_REQUIRE(external || flags == cudaEventRecordDefault, cudaErrorInvalidValue,
                    "cudaEventRecordWithFlags: flags %#x", flags);
    RUNTIME_REQUIRE(!external || target->capture, cudaErrorIllegalState,
                    "cudaEventRecordExternal is for captures only");
    if (target->capture && !external) {
        record.event->captured = capture_point_of(target);
        return cudaSuccess;
    }

    record.event->references++;
    return stream_submit(stream, &(struct task){
                                     .run = run_record,
                                     .queued = announce_record,
                                     .release = release_record,
                                     .payload = &record,
                                     .payload_bytes = sizeof record,
                                     .marker = true,
                                 });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags)
{
    ENTER();
    struct event *awaited;
    struct stream *waiting;
    TRY(find_event(event, &awaited));
    TRY(stream_find(stream, &waiting));
    RUNTIME_REQUIRE(flags == 0, cudaErrorNotSupported, "cudaEventWaitExternal is not modelled");

    if (waiting->capture || awaited->captured.capture_number) {
        TRY(capture_wait(waiting, awaited->captured));
        waiting->fork = (struct fork){.captured = awaited->captured.work};
    } else {
        stream_wait(waiting, awaited->done);
        waiting->fork = (struct fork){.milestone = awaited->done};
    }
    waiting->waits++;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    ENTER();
    struct event *found;
    TRY(find_for_host(event, "cudaEventQuery", &found));
    return milestone_poll(found->done);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    ENTER();
    struct event *found;
    TRY(find_for_host(event, "cudaEventSynchronize", &found));
    state.counters.synchronisations++;
    milestone_finish(found->done);
    return runtime_status();
}

static cudaError_t read_time(cudaEvent_t handle, double *nanoseconds)
{
    struct event *event;
    TRY(find_for_host(handle, "cudaEventElapsedTime", &event));
    RUNTIME_REQUIRE(event->timed && event->done.stream, cudaErrorInvalidResourceHandle,
                    "cudaEventElapsedTime needs recorded events with timing enabled");
    *nanoseconds = event->nanoseconds;
    return milestone_reached(event->done) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    ENTER();
    REQUIRE_RESULT(ms);
    double from = 0;
    double to = 0;
    TRY(read_time(start, &from));
    TRY(read_time(end, &to));
    *ms = (to - from) / NANOSECONDS_PER_MILLISECOND;
    return cudaSuccess;
}
