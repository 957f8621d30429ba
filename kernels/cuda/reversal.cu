#include "cuda/reversal.h"

#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

/* It moves whole packets, `columns` in each row, whatever they hold. */
__global__ void reverse_time(const Reversal work, unsigned columns, unsigned count)
{
    const uint4 *source = static_cast<const uint4 *>(work.source);
    const unsigned steps = work.steps;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned row = index / columns;
        const unsigned mirror = row / steps * steps + (steps - 1 - row % steps);
        static_cast<uint4 *>(work.result)[index] = source[mirror * columns + index % columns];
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_reversal(Queue queue, const Reversal *reversal)
{
    const unsigned columns = reversal->extent.stride / lanes_of(queue.narrow);
    return launch_over(queue, reversal->extent.rows * columns, reverse_time, *reversal, columns);
}
