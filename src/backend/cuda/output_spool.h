/* Pinned memory, into which steps' outputs are copied in the stream's order, with no wait. */
#ifndef BACKEND_CUDA_OUTPUT_SPOOL_H
#define BACKEND_CUDA_OUTPUT_SPOOL_H

#include "backend/cuda/arena.h"

/* It starts zeroed. */
typedef struct {
    char *memory;
    size_t bytes;
    Buffer form; /* of what it holds */
    Precision precision;
    Shape shape;
} OutputSpool;

/* As BackendCalls.spool_output, where `part` is all of the output; and read_spool. */
bool output_spool_add(OutputSpool *spool, const GpuArena *arena, const Gpu *gpu, ValueSamples part,
                      Range room, Error *error);
bool output_spool_read(const OutputSpool *spool, const Gpu *gpu, int64_t samples, float *values,
                       Error *error);
void output_spool_free(OutputSpool *spool);

#endif
