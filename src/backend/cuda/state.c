#include "backend/cuda/state.h"

static bool load_class_weights(GpuState *state, const Gpu *gpu, const Workload *workload,
                               Error *error)
{
    if (!workload->class_weights) {
        return true;
    }
    size_t bytes = (size_t)workload->model->task.classes * sizeof(float);
    state->class_weights = gpu_allocate(bytes, "the class weights", error);
    return state->class_weights && gpu_copy(gpu, state->class_weights, workload->class_weights,
                                            bytes, cudaMemcpyHostToDevice, error);
}

static bool make_tally(GpuState *state, const Gpu *gpu, const Model *model, Error *error)
{
    state->tally_bytes = tally_bytes(model_tally_classes(model));
    if (state->tally_bytes == 0) {
        return true;
    }
    state->tally = gpu_allocate_zeroed(gpu, state->tally_bytes, "the counts of each class", error);
    return state->tally != NULL;
}

bool state_reserve(GpuState *state, const Gpu *gpu, StateKind kind, Error *error)
{
    if (!state->buffers[kind]) {
        state->buffers[kind] =
            gpu_allocate_zeroed(gpu, state->bytes[kind], "the model's state", error);
    }
    return state->buffers[kind] != NULL;
}

bool state_load(GpuState *state, const Gpu *gpu, const Workload *workload, Error *error)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        size_t bytes = (size_t)model_state_floats(workload->model, (StateKind)kind) * sizeof(float);
        state->bytes[kind] = bytes;
        if (kind != STATE_AVERAGE && !state_reserve(state, gpu, (StateKind)kind, error)) {
            return false;
        }
    }
    state->predictions =
        gpu_allocate_zeroed(gpu, MAX_PREDICTIONS * sizeof(float), "the predictions", error);
    return state->predictions && load_class_weights(state, gpu, workload, error) &&
           make_tally(state, gpu, workload->model, error);
}

void state_free(GpuState *state)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        cudaFree(state->buffers[kind]);
    }
    cudaFree(state->predictions);
    cudaFree(state->class_weights);
    cudaFree(state->tally);
}

bool state_read(const GpuState *state, const Gpu *gpu, StateKind kind, float *values, Error *error)
{
    return gpu_copy(gpu, values, state->buffers[kind], state->bytes[kind], cudaMemcpyDeviceToHost,
                    error);
}

bool state_write(const GpuState *state, const Gpu *gpu, StateKind kind, const float *values,
                 Error *error)
{
    float *buffer = state->buffers[kind];
    size_t bytes = state->bytes[kind];
    return values ? gpu_copy(gpu, buffer, values, bytes, cudaMemcpyHostToDevice, error)
                  : CUDA_CALL(error, cudaMemsetAsync(buffer, 0, bytes, gpu->stream));
}

bool state_read_parameters(const GpuState *state, const Gpu *gpu, Range floats, float *values,
                           Error *error)
{
    float *parameters = state->buffers[STATE_PARAMETERS] + floats.begin;
    size_t bytes = (size_t)(floats.end - floats.begin) * sizeof(float);
    return gpu_copy(gpu, values, parameters, bytes, cudaMemcpyDeviceToHost, error);
}

bool state_write_parameters(const GpuState *state, const Gpu *gpu, Range floats,
                            const float *values, Error *error)
{
    float *parameters = state->buffers[STATE_PARAMETERS] + floats.begin;
    size_t bytes = (size_t)(floats.end - floats.begin) * sizeof(float);
    return gpu_copy(gpu, parameters, values, bytes, cudaMemcpyHostToDevice, error);
}

bool state_read_predictions(const GpuState *state, const Gpu *gpu, float *predictions, int count,
                            Error *error)
{
    return gpu_copy(gpu, predictions, state->predictions, (size_t)count * sizeof(float),
                    cudaMemcpyDeviceToHost, error);
}

bool state_take_tally(const GpuState *state, const Gpu *gpu, TallyCount *tally, Error *error)
{
    return gpu_copy(gpu, tally, state->tally, state->tally_bytes, cudaMemcpyDeviceToHost, error) &&
           CUDA_CALL(error, cudaMemsetAsync(state->tally, 0, state->tally_bytes, gpu->stream));
}
