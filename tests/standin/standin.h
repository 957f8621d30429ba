/*
 * Controls and counters of the stand-in device.
 *
 * A test reaches these functions through dlsym on the test plug-in, which exports them:
 *
 *     __typeof__(standin_reset) *reset = dlsym(plugin, "standin_reset");
 *
 * A whole program is steered by the environment variable named beside each control, and by
 * STANDIN_DEVICES (1), STANDIN_MEMORY_BYTES (an H100's), STANDIN_DRIVER_VERSION (the toolkit's) and
 * CUDA_VISIBLE_DEVICES. The environment is read at the first call and at each reset.
 */
#ifndef STANDIN_H
#define STANDIN_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct standin_counters {
    /* Calls made by the host. Capturing a call counts it once; replaying it does not. */
    long kernel_launches;
    long graph_launches;
    long captures;
    long allocations;      /* device and pinned, failed ones included */
    long blocking_copies;  /* cudaMemcpy, and asynchronous copies that use pageable memory */
    long synchronisations; /* of a stream, an event or the device */
    long products_without_workspace;
    long refusals; /* calls that broke a rule, and returned an error for it */

    /* Work done by the device, graph replays included. */
    long executed_kernels;
    long executed_plans;
    long executed_nondeterministic_plans;

    /* What is held now. A reset leaves these alone. */
    long live_bytes;
    long live_pinned_bytes;
    long live_handles; /* streams, events, graphs, library handles and backend descriptors */
};

enum standin_skip {
    STANDIN_SKIP_NOTHING = 0,
    /* Library calls are planned and validated, then write zeros. */
    STANDIN_SKIP_LIBRARIES = 1,
    /* Also: launches of over 16,384 threads do nothing, and fresh memory is zero. */
    STANDIN_SKIP_LARGE_KERNELS = 2,
};

void standin_read_counters(struct standin_counters *result);

/* Zeroes the counters, clears a sticky error and takes every control from the environment. */
void standin_reset(void);

/* STANDIN_FAIL_ALLOCATION: the nth allocation from now fails; 1 is the next and 0 is none. */
void standin_fail_allocation(long nth);

/* STANDIN_FAIL_CAPTURE: every capture ends as invalidated. */
void standin_fail_capture(bool enabled);

/* STANDIN_FAIL_EXECUTE: the nth kernel or library call to run from now raises a sticky error. */
void standin_fail_execute(long nth);

/* STANDIN_FAIL_PLANS: the next `count` calls of cudnnBackendExecute fail, and nothing sticks. */
void standin_fail_plans(long count);

/* STANDIN_SKIP_WORK: 0, 1 or 2. */
void standin_skip_work(enum standin_skip level);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
