/* Activations for kernels that have much else to do. Only ReLU is written out for each lane. */
#ifndef CUDA_COMPACT_CURVES_CUH
#define CUDA_COMPACT_CURVES_CUH

#include "cuda/activations.cuh"

template <typename T>
__device__ inline Packet<T> compactly_activated(const Curve curve, Packet<T> values)
{
    if (curve.kind == ACTIVATION_NONE) {
        return values;
    }
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        values[lane] =
            curve.kind == ACTIVATION_RELU ? relu(values[lane]) : called_value(curve, values[lane]);
    }
    return values;
}

/* `tensor` is what op_activation_kept() says, and may be NULL if there is no activation. */
template <typename T>
__device__ inline Packet<T> compactly_derived(const Curve curve, Packet<T> gradient,
                                              const void *tensor, unsigned index)
{
    if (curve.kind == ACTIVATION_NONE) {
        return gradient;
    }
    const Packet<T> kept = load_packet<T>(tensor, index);
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        gradient[lane] = curve.kind == ACTIVATION_RELU
                             ? gated(gradient[lane], kept[lane])
                             : called_gradient(curve, gradient[lane], kept[lane]);
    }
    return gradient;
}

#endif
