#include "cuda/reframe.h"

#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

template <typename T>
__global__ void reframe(const Reframing work, unsigned count)
{
    const T *source = static_cast<const T *>(work.source);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int channel = index % work.to.channels;
        const unsigned pixel = index / work.to.channels;
        const unsigned line = pixel / work.to.width;
        const int x = (int)(pixel % work.to.width) - work.left;
        const int y = (int)(line % work.to.height) - work.top;
        T value = T(0.0f);
        if (channel < work.from.channels && x >= 0 && x < work.from.width && y >= 0 &&
            y < work.from.height) {
            const size_t row = (size_t)(line / work.to.height) * work.from.height + y;
            value = source[(row * work.from.width + x) * work.from.channels + channel];
        }
        static_cast<T *>(work.result)[index] = value;
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_reframe(Queue queue, const Reframing *reframing)
{
    return launch_over(queue, (unsigned)(reframing->batch * shape_size(reframing->to)),
                       FOR_TYPE(queue, reframe), *reframing);
}
