#include "cuda/tail.h"

#include "cuda/columns.cuh"
#include "cuda/compact_curves.cuh"
#include "cuda/pool.cuh"
#include "cuda/tiles.cuh"

inline namespace nntui_kernels
{
namespace
{

__device__ DropoutMask mask_of(const Tail &tail)
{
    const Dropout &dropout = tail.dropout;
    if (!dropout.state) {
        return {};
    }
    return dropout_mask(&dropout.state->request.inputs, dropout.stream, dropout.rate,
                        dropout.per_sample);
}

template <typename T>
__device__ Packet<T> dropped(const Tail &tail, DropoutMask mask, unsigned index, Packet<T> values)
{
    if (!tail.dropout.state) {
        return values;
    }
    const unsigned columns = tail.output.stride / LANES<T>;
    const unsigned element = index / columns * tail.output.channels + index % columns * LANES<T>;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        values[lane] *= dropout_factor(mask, element + lane);
    }
    return values;
}

/* A bias moves a whole window alike, so it is added to the maximum alone. */
template <typename T>
__global__ void apply_tail(const Tail tail, unsigned count)
{
    const DropoutMask mask = mask_of(tail);
    const unsigned columns = tail.output.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        Packet<T> values = tail.pool.places ? take_maximum<T>(tail.pool, index)
                                            : load_packet<T>(tail.pool.source, index);
        if (tail.bias) {
            add_packet(values, load_unpadded<T>(tail.bias, index % columns, tail.output.channels));
        }
        if (tail.pooled) {
            store_packet(tail.pooled, index, values);
        }
        values = compactly_activated(tail.curve, values);
        clear_padding(values, index, tail.output);
        if (tail.activated) {
            store_packet(tail.activated, index, values);
        }
        store_packet(tail.pool.result, index, dropped(tail, mask, index, values));
    }
}

template <typename T>
__device__ Packet<T> gradient_of_pooled(const Tail &tail, DropoutMask mask, unsigned index)
{
    const Packet<T> gradient = dropped(tail, mask, index, load_packet<T>(tail.pool.source, index));
    return compactly_derived(tail.curve, gradient, tail.kept, index);
}

/* Stores it too. */
template <typename T>
__device__ Packet<T> gradient_before_tail(const Tail &tail, DropoutMask mask, unsigned index)
{
    Packet<T> sum = {};
    if (tail.pool.places) {
        visit_owing<T>(tail.pool, index, [&](Pixel, unsigned at, int place) {
            add_where_greatest(tail.pool, at, place, gradient_of_pooled<T>(tail, mask, at), sum);
        });
        sum = compactly_derived(tail.earlier_curve, sum, tail.earlier_kept, index);
    } else {
        sum = gradient_of_pooled<T>(tail, mask, index);
    }
    clear_padding(sum, index, tail.input);
    store_packet(tail.pool.result, index, sum);
    return sum;
}

template <typename T>
__global__ void undo_tail(const Tail tail, unsigned count)
{
    const DropoutMask mask = mask_of(tail);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        gradient_before_tail<T>(tail, mask, index);
    }
}

template <typename T>
struct TailSums {
    Tail tail;

    __device__ DropoutMask origin(unsigned) const
    {
        return mask_of(tail);
    }

    __device__ void add(unsigned index, DropoutMask mask, ColumnSums<T> &sums) const
    {
        add_packet(sums.first, gradient_before_tail<T>(tail, mask, index));
    }

    __device__ void finish(int channel, float sum, float) const
    {
        if (channel < tail.input.channels) {
            tail.bias_gradient[channel] = sum;
        }
    }
};

} // namespace
} // namespace nntui_kernels

cudaError_t launch_tail(Queue queue, const Tail *tail)
{
    if (tail->pool.forward) {
        return launch_over(queue, packets_of(queue, tail->output), FOR_TYPE(queue, apply_tail),
                           *tail);
    }
    if (tail->bias_gradient) {
        return launch_column_sums<TailSums>(queue, *tail, tail->input);
    }
    return launch_over(queue, packets_of(queue, tail->input), FOR_TYPE(queue, undo_tail), *tail);
}
