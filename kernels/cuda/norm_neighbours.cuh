/* The addition and the activation that are fused with a norm.
 *
 * A kernel has two instances. The one without ANY_CURVE knows only ReLU, and so keeps few registers
 * for the commonest networks. */
#ifndef CUDA_NORM_NEIGHBOURS_CUH
#define CUDA_NORM_NEIGHBOURS_CUH

#include "cuda/activations.cuh"
#include "cuda/norms.h"

inline bool needs_any_curve(const NormNeighbours &neighbours)
{
    return neighbours.curve.kind != ACTIVATION_NONE && neighbours.curve.kind != ACTIVATION_RELU;
}

/* The instance of a kernel template that suits a queue's activations and a norm's neighbours. */
#define FOR_NEIGHBOURS(queue, neighbours, kernel)                                                  \
    (needs_any_curve(neighbours)                                                                   \
         ? ((queue).narrow ? kernel<Narrow, true> : kernel<float, true>)                           \
         : ((queue).narrow ? kernel<Narrow, false> : kernel<float, false>))

/* What turns one packet of a norm's input into its output. Its padding gives zeros. */
template <typename T>
struct Affine {
    Packet<T> mean;
    Packet<T> scale;
    Packet<T> shift;

    __device__ Packet<T> of(Packet<T> values) const
    {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] = (values[lane] - mean[lane]) * scale[lane] + shift[lane];
        }
        return values;
    }
};

/* From padded rows of moments, and a weight and a bias that may be NULL. */
template <typename T>
__device__ inline Affine<T> affine_from(const float *mean, const float *inverse_deviation,
                                        const float *weight, const float *bias, unsigned column,
                                        int channels)
{
    const Packet<T> weights = load_unpadded<T>(weight, column, weight ? channels : 0);
    Affine<T> affine = {load_floats<T>(mean, column), load_floats<T>(inverse_deviation, column),
                        load_unpadded<T>(bias, column, bias ? channels : 0)};
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        affine.scale[lane] *= weight ? weights[lane] : 1.0f;
    }
    return affine;
}

template <typename T>
__device__ inline Packet<T> with_addend(const NormNeighbours &neighbours, unsigned index,
                                        Packet<T> values)
{
    if (neighbours.addend) {
        const Packet<T> addend = load_packet<T>(neighbours.addend, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] += addend[lane];
        }
    }
    return values;
}

template <typename T>
__device__ inline uint8_t gates_of(const Packet<T> &outputs)
{
    unsigned gates = 0;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        gates |= outputs[lane] <= 0 ? 0 : 1U << lane;
    }
    return (uint8_t)gates;
}

template <typename T>
__device__ inline Packet<T> through_gates(Packet<T> gradient, unsigned gates)
{
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        gradient[lane] = gates & (1U << lane) ? gradient[lane] : 0.0f;
    }
    return gradient;
}

/* Takes packet `index` of the norm's output through the addition and the activation. */
template <typename T, bool ANY_CURVE>
__device__ inline Packet<T> after_neighbours(const NormNeighbours &neighbours, Extent extent,
                                             unsigned index, Packet<T> values)
{
    values = with_addend(neighbours, index, values);
    if constexpr (ANY_CURVE) {
        values = activated(neighbours.curve, values);
        clear_padding(values, index, extent);
    } else if (neighbours.curve.kind == ACTIVATION_RELU) {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] = relu(values[lane]);
        }
        if (neighbours.gates) {
            neighbours.gates[index] = gates_of(values);
        }
    }
    return values;
}

/* The gradient of packet `index` of the norm's output: the sum of two branches, taken back through
 * the activation. `output` is that packet, worked out again. */
template <typename T, bool ANY_CURVE>
__device__ inline Packet<T> arriving_gradient(const NormNeighbours &neighbours, unsigned index,
                                              const Packet<T> &output)
{
    Packet<T> gradient = with_addend(neighbours, index, load_packet<T>(neighbours.gradient, index));
    Packet<T> kept = neighbours.kept ? load_packet<T>(neighbours.kept, index) : output;
    if constexpr (ANY_CURVE) {
        if (!neighbours.kept && neighbours.keeps_output) {
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                kept[lane] = called_value(neighbours.curve, kept[lane]);
            }
        }
        gradient = through_derivative(neighbours.curve, gradient, kept);
    } else if (neighbours.gates) {
        gradient = through_gates(gradient, neighbours.gates[index]);
    } else if (neighbours.curve.kind == ACTIVATION_RELU) {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            gradient[lane] = gated(gradient[lane], kept[lane]);
        }
    }
    return gradient;
}

/* Adds a packet's part to the sums of that gradient, and of it times (input - mean). */
template <typename T, typename Sums>
__device__ inline void add_centred_terms(const Packet<T> &gradient, const Packet<T> &input,
                                         const Packet<T> &mean, Sums &sums)
{
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        sums.first[lane] += gradient[lane];
        sums.second[lane] += gradient[lane] * (input[lane] - mean[lane]);
    }
}

template <typename T, bool ANY_CURVE, typename Sums>
__device__ inline void add_gradient_terms(const NormNeighbours &neighbours, const Affine<T> &affine,
                                          unsigned index, const Packet<T> &input, Sums &sums)
{
    const Packet<T> gradient = arriving_gradient<T, ANY_CURVE>(neighbours, index, affine.of(input));
    if (neighbours.passed_gradient) {
        store_packet(neighbours.passed_gradient, index, gradient);
    }
    add_centred_terms(gradient, input, affine.mean, sums);
}

/* Once the sums are taken: the input's gradient from the output's, given what passes through the
 * moments. */
template <typename T>
__device__ inline Packet<T> through_norm(Packet<T> gradient, const Affine<T> &affine,
                                         const Packet<T> &input, const Packet<T> &offset,
                                         const Packet<T> &slope)
{
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        const float centred = input[lane] - affine.mean[lane];
        gradient[lane] = gradient[lane] * affine.scale[lane] - offset[lane] - slope[lane] * centred;
    }
    return gradient;
}

template <typename T, bool ANY_CURVE>
__device__ inline Packet<T>
gradient_of_input(const NormNeighbours &neighbours, const Affine<T> &affine, unsigned index,
                  const Packet<T> &input, const Packet<T> &offset, const Packet<T> &slope)
{
    const Packet<T> gradient =
        neighbours.passed_gradient
            ? load_packet<T>(neighbours.passed_gradient, index)
            : arriving_gradient<T, ANY_CURVE>(neighbours, index, affine.of(input));
    return through_norm(gradient, affine, input, offset, slope);
}

#endif
