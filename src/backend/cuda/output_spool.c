#include "backend/cuda/output_spool.h"

void output_spool_free(OutputSpool *spool)
{
    if (spool->memory) {
        cudaFreeHost(spool->memory);
    }
    *spool = (OutputSpool){0};
}

static bool reserve(OutputSpool *spool, const Gpu *gpu, size_t bytes, Error *error)
{
    if (bytes <= spool->bytes) {
        return true;
    }
    if (spool->memory && !gpu_finish(gpu, error)) {
        return false;
    }
    output_spool_free(spool);
    spool->memory = gpu_allocate_pinned(bytes, "the outputs", error);
    spool->bytes = spool->memory ? bytes : 0;
    return spool->memory != NULL;
}

bool output_spool_add(OutputSpool *spool, const GpuArena *arena, const Gpu *gpu, ValueSamples part,
                      Range room, Error *error)
{
    size_t sample_bytes = part.buffer->size.per_sample;
    if (!reserve(spool, gpu, (size_t)room.end * sample_bytes, error)) {
        return false;
    }
    spool->form = *part.buffer;
    spool->shape = part.shape;
    spool->precision = part.precision;
    return CUDA_CALL(error, cudaMemcpyAsync(spool->memory + (size_t)room.begin * sample_bytes,
                                            arena->memory + part.buffer->offset,
                                            (size_t)part.samples.end * sample_bytes,
                                            cudaMemcpyDeviceToHost, gpu->stream));
}

bool output_spool_read(const OutputSpool *spool, const Gpu *gpu, int64_t samples, float *values,
                       Error *error)
{
    if (!gpu_finish(gpu, error)) {
        return false;
    }
    gpu_unpack((ValueSamples){&spool->form, spool->shape, {0, samples}, spool->precision},
               spool->memory, values);
    return true;
}
