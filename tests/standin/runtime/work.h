/* One piece of deferred work, as a stream's queue or a graph holds it. */
#ifndef STANDIN_WORK_H
#define STANDIN_WORK_H

#include <stdbool.h>
#include <stddef.h>

struct stream;

/* A place in a stream, which is reached once `count` items have run there. */
struct milestone {
    struct stream *stream;
    long count;
};

/* What a call asks for. Each of the functions may be null. */
struct task {
    void (*run)(const void *payload);
    /* In place of `run`, for work that can be held up. It does what it can, and is called again
     * until it returns true. */
    bool (*advance)(void *payload);
    /* Called each time the work is queued, alone or within a graph. */
    void (*queued)(const void *payload, struct milestone done);
    void (*release)(const void *payload);
    const void *payload; /* copied, which is what freezes a call's arguments */
    size_t payload_bytes;
    double nanoseconds; /* simulated duration */
    bool computes;      /* a kernel or a library call, which standin_fail_execute counts */
    bool library;       /* a call of cuBLAS or cuDNN */
    bool collective;    /* a call of NCCL */
    bool marker;        /* an event's record or wait, which a query passes for free */
};

struct work {
    struct task task;
    long queued_at; /* by the host's clock; it cannot start earlier */
    struct work *next;
    struct work *sequel;   /* owned; it runs as soon as this has */
    struct work *after[2]; /* while being captured: the work that it depends on */
    bool placed;           /* while being captured: whether the graph's order has it yet */
    max_align_t storage[];
};

struct work *work_create(const struct task *task);
void work_destroy(struct work *work);
void work_announce(const struct work *work, struct milestone done);

/* Device memory must be open. After a sticky error this does nothing. It is false if the work is
 * held up, and must be run again. */
bool work_run(struct work *work);

#endif
