/*
 * Streams: queues of work that run, on the calling thread, only when the host waits or asks.
 *
 * Waiting for one stream runs its work and what that depends on, and nothing else. So a result
 * that nothing orders before its reader is not there when it is read.
 */
#ifndef STANDIN_STREAM_H
#define STANDIN_STREAM_H

#include "work.h"

#include <cuda_runtime_api.h>

struct capture;

struct stream {
    bool blocking; /* ordered against the legacy stream */
    struct work *first;
    struct work *last;
    long submitted;
    long completed;
    struct capture *capture;    /* null unless it is capturing */
    struct work *captured_last; /* what the next captured work depends on */
    struct stream *next;
};

/* Every stream ever made, the newest first. Records outlive their handles. */
extern struct stream *all_streams;

/* Refuses a stale handle, and the legacy stream while a capture rules that out. */
cudaError_t stream_find(cudaStream_t handle, struct stream **stream);

/* Queues or captures the task. Its payload is released in the end, even if this fails. */
cudaError_t stream_submit(cudaStream_t handle, const struct task *task);

/* Holds the stream's later work back until the milestone. */
void stream_wait(struct stream *stream, struct milestone milestone);

bool milestone_reached(struct milestone milestone);

/* A host that asks twice running is waiting, and then one item runs towards the milestone. Returns
 * cudaErrorNotReady if it is not reached. */
cudaError_t milestone_poll(struct milestone milestone);

void milestone_finish(struct milestone milestone);
void stream_finish(struct stream *stream);
void stream_finish_all(void);

#endif
