/* The activations and their derivatives. A NaN passes through each of them. */
#ifndef CUDA_ACTIVATIONS_CUH
#define CUDA_ACTIVATIONS_CUH

#include "cuda/packets.cuh"

__device__ inline float relu(float x)
{
    return x < 0 ? 0.0f : x;
}

__device__ inline float gated(float gradient, float output)
{
    return output <= 0 ? 0.0f : gradient;
}

__device__ inline float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

__device__ inline float normal_share(float x)
{
    constexpr float ROOT_OF_HALF = 0.70710678f;
    return 0.5f * (1 + erff(x * ROOT_OF_HALF));
}

__device__ inline float normal_density(float x)
{
    constexpr float PEAK = 0.39894228f;
    return PEAK * expf(-0.5f * x * x);
}

__device__ inline float activated(Activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return relu(x);
    case ACTIVATION_TANH:
        return tanhf(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_GELU:
        return x * normal_share(x);
    default:
        return x;
    }
}

/* `kept` is GELU's input, or another activation's output. */
__device__ inline float through_derivative(Activation activation, float gradient, float kept)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return gated(gradient, kept);
    case ACTIVATION_TANH:
        return gradient * (1 - kept * kept);
    case ACTIVATION_SIGMOID:
        return gradient * kept * (1 - kept);
    default:
        return gradient * (normal_share(kept) + kept * normal_density(kept));
    }
}

#endif
