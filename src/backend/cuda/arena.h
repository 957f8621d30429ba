/* The one block of device memory that all programs share, and copying values in and out of it. */
#ifndef BACKEND_CUDA_ARENA_H
#define BACKEND_CUDA_ARENA_H

#include "backend/cuda/gpu.h"

/* It starts zeroed. */
typedef struct {
    char *memory;
    size_t bytes;
    int64_t moves; /* rises whenever addresses within it become invalid */
} GpuArena;

/* Makes it large enough for a program, losing its contents if it grows. It is empty on failure. */
bool gpu_arena_reserve(GpuArena *arena, const Program *program, Error *error);
void gpu_arena_free(GpuArena *arena);

/* Some samples of one of a program's values. */
typedef struct {
    const Buffer *buffer;
    Shape shape;
    Range samples;
    Precision precision;
} ValueSamples;

ValueSamples gpu_samples_of(const Program *program, const Value *value, Range samples);

/* From a copy of them as the device stores them, to floats without padding. */
void gpu_unpack(ValueSamples part, const void *stored, float *values);

/* As BackendCalls.read_buffer, write_buffer and fill_arena. */
bool gpu_arena_read(const GpuArena *arena, const Gpu *gpu, ValueSamples part, float *values,
                    Error *error);
bool gpu_arena_write(const GpuArena *arena, const Gpu *gpu, ValueSamples part, const float *values,
                     Error *error);
bool gpu_arena_fill(const GpuArena *arena, const Gpu *gpu, int byte, Error *error);

#endif
