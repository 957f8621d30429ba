#include "backend/cuda/collective.h"

#include "backend/cuda/roll_call.h"
#include "base/clock.h"

#include <sched.h>
#include <string.h>

/* Queueing a sum takes microseconds, and connecting takes seconds. */
#define SPINNING_SECONDS 0.002
#define NAP_SECONDS 0.001

/* NCCL may notice a dead rank first, but cannot name it. The ranks get so long to do that. */
#define NAMING_SECONDS 1.0

/* ---- Failing ---- */

static bool note_failure(Collective *collective, const Error *cause)
{
    if (!collective->has_failed) {
        collective->has_failed = true;
        collective->failure = *cause;
        *collective->gpu->is_lost = true;
    }
    return false;
}

static bool give_up(Collective *collective, const Error *cause)
{
    if (!collective->has_failed) {
        ranks_give_up(collective->ranks, cause);
    }
    return note_failure(collective, cause);
}

static bool check_ranks(Collective *collective, Error *error)
{
    return ranks_are_well(collective->ranks, error) || note_failure(collective, error);
}

static bool fail_in_nccl(Collective *collective, int status, Error *error)
{
    const Nccl *nccl = &collective->nccl;
    for (double until = clock_now() + NAMING_SECONDS; clock_now() < until;) {
        if (!check_ranks(collective, error)) {
            return false;
        }
        clock_sleep(NAP_SECONDS);
    }
    const char *detail = nccl->last_error(collective->communicator);
    bool has_detail = detail && *detail;
    error_set(error, ERROR_FAILED, "NCCL failed: %s%s%.*s", nccl->error_string(status),
              has_detail ? "; it says: " : "", has_detail ? (int)strcspn(detail, "\n") : 0,
              has_detail ? detail : "");
    return give_up(collective, error);
}

static void abort_sums(Collective *collective)
{
    for (int i = 0; i < collective->graph_count; i++) {
        cudaGraphExecDestroy(*collective->graphs[i]);
        *collective->graphs[i] = NULL;
    }
    collective->graph_count = 0;
    if (collective->communicator) {
        collective->nccl.abort(collective->communicator);
        collective->communicator = NULL;
    }
}

bool collective_abandon(Collective *collective, const Error *cause)
{
    give_up(collective, cause);
    abort_sums(collective);
    return false;
}

bool collective_is_sound(Collective *collective, Error *error)
{
    if (!collective->has_failed) {
        return true;
    }
    *error = collective->failure;
    return collective_abandon(collective, error);
}

static int read_status(const Collective *collective)
{
    int status = NCCL_SUCCESS;
    int asking = collective->nccl.get_async_error(collective->communicator, &status);
    return asking == NCCL_SUCCESS ? status : asking;
}

bool collective_check(Collective *collective, Error *error)
{
    if (!collective->has_failed && check_ranks(collective, error)) {
        int status = read_status(collective);
        if (status != NCCL_SUCCESS) {
            fail_in_nccl(collective, status, error);
        }
    }
    return collective_is_sound(collective, error);
}

/* A call that does not block goes on in NCCL's own thread. Until it ends, its work is not yet in
 * the stream, and the communicator takes no other. */
static bool finish_call(Collective *collective, int status, Error *error)
{
    double started = clock_now();
    while (status == NCCL_IN_PROGRESS && check_ranks(collective, error)) {
        if (clock_now() - started < SPINNING_SECONDS) {
            sched_yield();
        } else {
            clock_sleep(NAP_SECONDS);
        }
        status = read_status(collective);
    }
    return status == NCCL_SUCCESS ||
           (status != NCCL_IN_PROGRESS && fail_in_nccl(collective, status, error));
}

/* ---- Sums ---- */

bool collective_start_sum(Collective *collective, float *values, int64_t count, Error *error)
{
    return CUDA_CALL(error, cudaEventRecord(collective->made, collective->gpu->stream)) &&
           CUDA_CALL(error, cudaStreamWaitEvent(collective->stream, collective->made, 0)) &&
           finish_call(collective,
                       collective->nccl.all_reduce(values, values, (size_t)count, NCCL_FLOAT32,
                                                   NCCL_SUM, collective->communicator,
                                                   collective->stream),
                       error);
}

bool collective_await_sums(const Collective *collective, Error *error)
{
    return CUDA_CALL(error, cudaEventRecord(collective->summed, collective->stream)) &&
           CUDA_CALL(error, cudaStreamWaitEvent(collective->gpu->stream, collective->summed, 0));
}

void collective_track_graph(Collective *collective, cudaGraphExec_t *graph)
{
    *APPEND(collective->graphs, collective->graph_count) = graph;
}

void collective_untrack_graph(Collective *collective, cudaGraphExec_t *graph)
{
    for (int i = 0; i < collective->graph_count; i++) {
        if (collective->graphs[i] == graph) {
            collective->graphs[i] = collective->graphs[--collective->graph_count];
            return;
        }
    }
}

/* ---- Joining ---- */

static bool make_stream(Collective *collective, Error *error)
{
    return CUDA_CALL(error,
                     cudaStreamCreateWithFlags(&collective->stream, cudaStreamNonBlocking)) &&
           CUDA_CALL(error, cudaEventCreateWithFlags(&collective->made, cudaEventDisableTiming)) &&
           CUDA_CALL(error, cudaEventCreateWithFlags(&collective->summed, cudaEventDisableTiming));
}

static bool make_communicator(Collective *collective, Error *error)
{
    const Nccl *nccl = &collective->nccl;
    Ranks *ranks = collective->ranks;
    NcclId id = {{0}};
    if ((ranks_own(ranks) == 0 && !finish_call(collective, nccl->get_unique_id(&id), error)) ||
        !ranks_broadcast(ranks, &id, sizeof id, error)) {
        return false;
    }
    NcclConfig config = nccl_config_without_blocking();
    ranks_begin_wait(ranks);
    int status = nccl->init_rank(&collective->communicator, ranks_count(ranks), id,
                                 ranks_own(ranks), &config);
    /* Some versions report success at once, and go on connecting all the same. */
    bool made = finish_call(collective, status == NCCL_SUCCESS ? NCCL_IN_PROGRESS : status, error);
    ranks_end_wait(ranks);
    return made;
}

static bool await_stream(Collective *collective, Error *error)
{
    cudaError_t status = cudaErrorNotReady;
    ranks_begin_wait(collective->ranks);
    while (status == cudaErrorNotReady && collective_check(collective, error)) {
        clock_sleep(NAP_SECONDS);
        status = cudaStreamQuery(collective->stream);
        cudaGetLastError(); /* or a library would take "not ready" for an error of its own */
    }
    ranks_end_wait(collective->ranks);
    return status != cudaErrorNotReady && gpu_check_runtime(status, "cudaStreamQuery", error);
}

/* Loads NCCL's code, which a capture could not, and shows that numbers do cross the links. */
static bool count_ranks(Collective *collective, float *counter, Error *error)
{
    const Gpu *gpu = collective->gpu;
    int expected = ranks_count(collective->ranks);
    float count = 1;
    return gpu_copy(gpu, counter, &count, sizeof count, cudaMemcpyHostToDevice, error) &&
           collective_start_sum(collective, counter, 1, error) && await_stream(collective, error) &&
           gpu_copy(gpu, &count, counter, sizeof count, cudaMemcpyDeviceToHost, error) &&
           (count == (float)expected ||
            error_failed(error, "NCCL added a one from each of %d ranks, and got %g", expected,
                         (double)count));
}

bool collective_join(Collective *collective, const Gpu *gpu, Ranks *ranks, Error *error)
{
    collective->gpu = gpu;
    collective->ranks = ranks;
    if (!roll_call(ranks, &collective->nccl, error)) {
        return false;
    }
    float *counter = gpu_select(gpu, error) ? gpu_allocate(sizeof *counter, "NCCL", error) : NULL;
    bool joined = counter && make_stream(collective, error) &&
                  make_communicator(collective, error) && count_ranks(collective, counter, error);
    if (!joined) {
        collective_abandon(collective, error);
    }
    cudaFree(counter);
    return joined;
}

/* Finalising would wait for the other ranks, which close only after rank 0 has. */
void collective_close(Collective *collective)
{
    abort_sums(collective);
    cudaEvent_t events[] = {collective->made, collective->summed};
    for (int i = 0; i < COUNT_OF(events) && events[i]; i++) {
        cudaEventDestroy(events[i]);
    }
    if (collective->stream) {
        cudaStreamDestroy(collective->stream);
    }
    free(collective->graphs);
}
