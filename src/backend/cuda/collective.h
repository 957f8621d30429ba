/* This GPU among those of the other ranks: NCCL's communicator, and a stream for its sums.
 *
 * A sum whose peer has died never ends, and neither does any call that waits for the device. So a
 * step that sums is only ever polled, with collective_check() in between. A failure is final. */
#ifndef BACKEND_CUDA_COLLECTIVE_H
#define BACKEND_CUDA_COLLECTIVE_H

#include "backend/cuda/gpu.h"
#include "backend/cuda/nccl_library.h"

/* It starts zeroed, and stays so in a run by itself. Others may read `ranks`. */
typedef struct {
    const Gpu *gpu;
    Ranks *ranks; /* NULL until it joins */
    Nccl nccl;
    NcclCommunicator *communicator; /* NULL once it is aborted */
    cudaStream_t stream;
    cudaEvent_t made;   /* what is to be summed */
    cudaEvent_t summed; /* all of that */
    cudaGraphExec_t **graphs;
    int graph_count;
    bool has_failed;
    Error failure;
} Collective;

/* As BackendCalls.join. Close it even if this fails. */
bool collective_join(Collective *collective, const Gpu *gpu, Ranks *ranks, Error *error);

/* Ends any sums that are still under way. It needs nothing of the other ranks. */
void collective_close(Collective *collective);

/* Queues a sum in place. It follows the GPU's stream so far, and runs beside what comes next. */
bool collective_start_sum(Collective *collective, float *values, int64_t count, Error *error);

/* Holds the GPU's stream back until every sum has ended. */
bool collective_await_sums(const Collective *collective, Error *error);

/* NCCL cannot end while a graph holds one of its sums, so it must know where each such graph is
 * kept. An abort destroys them, and leaves NULL there. */
void collective_track_graph(Collective *collective, cudaGraphExec_t *graph);
void collective_untrack_graph(Collective *collective, cudaGraphExec_t *graph);

/* Fails, and aborts, if NCCL or any rank has failed. Not for use during a capture. */
bool collective_check(Collective *collective, Error *error);

/* Fails, and aborts, only if that is known already. Not for use during a capture. */
bool collective_is_sound(Collective *collective, Error *error);

/* For a step that sums and has gone wrong on this rank. Gives the others the cause, and aborts.
 * What the device computes from then on is worthless. Returns false. */
bool collective_abandon(Collective *collective, const Error *cause);

#endif
