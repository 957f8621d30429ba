/* How samples reach the gather kernel: resident on the device, or streamed a batch at a time.
 *
 * A streamed batch is gathered, in its stored type, into one of two pinned buffers and copied on a
 * stream of its own, while the step before it still runs. */
#ifndef BACKEND_CUDA_FEED_H
#define BACKEND_CUDA_FEED_H

#include "backend/cuda/flight.h"

enum {
    STAGING_SLOTS = 2
};

/* Where a streamed batch waits: gathered into pinned memory, then copied to the device. */
typedef struct {
    char *pinned;
    char *device;
    size_t bytes;
    cudaEvent_t copied;
    bool in_use;
    uint32_t step; /* the last to use it */
} Staging;

/* It starts zeroed. Others read only the last three. */
typedef struct {
    const Gpu *gpu;
    const Workload *workload;
    const Progress *progress;
    void *resident[PART_COUNT][MAX_COLUMNS]; /* NULL while the samples are streamed */
    uint32_t *document_tokens[PART_COUNT];   /* which resident documents point into */
    uint32_t *listed_order[PART_COUNT];      /* or NULL */
    Staging staging[STAGING_SLOTS];

    bool must_stream; /* the samples do not fit on the device */
    size_t bytes;     /* of device memory */
    int64_t moves;    /* rises whenever memory that programs rely on is freed */
} Feed;

/* Finds whether the samples fit on the device, and unless they are streamed, puts them there. What
 * it is given must outlive the feed. */
bool feed_load(Feed *feed, const Gpu *gpu, const Workload *workload, const Progress *progress,
               Error *error);
void feed_free(Feed *feed);

/* Gives a program what it needs, resident samples or large enough staging buffers, and frees the
 * other. */
bool feed_reserve(Feed *feed, const ProgramKey *key, Error *error);

/* How one column lies on the device for a program. Where it lies, each step's request says. */
SampleColumn feed_column(const Workload *workload, const ProgramKey *key, int index);

/* Points the next step's request at its samples, and if they are streamed, sends them on their way.
 * It may wait for the step that last read a staging buffer. */
bool feed_batch(Feed *feed, const ProgramKey *key, const Flight *flight, StepRequest *request,
                Error *error);

#endif
