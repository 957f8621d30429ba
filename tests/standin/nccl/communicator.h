/* A communicator, and the collectives that have been asked of it. */
#ifndef STANDIN_NCCL_COMMUNICATOR_H
#define STANDIN_NCCL_COMMUNICATOR_H

#include "../runtime/stream.h"
#include "room.h"

#include <pthread.h>

/* One call of ncclAllReduce. A graph may run it many times. */
struct call {
    long references;
    struct ncclComm *comm;
    struct terms terms;
    const void *source;
    void *result;
    cudaStream_t stream;

    /* While it runs. */
    float *input; /* owned; a copy of the source */
    size_t done;  /* elements */
    bool has_laid_piece;
};

/* A call that has been launched, alone or in a graph, and has yet to end. */
struct turn {
    struct call *call;
    struct milestone done;
    struct turn *next;
};

/* Records outlive their handles, so that a stale one is recognised. */
struct ncclComm {
    ncclUniqueId id;
    struct room *room; /* null once it is destroyed */
    int rank;
    int rank_count;
    bool blocking;
    bool connects_late;
    bool registers_in_graphs;

    ncclResult_t status;
    bool is_initialised;
    int polls;            /* since the last call began */
    struct call *unsent;  /* made, and not yet in its stream */
    unsigned connections; /* a bit for each algorithm */

    long live_calls;
    struct turn *turns; /* the oldest first */
    atomic_bool is_aborted;
    atomic_bool is_closing;
    pthread_t device_thread;
    struct ncclComm *next;
};

static inline struct seat *own_seat(const struct ncclComm *comm)
{
    return &comm->room->seats[comm->rank];
}

/* Takes a copy of the arguments, with one reference. */
struct call *call_create(struct call arguments);
void call_release(struct call *call);

/* Puts the call in its stream, and passes the caller's reference on. */
cudaError_t call_send(struct call *call);

#endif
