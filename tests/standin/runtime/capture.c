/* The rules of capture, and the calls that begin and end one. See capture.h. */
#include "capture.h"

#include "graph.h"
#include "state.h"

#include <pthread.h>
#include <stdlib.h>

struct capture {
    long number;
    struct stream *origin;
    enum cudaStreamCaptureMode mode;
    pthread_t thread;
    bool invalidated;
    struct work *all_work; /* the newest first */
    size_t work_count;
};

static cudaError_t invalidate(struct capture *capture, cudaError_t error, const char *action)
{
    capture->invalidated = true;
    note_refusal("%s is forbidden during a capture", action);
    return runtime_error(error);
}

static bool began_on_this_thread(const struct capture *capture)
{
    return pthread_equal(capture->thread, pthread_self());
}

static struct capture *capture_of(struct capture_point point)
{
    for (const struct stream *stream = all_streams; stream; stream = stream->next) {
        if (stream->capture && stream->capture->number == point.capture_number) {
            return stream->capture;
        }
    }
    return NULL;
}

cudaError_t capture_forbid_on(struct stream *stream, const char *action)
{
    if (!stream->capture) {
        return cudaSuccess;
    }
    return invalidate(stream->capture, cudaErrorStreamCaptureUnsupported, action);
}

cudaError_t capture_forbid_unsafe(const char *action)
{
    for (struct stream *stream = all_streams; stream; stream = stream->next) {
        const struct capture *capture = stream->capture;
        if (!capture || capture->mode == cudaStreamCaptureModeRelaxed) {
            continue;
        }
        if (capture->mode == cudaStreamCaptureModeGlobal || began_on_this_thread(capture)) {
            return capture_forbid_on(stream, action);
        }
    }
    return cudaSuccess;
}

cudaError_t capture_forbid_setup(cudaStream_t handle, const char *action)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    TRY(capture_forbid_on(stream, action));
    return capture_forbid_unsafe(action);
}

/* Stricter than CUDA, which beside a non-blocking stream runs the work and leaves it out. */
cudaError_t capture_forbid_legacy(void)
{
    for (const struct stream *stream = all_streams; stream; stream = stream->next) {
        if (stream->capture && (stream->blocking || began_on_this_thread(stream->capture))) {
            return invalidate(stream->capture, cudaErrorStreamCaptureImplicit,
                              "using the legacy stream");
        }
    }
    return cudaSuccess;
}

cudaError_t capture_forbid_point(struct capture_point point, const char *action)
{
    struct capture *capture = capture_of(point);
    if (capture) {
        capture->invalidated = true;
    }
    note_refusal("%s: the event was captured without cudaEventRecordExternal", action);
    return runtime_error(cudaErrorCapturedEvent);
}

cudaError_t capture_add(struct stream *stream, struct work *work)
{
    struct capture *capture = stream->capture;
    work->next = capture->all_work;
    capture->all_work = work;
    capture->work_count++;

    work->after[0] = stream->captured_last;
    stream->captured_last = work;
    return capture->invalidated ? runtime_error(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

struct capture_point capture_point_of(const struct stream *stream)
{
    return (struct capture_point){stream->capture->number, stream->captured_last};
}

cudaError_t capture_wait(struct stream *stream, struct capture_point point)
{
    struct capture *capture = capture_of(point);
    if (stream->capture && stream->capture != capture) {
        const cudaError_t error =
            capture ? cudaErrorStreamCaptureMerge : cudaErrorStreamCaptureIsolation;
        return invalidate(stream->capture, error, "waiting for an event recorded outside it");
    }
    if (!capture) {
        return capture_forbid_point(point, "cudaStreamWaitEvent");
    }
    if (!stream->capture) {
        stream->capture = capture;
        stream->captured_last = point.work;
        return cudaSuccess;
    }

    struct work *join = work_create(&(struct task){.marker = true});
    join->after[1] = point.work;
    return capture_add(stream, join);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    static long captures_ever;

    ENTER();
    RUNTIME_REQUIRE(stream && stream != cudaStreamLegacy, cudaErrorStreamCaptureUnsupported,
                    "the legacy stream cannot be captured");
    struct stream *origin;
    TRY(stream_find(stream, &origin));
    RUNTIME_REQUIRE(!origin->capture, cudaErrorIllegalState, "the stream is already capturing");

    origin->capture = host_allocate(sizeof *origin->capture);
    *origin->capture = (struct capture){
        .number = ++captures_ever,
        .origin = origin,
        .mode = mode,
        .thread = pthread_self(),
    };
    state.counters.captures++;
    return cudaSuccess;
}

/* Puts work after all it depends on. A side branch thus runs as late as its join allows. */
static void place(struct graph *graph, struct work *work)
{
    if (!work || work->placed) {
        return;
    }
    work->placed = true;
    place(graph, work->after[0]);
    place(graph, work->after[1]);
    graph->work[graph->work_count++] = work;
}

/* Moves the capture's work into a graph, dropping any that the origin never joined. */
static struct graph *collect(const struct capture *capture)
{
    struct graph *graph = graph_create(capture->work_count);
    place(graph, capture->origin->captured_last);

    struct work *next;
    for (struct work *work = capture->all_work; work; work = next) {
        next = work->next;
        if (!work->placed) {
            work_destroy(work);
        }
    }
    return graph;
}

static void close_capture(struct capture *capture)
{
    for (struct stream *stream = all_streams; stream; stream = stream->next) {
        if (stream->capture == capture) {
            stream->capture = NULL;
            stream->captured_last = NULL;
            stream->waits = 0;
            stream->fork = (struct fork){0};
        }
    }
    free(capture);
}

static cudaError_t judge(const struct capture *capture, const struct graph *graph)
{
    TRY(runtime_status());
    if (capture->invalidated || state.controls.fail_capture) {
        return runtime_error(cudaErrorStreamCaptureInvalidated);
    }
    RUNTIME_REQUIRE(capture->mode == cudaStreamCaptureModeRelaxed || began_on_this_thread(capture),
                    cudaErrorStreamCaptureWrongThread,
                    "a capture must end on the thread that began it");
    RUNTIME_REQUIRE(graph->work_count == capture->work_count, cudaErrorStreamCaptureUnjoined,
                    "a stream that the capture forked was not joined");
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph)
{
    LOCK();
    REQUIRE_RESULT(pGraph);
    *pGraph = NULL;
    struct stream *origin;
    TRY(stream_find(stream, &origin));
    struct capture *capture = origin->capture;
    RUNTIME_REQUIRE(capture, cudaErrorIllegalState, "the stream is not capturing");
    if (capture->origin != origin) {
        return invalidate(capture, cudaErrorStreamCaptureUnmatched, "ending it on a forked stream");
    }

    struct graph *graph = collect(capture);
    const cudaError_t error = judge(capture, graph);
    close_capture(capture);
    if (error) {
        graph_release(graph);
        return error;
    }
    *pGraph = graph_publish(graph);
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *pCaptureStatus)
{
    ENTER();
    REQUIRE_RESULT(pCaptureStatus);
    struct stream *record;
    TRY(stream_find(stream, &record));
    if (!record->capture) {
        *pCaptureStatus = cudaStreamCaptureStatusNone;
    } else if (record->capture->invalidated) {
        *pCaptureStatus = cudaStreamCaptureStatusInvalidated;
    } else {
        *pCaptureStatus = cudaStreamCaptureStatusActive;
    }
    return cudaSuccess;
}
