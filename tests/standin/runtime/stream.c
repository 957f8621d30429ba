/* The queues, and the runtime's stream calls. See stream.h. */
#include "stream.h"

#include "capture.h"
#include "handles.h"
#include "memory.h"
#include "state.h"

#include <unistd.h>

/* A real queue is finite too: a launch into a full one blocks until there is room. */
enum {
    QUEUE_LIMIT = 4096
};

static const useconds_t NAP_MICROSECONDS = 100;
static const long HOST_LAUNCH_NANOSECONDS = 5000;
static const long HOST_WAKE_NANOSECONDS = 1000;

static struct stream legacy;
struct stream *all_streams = &legacy;

static struct milestone end_of(struct stream *stream)
{
    return (struct milestone){stream, stream->submitted};
}

bool milestone_reached(struct milestone milestone)
{
    return !milestone.stream || milestone.stream->completed >= milestone.count;
}

static bool run_first(struct stream *stream)
{
    struct work *work = stream->first;
    if (state.nanoseconds < work->queued_at) {
        state.nanoseconds = work->queued_at;
    }
    if (!work_run(work)) {
        return false;
    }
    stream->first = work->next;
    work_destroy(work);
    stream->completed++;
    return true;
}

bool milestone_advance(struct milestone milestone)
{
    if (milestone_reached(milestone)) {
        return true;
    }
    memory_open();
    bool going = true;
    while (going && !milestone_reached(milestone)) {
        going = run_first(milestone.stream);
    }
    memory_close();
    if (state.host_nanoseconds < state.nanoseconds) {
        state.host_nanoseconds = state.nanoseconds + HOST_WAKE_NANOSECONDS;
    }
    return going;
}

void milestone_finish(struct milestone milestone)
{
    while (!milestone_advance(milestone)) {
        usleep(NAP_MICROSECONDS);
    }
}

cudaError_t milestone_poll(struct milestone milestone)
{
    bool may_compute = state.just_polled;
    state.just_polled = !state.just_polled && !milestone_reached(milestone);
    while (!milestone_reached(milestone)) {
        struct stream *stream = milestone.stream;
        if (!stream->first->task.marker) {
            if (!may_compute) {
                break;
            }
            may_compute = false;
        }
        if (!milestone_advance((struct milestone){stream, stream->completed + 1})) {
            break;
        }
    }
    TRY(runtime_status());
    return milestone_reached(milestone) ? cudaSuccess : cudaErrorNotReady;
}

static void append(struct stream *stream, struct work *work)
{
    if (stream->first) {
        stream->last->next = work;
    } else {
        stream->first = work;
    }
    stream->last = work;
    stream->submitted++;
    work_announce(work, end_of(stream));
}

static bool advance_wait(void *payload)
{
    return milestone_advance(*(const struct milestone *)payload);
}

void stream_wait(struct stream *stream, struct milestone milestone)
{
    if (milestone_reached(milestone)) {
        return;
    }
    const struct task wait = {
        .advance = advance_wait,
        .payload = &milestone,
        .payload_bytes = sizeof milestone,
        .marker = true,
    };
    append(stream, work_create(&wait));
}

/* The legacy stream and the blocking streams wait for each other. */
static void order_with_legacy(struct stream *stream)
{
    if (stream->blocking) {
        stream_wait(stream, end_of(&legacy));
    }
    if (stream != &legacy) {
        return;
    }
    for (struct stream *other = all_streams; other; other = other->next) {
        if (other->blocking) {
            stream_wait(&legacy, end_of(other));
        }
    }
}

void stream_finish(struct stream *stream)
{
    order_with_legacy(stream);
    milestone_finish(end_of(stream));
}

void stream_finish_all(void)
{
    for (struct stream *stream = all_streams; stream; stream = stream->next) {
        milestone_finish(end_of(stream));
    }
}

cudaError_t stream_find(cudaStream_t handle, struct stream **stream)
{
    if (!handle || handle == cudaStreamLegacy) {
        *stream = &legacy;
        return capture_forbid_legacy();
    }
    *stream = handle_find(handle, HANDLE_STREAM);
    RUNTIME_REQUIRE(*stream, cudaErrorInvalidResourceHandle, "%p is not a live stream",
                    (void *)handle);
    return cudaSuccess;
}

cudaError_t stream_submit(cudaStream_t handle, const struct task *task)
{
    struct work *work = work_create(task);
    struct stream *stream;
    const cudaError_t error = stream_find(handle, &stream);
    if (error) {
        work_destroy(work);
        return error;
    }
    stream->waits = 0;
    stream->has_own_work |= !task->marker && !task->collective;
    if (stream->capture) {
        return capture_add(stream, work);
    }

    state.host_nanoseconds += HOST_LAUNCH_NANOSECONDS;
    state.just_polled = false;
    work->queued_at = state.host_nanoseconds;
    order_with_legacy(stream);
    append(stream, work);
    milestone_finish((struct milestone){stream, stream->submitted - QUEUE_LIMIT});
    return cudaSuccess;
}

/* Null if it has run already. */
static struct work *work_before(struct fork fork)
{
    if (fork.captured || milestone_reached(fork.milestone)) {
        return fork.captured;
    }
    struct work *work = fork.milestone.stream->first;
    for (long count = fork.milestone.stream->completed + 1; count < fork.milestone.count; count++) {
        work = work->next;
    }
    return work;
}

void stream_submit_prelude(cudaStream_t handle, const struct task *task)
{
    struct work *prelude = work_create(task);
    const struct stream *stream = handle_find(handle, HANDLE_STREAM);
    struct work *before =
        stream && stream->waits == 1 && !stream->has_own_work ? work_before(stream->fork) : NULL;
    if (!before) {
        work_destroy(prelude);
        return;
    }
    while (before->sequel) {
        before = before->sequel;
    }
    before->sequel = prelude;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags)
{
    ENTER();
    REQUIRE_RESULT(pStream);
    RUNTIME_REQUIRE(flags == cudaStreamDefault || flags == cudaStreamNonBlocking,
                    cudaErrorInvalidValue, "cudaStreamCreateWithFlags: flags %#x", flags);

    struct stream *stream = host_allocate(sizeof *stream);
    stream->blocking = flags == cudaStreamDefault;
    stream->next = all_streams;
    all_streams = stream;
    handle_add(stream, HANDLE_STREAM, stream);
    *pStream = (cudaStream_t)stream;
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream)
{
    return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

/* Work still queued stays queued, and runs when the device is next waited for. */
cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    LOCK();
    const struct stream *record = handle_take(stream, HANDLE_STREAM);
    RUNTIME_REQUIRE(record, cudaErrorInvalidResourceHandle, "%p is not a live stream",
                    (void *)stream);
    if (record->capture) {
        violation("a stream was destroyed before its capture ended");
    }
    return runtime_status();
}

static cudaError_t find_for_waiting(cudaStream_t handle, const char *action, struct stream **stream)
{
    TRY(stream_find(handle, stream));
    TRY(capture_forbid_on(*stream, action));
    return capture_forbid_unsafe(action);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    ENTER();
    struct stream *record;
    TRY(find_for_waiting(stream, "cudaStreamSynchronize", &record));
    state.counters.synchronisations++;
    stream_finish(record);
    return runtime_status();
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    ENTER();
    struct stream *record;
    TRY(find_for_waiting(stream, "cudaStreamQuery", &record));
    order_with_legacy(record);
    return milestone_poll(end_of(record));
}

cudaError_t cudaDeviceSynchronize(void)
{
    ENTER();
    for (struct stream *stream = all_streams; stream; stream = stream->next) {
        TRY(capture_forbid_on(stream, "cudaDeviceSynchronize"));
    }
    state.counters.synchronisations++;
    stream_finish_all();
    return runtime_status();
}
