/*
 * Controls and counters of the stand-in device.
 *
 * A test reaches these functions through dlsym on the test plug-in, which exports them:
 *
 *     __typeof__(standin_reset) *reset = dlsym(plugin, "standin_reset");
 *
 * A whole program is steered by the environment variable named beside each control, and by
 * STANDIN_CARD (h100, the default; a100; t4; rtx5090; or the path of a description),
 * STANDIN_DEVICES (1), STANDIN_MEMORY_BYTES (the card's), STANDIN_DRIVER_VERSION (the toolkit's),
 * STANDIN_TAKEN_BYTES (what other programs hold of each card, such as 0,1000),
 * STANDIN_NCCL_VERSION (its header's), CUDA_VISIBLE_DEVICES and CUDA_MODULE_LOADING. The
 * environment is read at the first call and at each reset.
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
    long executed_library_calls; /* of cuBLAS and cuDNN */
    long executed_plans;
    long executed_nondeterministic_plans;

    /* What is held now. A reset leaves these alone. */
    long live_bytes;
    long live_pinned_bytes;
    long live_handles; /* streams, events, graphs, library handles and descriptors, communicators */
};

enum standin_skip {
    STANDIN_SKIP_NOTHING = 0,
    /* Library calls are planned and validated, then write zeros. */
    STANDIN_SKIP_LIBRARIES = 1,
    /* Also: cuBLAS and launches of over 16,384 threads do nothing, and fresh memory is zero. */
    STANDIN_SKIP_LARGE_KERNELS = 2,
};

/* In place of an engine's global index. The environment spells the second `all`. */
enum {
    STANDIN_NO_ENGINE = -1,
    STANDIN_ALL_ENGINES = -2,
};

void standin_read_counters(struct standin_counters *result);

/*
 * Zeroes the counters, clears a sticky error and takes the card and every control from the
 * environment. If no device memory is held, it also unloads all code.
 */
void standin_reset(void);

/* STANDIN_FAIL_ALLOCATION: the nth allocation from now fails; 1 is the next and 0 is none. */
void standin_fail_allocation(long nth);

/* STANDIN_FAIL_CAPTURE: every capture ends as invalidated. */
void standin_fail_capture(bool enabled);

/* STANDIN_FAIL_EXECUTE: the nth kernel or library call to run from now raises a sticky error. */
void standin_fail_execute(long nth);

/* STANDIN_FAIL_PLANS: the next `count` calls of cudnnBackendExecute fail, and nothing sticks. */
void standin_fail_plans(long count);

/* STANDIN_FAIL_LINK: after the nth collective from now, its communicator has ncclSystemError. */
void standin_fail_link(long nth);

/* STANDIN_FAIL_PERSISTENT: a pass of a persistent RNN algorithm is not supported. */
void standin_fail_persistent(bool enabled);

/* STANDIN_FAIL_COOPERATION: a cooperative launch is too large, as on part of a shared card. */
void standin_fail_cooperation(bool enabled);

/* STANDIN_CRASH_ENGINE: a plan of this engine is queued, then raises a sticky illegal address. */
void standin_crash_engine(long engine);

/* The rest give wrong numbers and no error. Each takes effect when the work runs. */

/*
 * STANDIN_WRONG_ENGINE: in the output of each plan of this engine, the 16 numbers from the middle
 * on are too large by the output's root mean square.
 */
void standin_wrong_engine(long engine);

/*
 * STANDIN_WRONG_KERNEL: in each kernel whose symbol holds `word`, the first block's results come
 * out divided by 2, 4 and 8 in turn: the fp32 numbers, and every second bf16 one, in each 16 bytes
 * of device memory that it changes. Counts, indices and pointers stay sound. Null or "" is none;
 * the word is copied.
 */
void standin_wrong_kernel(const char *word);

/*
 * STANDIN_WRONG_PERSISTENT: a persistent RNN algorithm gets up to 16 numbers of y wrong, in the
 * last step of the middle sample. The backward passes accept that y.
 */
void standin_wrong_persistent(bool enabled);

/* STANDIN_WRONG_GRAPH: a replay leaves out the graph's last cuBLAS or cuDNN call. */
void standin_wrong_graph(bool enabled);

/* STANDIN_WRONG_EPILOGUE: cublasLtMatmul gets 16 numbers wrong: of the bias's gradient if it sums
 * one, and else of D. */
void standin_wrong_epilogue(bool enabled);

/* STANDIN_SKIP_WORK: 0, 1 or 2. */
void standin_skip_work(enum standin_skip level);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
