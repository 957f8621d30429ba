/* The activations and their derivatives, by the formulas of formulas.h. A kernel that fuses them
 * calls activated() and through_derivative() on whole packets, and then clear_padding(). */
#ifndef CUDA_ACTIVATIONS_CUH
#define CUDA_ACTIVATIONS_CUH

#include "base/sweep.h"
#include "cuda/packets.cuh"

#include <math.h>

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

namespace formulas
{

using Real = float;
#define FORMULA __device__ inline

FORMULA float splat(float value)
{
    return value;
}

FORMULA float choose(bool condition, float yes, float no)
{
    return condition ? yes : no;
}

FORMULA float at_least(float x, float low)
{
    return x < low ? low : x;
}

FORMULA float at_most(float x, float high)
{
    return x > high ? high : x;
}

FORMULA float real_normal_share(float x)
{
    constexpr float ROOT_OF_HALF = 0.70710678f;
    return 0.5f * (1 + erff(x * ROOT_OF_HALF));
}

FORMULA float real_normal_density(float x)
{
    constexpr float PEAK = 0.39894228f;
    return PEAK * expf(-0.5f * x * x);
}

/* sin(x + quarters pi / 2), by Taylor's series about the nearest multiple of pi / 2, which is taken
 * off in double precision. The library's sinf() needs local memory to reduce its argument. */
FORMULA float shifted_sine(float x, int quarters)
{
    constexpr double REST_OF_QUARTER = 6.123233995736766e-17; /* pi / 2, less the nearest double */
    const double turns = rint(x * M_2_PI);
    const double rest = fma(-turns, M_PI_2, (double)x) - turns * REST_OF_QUARTER;
    const double quadrant = turns + quarters - 4 * floor((turns + quarters) / 4);
    const float r = at_most(at_least((float)rest, -1), 1);
    const float s = r * r;
    const float sine_tail = 1.0f / 120 + s * (-1.0f / 5040 + s * (1.0f / 362880));
    const float cosine_tail = -1.0f / 720 + s * (1.0f / 40320 - s * (1.0f / 3628800));
    const float value = quadrant == 0 || quadrant == 2
                            ? r + r * s * (-1.0f / 6 + s * sine_tail)
                            : 1 + s * (-0.5f + s * (1.0f / 24 + s * cosine_tail));
    return quadrant < 2 ? value : -value;
}

#define real_abs fabsf
#define real_atan atanf
#define real_cos(x) shifted_sine(x, 1)
#define real_erf erff
#define real_exp expf
#define real_expm1 expm1f
#define real_floor floorf
#define real_fmod fmodf
#define real_log logf
#define real_log1p log1pf
#define real_log1p_unit log1pf
#define real_pow powf
#define real_round rintf
#define real_sigmoid sigmoid
#define real_sin(x) shifted_sine(x, 0)
#define real_sqrt sqrtf
#define real_tanh tanhf

#include "formulas.h"

} // namespace formulas

/* Only the commonest are written out for each lane of each kernel. For any other, all kernels in a
 * file call one copy, which keeps them small and quick to compile. */
__device__ constexpr bool is_called(Activation kind)
{
    return kind != ACTIVATION_NONE && kind != ACTIVATION_RELU && kind != ACTIVATION_TANH &&
           kind != ACTIVATION_GELU && kind != ACTIVATION_GELU_TANH && kind != ACTIVATION_SILU &&
           kind != ACTIVATION_HARDSWISH && kind != ACTIVATION_HARDTANH &&
           kind != ACTIVATION_LEAKY_RELU;
}

static __device__ __attribute__((noinline, unused)) float called_value(Curve curve, float x)
{
    return formulas::curve_at(curve, x);
}

static __device__ __attribute__((noinline, unused)) float
called_gradient(Curve curve, float gradient, float kept)
{
    return formulas::curve_gradient(curve, gradient, kept);
}

/* The kind is chosen outside the loop over the lanes. */
#define EACH_LANE_CASE(KIND, statement)                                                            \
    case ACTIVATION_##KIND:                                                                        \
        if constexpr (!is_called(ACTIVATION_##KIND)) {                                             \
            const Curve known = {ACTIVATION_##KIND, curve.a, curve.b};                             \
            UNROLLED                                                                               \
            for (int lane = 0; lane < LANES<T>; lane++) {                                          \
                statement;                                                                         \
            }                                                                                      \
            return values;                                                                         \
        }                                                                                          \
        break;
#define LANES_VALUE_CASE(KIND, ...)                                                                \
    EACH_LANE_CASE(KIND, values[lane] = formulas::curve_at(known, values[lane]))
#define LANES_GRADIENT_CASE(KIND, ...)                                                             \
    EACH_LANE_CASE(KIND, values[lane] = formulas::curve_gradient(known, values[lane], kept[lane]))

template <typename T>
__device__ inline Packet<T> activated(const Curve curve, Packet<T> values)
{
    switch (curve.kind) {
        EACH_CURVE(LANES_VALUE_CASE)
    default:
        return values;
    }
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        values[lane] = called_value(curve, values[lane]);
    }
    return values;
}

/* Takes a gradient back. `kept` is the forward input or output, as op_activation_kept() says. */
template <typename T>
__device__ inline Packet<T> through_derivative(const Curve curve, Packet<T> values,
                                               const Packet<T> &kept)
{
    switch (curve.kind) {
        EACH_CURVE(LANES_GRADIENT_CASE)
    default:
        return values;
    }
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        values[lane] = called_gradient(curve, values[lane], kept[lane]);
    }
    return values;
}

/* A function may make anything of a pad lane, as log does of 0. `index` is the packet's. */
template <typename T>
__device__ inline void clear_padding(Packet<T> &values, unsigned index, Extent extent)
{
    if (extent.channels == extent.stride) {
        return;
    }
    const int first = index % (extent.stride / LANES<T>)*LANES<T>;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        values[lane] = first + lane < extent.channels ? values[lane] : 0.0f;
    }
}

#endif
