/* Instantiating, launching and destroying graphs. See graph.h. */
#include "graph.h"

#include "capture.h"
#include "handles.h"
#include "state.h"

#include <stdlib.h>

/* What an executable graph is, and what each of its launches carries. */
struct executable {
    struct graph *graph;
    size_t done; /* of its work, in one launch */
};

struct graph *graph_create(size_t capacity)
{
    struct graph *graph = host_allocate(sizeof *graph + capacity * sizeof(struct work *));
    graph->references = 1;
    return graph;
}

void graph_release(struct graph *graph)
{
    if (--graph->references > 0) {
        return;
    }
    for (size_t index = 0; index < graph->work_count; index++) {
        work_destroy(graph->work[index]);
    }
    free(graph);
}

cudaGraph_t graph_publish(struct graph *graph)
{
    handle_add(graph, HANDLE_GRAPH, graph);
    return (cudaGraph_t)graph;
}

/* The last, since no later call can then find that an earlier pass is missing. */
static const struct work *last_library_call(const struct graph *graph)
{
    for (size_t index = graph->work_count; index > 0; index--) {
        if (graph->work[index - 1]->task.library) {
            return graph->work[index - 1];
        }
    }
    return NULL;
}

static bool advance_launch(void *payload)
{
    struct executable *launch = payload;
    const struct graph *graph = launch->graph;
    const struct work *left_out = state.controls.wrong_graph ? last_library_call(graph) : NULL;
    for (; launch->done < graph->work_count; launch->done++) {
        struct work *work = graph->work[launch->done];
        if (work != left_out && !work_run(work)) {
            return false;
        }
    }
    return true;
}

static void announce_launch(const void *payload, struct milestone done)
{
    const struct graph *graph = ((const struct executable *)payload)->graph;
    for (size_t index = 0; index < graph->work_count; index++) {
        work_announce(graph->work[index], done);
    }
}

static void release_launch(const void *payload)
{
    graph_release(((const struct executable *)payload)->graph);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags)
{
    ENTER();
    REQUIRE_RESULT(pGraphExec);
    struct graph *record = handle_find(graph, HANDLE_GRAPH);
    RUNTIME_REQUIRE(record, cudaErrorInvalidValue, "%p is not a live graph", (void *)graph);
    RUNTIME_REQUIRE(flags == 0, cudaErrorNotSupported, "instantiation flags are not modelled");

    struct executable *executable = host_allocate(sizeof *executable);
    executable->graph = record;
    record->references++;
    handle_add(executable, HANDLE_EXECUTABLE_GRAPH, executable);
    *pGraphExec = (cudaGraphExec_t)executable;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags)
{
    return cudaGraphInstantiate(pGraphExec, graph, flags);
}

static cudaError_t check_launch(cudaGraphExec_t handle, cudaStream_t stream)
{
    RUNTIME_REQUIRE(handle_find(handle, HANDLE_EXECUTABLE_GRAPH), cudaErrorInvalidValue,
                    "%p is not a live executable graph", (void *)handle);
    struct stream *record;
    TRY(stream_find(stream, &record));
    return capture_forbid_on(record, "launching or uploading a graph");
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    ENTER();
    return check_launch(graphExec, stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
    ENTER();
    TRY(check_launch(graphExec, stream));
    const struct executable *executable = handle_find(graphExec, HANDLE_EXECUTABLE_GRAPH);
    executable->graph->references++;
    state.counters.graph_launches++;
    return stream_submit(stream, &(struct task){
                                     .advance = advance_launch,
                                     .queued = announce_launch,
                                     .release = release_launch,
                                     .payload = executable,
                                     .payload_bytes = sizeof *executable,
                                 });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    LOCK();
    struct graph *record = handle_take(graph, HANDLE_GRAPH);
    RUNTIME_REQUIRE(record, cudaErrorInvalidValue, "%p is not a live graph", (void *)graph);
    graph_release(record);
    return runtime_status();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec)
{
    LOCK();
    struct executable *executable = handle_take(graphExec, HANDLE_EXECUTABLE_GRAPH);
    RUNTIME_REQUIRE(executable, cudaErrorInvalidValue, "%p is not a live executable graph",
                    (void *)graphExec);
    graph_release(executable->graph);
    free(executable);
    return runtime_status();
}
