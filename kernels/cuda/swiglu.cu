#include "cuda/swiglu.h"

#include "cuda/activations.cuh"

inline namespace nntui_kernels
{
namespace
{

template <typename T>
__global__ void apply_gate(const Swiglu work, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<T> gate = load_packet<T>(work.gate, index);
        Packet<T> values = load_packet<T>(work.up, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] *= gate[lane] * sigmoid(gate[lane]);
        }
        clear_padding(values, index, work.extent);
        store_packet(work.output, index, values);
    }
}

template <typename T>
__device__ void store_if_wanted(void *tensor, unsigned index, Packet<T> values, Extent extent)
{
    if (tensor) {
        clear_padding(values, index, extent);
        store_packet(tensor, index, values);
    }
}

template <typename T>
__global__ void gate_gradients(const Swiglu work, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<T> gate = load_packet<T>(work.gate, index);
        const Packet<T> up = load_packet<T>(work.up, index);
        const Packet<T> slopes = load_packet<T>(work.output, index);
        Packet<T> of_gate;
        Packet<T> of_up;
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float share = sigmoid(gate[lane]);
            const float passed = slopes[lane] * share;
            of_gate[lane] = passed * up[lane] * (1 + gate[lane] * (1 - share));
            of_up[lane] = passed * gate[lane];
        }
        store_if_wanted(work.gate_gradient, index, of_gate, work.extent);
        store_if_wanted(work.up_gradient, index, of_up, work.extent);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_swiglu(Queue queue, Pass pass, const Swiglu *swiglu)
{
    const unsigned count = packets_of(queue, swiglu->extent);
    return pass == PASS_FORWARD
               ? launch_over(queue, count, FOR_TYPE(queue, apply_gate), *swiglu)
               : launch_over(queue, count, FOR_TYPE(queue, gate_gradients), *swiglu);
}
