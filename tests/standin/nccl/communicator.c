/* NCCL's calls, as the host sees them. See communicator.h. */
#include "communicator.h"

#include "../runtime/capture.h"
#include "../runtime/memory.h"
#include "../runtime/state.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    NAP_MICROSECONDS = 300,
    FIRST_VERSION_WITH_CONFIG = NCCL_VERSION(2, 14, 0),
    SMALL_ELEMENTS = 64, /* up to which it chooses another algorithm */
    LEAST_POLLS = 2,     /* before a call that does not block is seen to end */
};

static struct ncclComm *all_communicators;
static char last_error[128];

EXPORTED ncclResult_t ncclGetVersion(int *version)
{
    LOCK();
    REQUIRE(version, ncclInvalidArgument, "ncclGetVersion: version is null");
    *version = (int)environment_number("STANDIN_NCCL_VERSION", NCCL_VERSION_CODE);
    return ncclSuccess;
}

EXPORTED const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[ncclNumResults] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "a CUDA call failed",
        [ncclSystemError] = "a system call failed",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "a remote process or the network failed",
        [ncclInProgress] = "still in progress",
    };
    return (unsigned)result < ncclNumResults ? texts[result] : "unknown result";
}

EXPORTED const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_error;
}

EXPORTED ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    LOCK();
    REQUIRE(uniqueId, ncclInvalidArgument, "ncclGetUniqueId: uniqueId is null");
    *uniqueId = room_name_new();
    return ncclSuccess;
}

/* ---- A device works while its host does something else ---- */

static bool keeps_a_peer_waiting(const struct ncclComm *comm)
{
    for (int rank = 0; rank < comm->rank_count; rank++) {
        if (comm->room->seats[rank].rounds > own_seat(comm)->rounds) {
            return true;
        }
    }
    return false;
}

static void serve_peers(const struct ncclComm *comm)
{
    LOCK();
    if (comm->turns && keeps_a_peer_waiting(comm)) {
        milestone_advance(comm->turns->done);
    }
}

static void *run_device(void *any_comm)
{
    const struct ncclComm *comm = any_comm;
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    while (!comm->is_closing) {
        usleep(NAP_MICROSECONDS);
        serve_peers(comm);
    }
    return NULL;
}

/* ---- Calls in progress ---- */

static bool all_have_come(const struct ncclComm *comm)
{
    for (int rank = 0; rank < comm->rank_count; rank++) {
        if (comm->room->seats[rank].meetings < own_seat(comm)->meetings) {
            return false;
        }
    }
    return true;
}

static ncclResult_t refuse_peer(const struct ncclComm *comm, int rank, const char *complaint)
{
    snprintf(last_error, sizeof last_error, "ranks %d and %d %s", comm->rank, rank, complaint);
    note_refusal("%s", last_error);
    return ncclInvalidUsage;
}

static ncclResult_t end_initialising(struct ncclComm *comm)
{
    room_shut(&comm->id);
    for (int rank = 0; rank < comm->rank_count; rank++) {
        const struct seat *seat = &comm->room->seats[rank];
        if (seat->rank_count != comm->rank_count) {
            return refuse_peer(comm, rank, "count the ranks differently");
        }
        if (rank != comm->rank && seat->pci_bus == own_seat(comm)->pci_bus) {
            return refuse_peer(comm, rank, "are on one card");
        }
    }
    comm->is_initialised = true;
    return ncclSuccess;
}

static ncclResult_t send_call(struct ncclComm *comm)
{
    struct call *call = comm->unsent;
    comm->unsent = NULL;
    return call_send(call) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

static ncclResult_t poll_status(struct ncclComm *comm)
{
    if (comm->status == ncclInProgress && ++comm->polls >= LEAST_POLLS && all_have_come(comm)) {
        comm->status = comm->is_initialised ? send_call(comm) : end_initialising(comm);
    }
    return comm->status;
}

static ncclResult_t begin_call(struct ncclComm *comm, bool needs_peers)
{
    comm->status = ncclInProgress;
    comm->polls = 0;
    own_seat(comm)->meetings += needs_peers;
    while (comm->blocking && !comm->is_aborted && poll_status(comm) == ncclInProgress) {
        usleep(NAP_MICROSECONDS);
    }
    return comm->status;
}

static void check_handle(const struct ncclComm *comm, const char *call)
{
    if (!comm->room) {
        violation("%s was given a communicator that is gone", call);
    }
}

EXPORTED ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    LOCK();
    REQUIRE(comm && asyncError, ncclInvalidArgument, "ncclCommGetAsyncError was given null");
    check_handle(comm, __func__);
    *asyncError = poll_status(comm);
    return ncclSuccess;
}

/* ---- Creating ---- */

static ncclResult_t check_config(const ncclConfig_t *config)
{
    const ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
    REQUIRE(config->magic == usual.magic && config->version >= FIRST_VERSION_WITH_CONFIG &&
                config->size >= offsetof(ncclConfig_t, blocking) + sizeof config->blocking,
            ncclInvalidArgument, "the config did not come from NCCL_CONFIG_INITIALIZER");
    REQUIRE(config->blocking == 0 || config->blocking == 1 || config->blocking == usual.blocking,
            ncclInvalidArgument, "the config's blocking is %d", config->blocking);
    return ncclSuccess;
}

static void take_seat(const struct ncclComm *comm)
{
    struct seat *seat = own_seat(comm);
    if (atomic_exchange(&seat->is_taken, true)) {
        violation("two processes are rank %d of one communicator", comm->rank);
    }
    int device = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&seat->pci_bus, cudaDevAttrPciBusId, device);
    seat->rank_count = comm->rank_count;
}

EXPORTED ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId,
                                             int rank, ncclConfig_t *config)
{
    LOCK();
    REQUIRE(comm && rank >= 0 && rank < nranks && nranks <= ROOM_SEATS, ncclInvalidArgument,
            "ncclCommInitRankConfig: rank %d of %d, or no place for the result", rank, nranks);
    TRY(config ? check_config(config) : ncclSuccess);
    if (runtime_status() || capture_forbid_unsafe("making a communicator")) {
        return ncclUnhandledCudaError;
    }
    struct room *room = room_enter(&commId);
    REQUIRE(room, ncclSystemError, "the id is not ncclGetUniqueId's, or its file cannot be mapped");

    struct ncclComm *made = host_allocate(sizeof *made);
    *made = (struct ncclComm){
        .id = commId,
        .room = room,
        .rank = rank,
        .rank_count = nranks,
        .blocking = !config || config->blocking != 0,
        .connects_late = environment_number("NCCL_RUNTIME_CONNECT", 1),
        .registers_in_graphs = environment_number("NCCL_GRAPH_REGISTER", 1),
        .next = all_communicators,
    };
    *comm = all_communicators = made;
    state.counters.live_handles++;
    take_seat(made);
    if (pthread_create(&made->device_thread, NULL, run_device, made) != 0) {
        violation("the host has no room for another thread");
    }
    return begin_call(made, true);
}

/* ---- Collectives ---- */

static ncclResult_t check_buffer(const void *buffer, size_t count)
{
    REQUIRE(memory_kind_of(buffer) == MEMORY_DEVICE, ncclInvalidArgument,
            "a collective's buffer at %p is not device memory", buffer);
    if (!memory_holds(buffer, count * sizeof(float))) {
        violation("a collective of %zu elements overruns the allocation at %p", count, buffer);
    }
    return ncclSuccess;
}

/* Hosts meet to connect an algorithm at its first use, and to register a graph's buffers. */
static bool needs_peers(struct ncclComm *comm, struct terms terms)
{
    const unsigned algorithm = terms.count <= SMALL_ELEMENTS ? 1 : 2;
    const bool connects = comm->connects_late && !(comm->connections & algorithm);
    comm->connections |= algorithm;
    return connects || (terms.captured && comm->registers_in_graphs);
}

EXPORTED ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                                    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                    cudaStream_t stream)
{
    LOCK();
    REQUIRE(comm, ncclInvalidArgument, "ncclAllReduce: comm is null");
    check_handle(comm, __func__);
    REQUIRE(comm->status != ncclInProgress, ncclInvalidArgument,
            "a communicator was used before its %s had ended",
            comm->is_initialised ? "last call" : "initialisation");
    TRY(comm->status);
    if (datatype != ncclFloat32 && datatype != ncclInt32) {
        violation("only elements of four bytes are modelled in a collective");
    }
    TRY(check_buffer(sendbuff, count));
    TRY(check_buffer(recvbuff, count));
    struct stream *queue;
    if (runtime_status() || stream_find(stream, &queue)) {
        return ncclUnhandledCudaError;
    }

    const struct terms terms = {count, datatype, op, queue->capture != NULL};
    comm->unsent = call_create((struct call){
        .comm = comm, .terms = terms, .source = sendbuff, .result = recvbuff, .stream = stream});
    return begin_call(comm, needs_peers(comm, terms));
}

/* ---- Ending ---- */

/* NCCL frees memory, which waits for the whole device. It then waits for its graphs to go. */
static void drain(struct ncclComm *comm, const char *call)
{
    LOCK();
    if (comm->unsent) {
        call_release(comm->unsent);
    }
    stream_finish_all();
    if (comm->live_calls > 0) {
        violation("%s would hang: a graph still holds one of the communicator's collectives", call);
    }
    while (comm->turns) { /* that a sticky error has kept from running */
        struct turn *turn = comm->turns;
        comm->turns = turn->next;
        free(turn);
    }
    state.counters.live_handles--;
}

static ncclResult_t end_communicator(struct ncclComm *comm, bool aborts, const char *call)
{
    if (!comm) {
        return ncclSuccess;
    }
    check_handle(comm, call);
    comm->is_aborted = aborts; /* without the lock, which a thread that hangs is holding */
    drain(comm, call);
    comm->is_closing = true;
    pthread_join(comm->device_thread, NULL);
    room_shut(&comm->id);
    room_leave(comm->room);
    comm->room = NULL;
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    return end_communicator(comm, true, __func__);
}

EXPORTED ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return end_communicator(comm, false, __func__);
}
