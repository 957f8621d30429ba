/* A back end prepares and runs the regions of a program on one device.
 *
 * It knows no YAML and no chain rule. It owns the state buffers, its copy of the samples and one
 * arena that all programs share. One thread makes every call. The CUDA plug-in is built against
 * this header, so a release that changes it, or what it includes, must raise BACKEND_INTERFACE. */
#ifndef BACKEND_BACKEND_H
#define BACKEND_BACKEND_H

#include "base/progress.h"
#include "base/record.h"
#include "ops/ops.h"
#include "program/program.h"
#include "ranks/ranks.h"

enum {
    BACKEND_INTERFACE = 8,
    MAX_STEPS_IN_FLIGHT = 64,
    MAX_PREDICTIONS = 65536,
};

typedef struct {
    const Model *model;
    Samples parts[PART_COUNT];
    const float *class_weights; /* one for each class, or NULL */
    bool streams;               /* at first, so that a GPU takes no copy of the samples yet */
    /* Room for STATE_PARAMETERS, which a device without memory of its own uses in place. It may be
     * empty. */
    Block parameters;
} Workload;

typedef struct {
    char id[16]; /* "cpu" or "cuda:0" */
    char name[128];
    char bus_id[32];      /* by which its gauges are found; or "" */
    char why_no_gpu[512]; /* when `auto` ended on the CPU */
    int architecture;     /* a GPU's compute capability, such as 90 */
    int cudnn_version;    /* such as 91900 */
    bool is_gpu;          /* only for describing it; to decide anything, ask what it can do */

    bool has_own_memory;    /* apart from the process's, so samples are copied or streamed to it */
    bool is_asynchronous;   /* submit() returns before the step is done */
    bool has_graphs;        /* it can launch a whole step as one */
    bool uses_host_threads; /* as many as a program's key says */
    bool has_tf32;
    bool has_bf16;
    bool has_fp16; /* with loss scaling */
    bool lacks_bf16_recurrence;
    bool emulates_bf16;  /* it works, but slower than fp32 */
    bool favours_bf16;   /* it is never worth leaving for fp32 */
    bool can_be_checked; /* on first use, region by region */
    bool must_stream;    /* known after load(): the samples do not fit on the device */
} Device;

static inline bool device_has_precision(const Device *device, Precision precision)
{
    return precision == PRECISION_FP32 || (precision == PRECISION_TF32 && device->has_tf32) ||
           (precision == PRECISION_BF16 && device->has_bf16) ||
           (precision == PRECISION_FP16 && device->has_fp16);
}

static inline bool device_runs(const Device *device, const Model *model, Precision precision)
{
    return device_has_precision(device, precision) &&
           !(precision == PRECISION_BF16 && device->lacks_bf16_recurrence &&
             model_is_recurrent(model));
}

/* What `auto` means. */
static inline Precision device_usual_precision(const Device *device)
{
    return device->has_tf32 ? PRECISION_TF32 : PRECISION_FP32;
}

typedef struct {
    size_t weights;
    size_t optimizer; /* with the gradients */
    size_t arena;
    size_t data;
} MemoryUse;

typedef struct {
    bool graph;         /* launch the step as one CUDA graph */
    bool profile;       /* time each node into its report */
    bool rehearsal;     /* sum nothing over ranks; with `can_be_checked`, keep the predictions */
    const Region *only; /* run this region alone, launch by launch */
} RunOptions;

/* A way to run an op that beat the one in use, when both were timed by themselves. */
typedef struct {
    Label engine; /* for the program's `preferred`; "" if none did */
    double seconds_saved;
} Nominee;

/* The most that this device was seen to do. */
typedef struct {
    double flops_per_second;
    double bytes_per_second;
} Ceilings;

typedef struct Backend Backend;

typedef struct {
    void (*close)(Backend *backend);

    /* Allocates zeroed state and takes in the samples. The workload must outlive the back end. */
    bool (*load)(Backend *backend, const Workload *workload, Error *error);

    /* Collective, after load(): gets ready for programs whose key has `ranks`. They must outlive
     * the back end. */
    bool (*join)(Backend *backend, Ranks *ranks, Error *error);

    Storage (*storage)(const Backend *backend, Precision precision);

    /* Groups all of the program's nodes into regions, chooses their algorithms as its rulings
     * allow, and sizes their workspaces and saved values. It times nothing, and does not need
     * load(). */
    bool (*prepare)(Backend *backend, Program *program, Error *error);

    /* Times the other ways to run one node of a prepared program. It may overwrite the gradients.
     */
    bool (*nominate)(Backend *backend, const Program *program, const Node *node, Nominee *nominee,
                     Error *error);

    /* Undoes prepare(), even one that failed. No step may be in flight. */
    void (*release)(Backend *backend, Program *program);

    /* Gets ready to run a planned program: grows the arena if it must, captures the graph. An
     * ERROR_MEMORY harms nothing else. No step may be in flight. */
    bool (*activate)(Backend *backend, Program *program, RunOptions options, Error *error);

    /* Gives the arena back, so that the next activate() takes only what it needs. */
    void (*shrink)(Backend *backend);

    /* Starts a step of an activated program. It allocates nothing. It waits only if profiling, or
     * for a free staging buffer when streaming. */
    bool (*submit)(Backend *backend, Program *program, const StepInputs *inputs, RunOptions options,
                   Error *error);

    /* Gives the result of the oldest step in flight. Unless it may wait, there may be none yet. */
    bool (*collect)(Backend *backend, bool wait, StepResult *result, bool *ready, Error *error);

    /* These need every step collected. Writing NULL writes zeros. */
    bool (*read_state)(Backend *backend, StateKind kind, float *values, Error *error);
    bool (*write_state)(Backend *backend, StateKind kind, const float *values, Error *error);

    /* The same, for some floats of STATE_PARAMETERS. `values` is not NULL. */
    bool (*read_parameters)(Backend *backend, Range floats, float *values, Error *error);
    bool (*write_parameters)(Backend *backend, Range floats, const float *values, Error *error);

    /* Some samples of a value, without padding; one with no batch is one sample. After a whole
     * step, only a kept one is intact. Padding that is not finite would spoil the next product, so
     * it makes its row's last value NaN. */
    bool (*read_buffer)(Backend *backend, const Program *program, const Value *value, Range samples,
                        float *values, Error *error);

    /* For probes, and for a step's inputs. Every byte 0xff makes every value NaN. */
    bool (*write_buffer)(Backend *backend, const Program *program, const Value *value,
                         Range samples, const float *values, Error *error);
    bool (*fill_arena)(Backend *backend, int byte, Error *error);

    /* For each of the first MAX_PREDICTIONS positions of the last evaluation: the predicted class,
     * or the error of the first output. */
    bool (*read_predictions)(Backend *backend, float *predictions, int count, Error *error);

    /* Only where steps are asynchronous. The first queues a copy of the output of the step just
     * submitted, to lie from sample `first` on in a spool with `room` for so many. The second gives
     * the spool's first samples as read_buffer() would, and needs every step collected. */
    bool (*spool_output)(Backend *backend, const Program *program, int64_t first, int64_t room,
                         Error *error);
    bool (*read_spool)(Backend *backend, int64_t samples, float *values, Error *error);

    /* For a model with a tally: gives what the steps that were asked to tally have counted since
     * the last call. It needs every step collected. */
    bool (*take_tally)(Backend *backend, TallyCount *tally, Error *error);

    size_t (*free_bytes)(const Backend *backend);
    bool (*measure_ceilings)(Backend *backend, ProgramKey key, Ceilings *ceilings, Error *error);

    /* Adds the versions of the back end's libraries, and the files they came from. */
    void (*describe)(const Backend *backend, json_t *environment);

    /* cuDNN's own description of a GPU; NULL if it gives none. The CPU lacks this call. */
    json_t *(*describe_card)(const Backend *backend);
} BackendCalls;

struct Backend {
    const BackendCalls *calls;
    Device device;
    MemoryUse memory;
    Progress progress;

    /* Rises whenever memory that programs rely on moves. They must then be activated again. */
    int64_t generation;

    /* Set by a call that fails: the engine that was at work, if any, and whether the device will
     * now refuse everything until the process ends. */
    Ruling blame;
    bool is_lost;

    Phrase why_no_graph; /* when activate() was asked for one, and the program has none */
};

#endif
