/*
 * Streams: queues of work that run, on the calling thread, only when the host waits or asks.
 *
 * Waiting for one stream runs its work and what that depends on, and nothing else. So a result
 * that nothing orders before its reader is not there when it is read. A collective holds its stream
 * up until the other ranks have come.
 */
#ifndef STANDIN_STREAM_H
#define STANDIN_STREAM_H

#include "work.h"

#include <cuda_runtime_api.h>

struct capture;

/* Where the event that a stream waits for was recorded: in a queue, or else in a capture. */
struct fork {
    struct milestone milestone;
    struct work *captured;
};

struct stream {
    bool blocking; /* ordered against the legacy stream */
    struct work *first;
    struct work *last;
    long submitted;
    long completed;
    struct capture *capture;    /* null unless it is capturing */
    struct work *captured_last; /* what the next captured work depends on */
    struct fork fork;           /* of its latest wait */
    int waits;                  /* since its latest work */
    bool has_own_work;          /* it has been given more than events and collectives */
    struct stream *next;
};

/* Every stream ever made, the newest first. Records outlive their handles. */
extern struct stream *all_streams;

/* Refuses a stale handle, and the legacy stream while a capture rules that out. */
cudaError_t stream_find(cudaStream_t handle, struct stream **stream);

/* Queues or captures the task. Its payload is released in the end, even if this fails. */
cudaError_t stream_submit(cudaStream_t handle, const struct task *task);

/* For a stream of collectives that has just forked from another: has the task run at the fork, the
 * earliest moment for its next work. For any other stream it only releases the payload. */
void stream_submit_prelude(cudaStream_t handle, const struct task *task);

/* Holds the stream's later work back until the milestone. */
void stream_wait(struct stream *stream, struct milestone milestone);

bool milestone_reached(struct milestone milestone);

/* A host that asks twice running is waiting, and then one item runs towards the milestone. Returns
 * cudaErrorNotReady if it is not reached. */
cudaError_t milestone_poll(struct milestone milestone);

/* Runs work until the milestone is reached, which gives true, or until a collective holds it up. */
bool milestone_advance(struct milestone milestone);

/* These wait for as long as a collective does, which may be for ever. */
void milestone_finish(struct milestone milestone);
void stream_finish(struct stream *stream);
void stream_finish_all(void);

#endif
