/* What a run keeps on the GPU from one step to the next. */
#ifndef BACKEND_CUDA_STATE_H
#define BACKEND_CUDA_STATE_H

#include "backend/cuda/gpu.h"

/* It starts zeroed, and owns the device memory that it points to. */
typedef struct {
    float *buffers[STATE_KIND_COUNT];
    size_t bytes[STATE_KIND_COUNT];
    float *class_weights; /* (classes), or NULL */
    float *predictions;   /* (MAX_PREDICTIONS) */
    TallyCount *tally;    /* or NULL */
    size_t tally_bytes;
} GpuState;

/* Allocates one buffer, zeroed, unless it exists. */
bool state_reserve(GpuState *state, const Gpu *gpu, StateKind kind, Error *error);

/* Allocates the buffers but the average, which few runs have. Free the state even if this fails. */
bool state_load(GpuState *state, const Gpu *gpu, const Workload *workload, Error *error);
void state_free(GpuState *state);

/* As the BackendCalls of like names. */
bool state_read(const GpuState *state, const Gpu *gpu, StateKind kind, float *values, Error *error);
bool state_write(const GpuState *state, const Gpu *gpu, StateKind kind, const float *values,
                 Error *error);
bool state_read_parameters(const GpuState *state, const Gpu *gpu, Range floats, float *values,
                           Error *error);
bool state_write_parameters(const GpuState *state, const Gpu *gpu, Range floats,
                            const float *values, Error *error);
bool state_read_predictions(const GpuState *state, const Gpu *gpu, float *predictions, int count,
                            Error *error);
bool state_take_tally(const GpuState *state, const Gpu *gpu, TallyCount *tally, Error *error);

#endif
