/* A run's state on the GPU, and copying it and its results to and from the host. */
#include "backend/cuda/internal.h"

#include "base/element.h"

size_t state_bytes(const Gpu *gpu, StateKind kind)
{
    return (size_t)model_state_floats(gpu->workload->model, kind) * sizeof(float);
}

static bool load_class_weights(Gpu *gpu, Error *error)
{
    const Workload *workload = gpu->workload;
    if (!workload->class_weights) {
        return true;
    }
    size_t bytes = (size_t)workload->model->task.classes * sizeof(float);
    gpu->class_weights = gpu_allocate(bytes, "the class weights", error);
    return gpu->class_weights && gpu_copy(gpu, gpu->class_weights, workload->class_weights, bytes,
                                          cudaMemcpyHostToDevice, error);
}

bool state_load(Backend *backend, const Workload *workload, Error *error)
{
    Gpu *gpu = (Gpu *)backend;
    gpu->workload = workload;
    if (!gpu_select(gpu, error)) {
        return false;
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        gpu->state[kind] =
            gpu_allocate_zeroed(gpu, state_bytes(gpu, (StateKind)kind), "the model's state", error);
        if (!gpu->state[kind]) {
            return false;
        }
    }
    backend->memory.weights =
        state_bytes(gpu, STATE_PARAMETERS) + state_bytes(gpu, STATE_STATISTICS);
    backend->memory.optimizer = state_bytes(gpu, STATE_GRADIENTS) +
                                state_bytes(gpu, STATE_OPTIMIZER) +
                                state_bytes(gpu, STATE_ACCUMULATED);

    gpu->verdicts = gpu_allocate_zeroed(gpu, MAX_VERDICTS * sizeof(float), "the verdicts", error);
    return gpu->verdicts && load_class_weights(gpu, error) && feed_load(gpu, error);
}

bool state_read(Backend *backend, StateKind kind, float *values, Error *error)
{
    const Gpu *gpu = (const Gpu *)backend;
    return gpu_copy(gpu, values, gpu->state[kind], state_bytes(gpu, kind), cudaMemcpyDeviceToHost,
                    error);
}

bool state_write(Backend *backend, StateKind kind, const float *values, Error *error)
{
    const Gpu *gpu = (const Gpu *)backend;
    size_t bytes = state_bytes(gpu, kind);
    return values ? gpu_copy(gpu, gpu->state[kind], values, bytes, cudaMemcpyHostToDevice, error)
                  : CUDA_CALL(error, cudaMemsetAsync(gpu->state[kind], 0, bytes, gpu->stream));
}

static void remove_padding(const Program *program, const Buffer *buffer, const uint8_t *stored,
                           float *values)
{
    bool narrow = program->key.precision == PRECISION_BF16;
    ElementFormat format = {narrow ? ELEMENT_BFLOAT : ELEMENT_FLOAT, program->storage.element_bytes,
                            false};
    int64_t rows = program->key.batch * shape_rows(buffer->shape);
    for (int64_t row = 0; row < rows; row++) {
        for (int channel = 0; channel < buffer->shape.channels; channel++) {
            *values++ = (float)element_read(format, stored, row * buffer->stride + channel);
        }
    }
}

bool state_read_buffer(Backend *backend, const Program *program, int index, float *values,
                       Error *error)
{
    const Gpu *gpu = (const Gpu *)backend;
    const Buffer *buffer = &program->buffers[index];
    size_t bytes = buffer_bytes(program, buffer);
    Block stored;
    if (!block_allocate(&stored, bytes, "reading a layer's output", error)) {
        return false;
    }
    bool copied = gpu_copy(gpu, stored.data, gpu->arena + buffer->offset, bytes,
                           cudaMemcpyDeviceToHost, error);
    if (copied) {
        remove_padding(program, buffer, stored.data, values);
    }
    block_free(&stored);
    return copied;
}

bool state_read_verdicts(Backend *backend, float *verdicts, int count, Error *error)
{
    const Gpu *gpu = (const Gpu *)backend;
    return gpu_copy(gpu, verdicts, gpu->verdicts, (size_t)count * sizeof(float),
                    cudaMemcpyDeviceToHost, error);
}

void state_free(Gpu *gpu)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        cudaFree(gpu->state[kind]);
    }
    cudaFree(gpu->verdicts);
    cudaFree(gpu->class_weights);
}
