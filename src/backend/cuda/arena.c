#include "backend/cuda/arena.h"

#include "base/element.h"

void gpu_arena_free(GpuArena *arena)
{
    cudaFree(arena->memory);
    *arena = (GpuArena){.moves = arena->moves + 1};
}

bool gpu_arena_reserve(GpuArena *arena, const Program *program, Error *error)
{
    if (arena->memory && program->arena_bytes <= arena->bytes) {
        return true;
    }
    gpu_arena_free(arena);
    Label purpose = text_label("batch size %s", text_count(program->key.batch).text);
    arena->memory = gpu_allocate(program->arena_bytes, purpose.text, error);
    arena->bytes = arena->memory ? program->arena_bytes : 0;
    return arena->memory != NULL;
}

ValueSamples gpu_samples_of(const Program *program, const Value *value, Range samples)
{
    return (ValueSamples){program_buffer(program, value), value->shape, samples,
                          program->key.precision};
}

static float read_element(const ValueSamples *part, const void *stored, int64_t index)
{
    if (part->buffer->element_bytes == sizeof(float)) {
        return ((const float *)stored)[index];
    }
    uint16_t narrow = ((const uint16_t *)stored)[index];
    return part->precision == PRECISION_FP16 ? fp16_widen(narrow) : bf16_widen(narrow);
}

static void write_element(const ValueSamples *part, void *stored, int64_t index, float value)
{
    if (part->buffer->element_bytes == sizeof(float)) {
        ((float *)stored)[index] = value;
    } else {
        ((uint16_t *)stored)[index] =
            part->precision == PRECISION_FP16 ? fp16_truncate(value) : bf16_truncate(value);
    }
}

/* Some samples of a buffer as the device stores them, on their way to or from it. */
typedef struct {
    Block host;
    char *device;
    size_t bytes;
    int64_t rows;
} Stretch;

static bool open_stretch(Stretch *stretch, const GpuArena *arena, ValueSamples part, Error *error)
{
    const Buffer *buffer = part.buffer;
    Range samples = part.samples;
    size_t sample_bytes = buffer->size.per_sample + buffer->size.fixed;
    *stretch = (Stretch){
        .device = arena->memory + buffer->offset + (size_t)samples.begin * sample_bytes,
        .bytes = (size_t)(samples.end - samples.begin) * sample_bytes,
        .rows = (samples.end - samples.begin) * shape_rows(part.shape),
    };
    return block_allocate(&stretch->host, stretch->bytes, "a copy of a layer's output", error);
}

void gpu_unpack(ValueSamples part, const void *stored, float *values)
{
    const Buffer *buffer = part.buffer;
    int64_t rows = (part.samples.end - part.samples.begin) * shape_rows(part.shape);
    for (int64_t row = 0; row < rows; row++) {
        int64_t start = row * buffer->stride;
        for (int channel = 0; channel < part.shape.channels; channel++) {
            *values++ = read_element(&part, stored, start + channel);
        }
        for (int lane = part.shape.channels; lane < buffer->stride; lane++) {
            bool is_finite = isfinite(read_element(&part, stored, start + lane));
            values[-1] = is_finite ? values[-1] : NAN;
        }
    }
}

bool gpu_arena_read(const GpuArena *arena, const Gpu *gpu, ValueSamples part, float *values,
                    Error *error)
{
    Stretch stretch;
    bool copied = open_stretch(&stretch, arena, part, error) &&
                  gpu_copy(gpu, stretch.host.data, stretch.device, stretch.bytes,
                           cudaMemcpyDeviceToHost, error);
    if (copied) {
        gpu_unpack(part, stretch.host.data, values);
    }
    block_free(&stretch.host);
    return copied;
}

bool gpu_arena_write(const GpuArena *arena, const Gpu *gpu, ValueSamples part, const float *values,
                     Error *error)
{
    const Buffer *buffer = part.buffer;
    Stretch stretch;
    if (!open_stretch(&stretch, arena, part, error)) {
        return false;
    }
    for (int64_t row = 0; row < stretch.rows; row++) {
        for (int channel = 0; channel < part.shape.channels; channel++) {
            write_element(&part, stretch.host.data, row * buffer->stride + channel, *values++);
        }
    }
    bool copied = gpu_copy(gpu, stretch.device, stretch.host.data, stretch.bytes,
                           cudaMemcpyHostToDevice, error);
    block_free(&stretch.host);
    return copied;
}

bool gpu_arena_fill(const GpuArena *arena, const Gpu *gpu, int byte, Error *error)
{
    return CUDA_CALL(error, cudaMemsetAsync(arena->memory, byte, arena->bytes, gpu->stream));
}
