/* A small LSTM's activations. Its kernels move few of them, so one instance serves both types. */
#ifndef CUDA_LSTM_CUH
#define CUDA_LSTM_CUH

#include "cuda/lstm.h"
#include "cuda/packets.cuh"

/* One of the two is loaded. Nothing waits for that load until the number is widened. */
struct LoadedActivation {
    float wide;
    Narrow narrow;
};

__device__ inline LoadedActivation load_activation(const Recurrence &work, const void *tensor,
                                                   size_t index)
{
    LoadedActivation loaded = {};
    if (work.narrow) {
        loaded.narrow = static_cast<const Narrow *>(tensor)[index];
    } else {
        loaded.wide = static_cast<const float *>(tensor)[index];
    }
    return loaded;
}

__device__ inline float widened(const Recurrence &work, const LoadedActivation &loaded)
{
    return work.narrow ? float(loaded.narrow) : loaded.wide;
}

__device__ inline float input_at(const Recurrence &work, size_t row, int input)
{
    return widened(work, load_activation(work, work.input, row * work.input_stride + input));
}

__device__ inline void store_activation(const Recurrence &work, void *tensor, size_t index,
                                        float value)
{
    if (work.narrow) {
        static_cast<Narrow *>(tensor)[index] = value;
    } else {
        static_cast<float *>(tensor)[index] = value;
    }
}

#endif
