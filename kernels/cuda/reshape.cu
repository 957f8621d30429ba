/* Joining channels, and parting their gradient. */
#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

template <typename T>
__global__ void copy_channels(const ChannelCopy work, unsigned width, unsigned count)
{
    const T *source = static_cast<const T *>(work.source) + work.source_channel;
    T *result = static_cast<T *>(work.result) + work.result_channel;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const size_t row = index / width;
        const int channel = index % width;
        result[row * work.result_extent.stride + channel] =
            channel < work.channels ? source[row * work.source_extent.stride + channel] : T(0.0f);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_channel_copy(Queue queue, const ChannelCopy *copy)
{
    const Extent result = copy->result_extent;
    const bool is_last = copy->result_channel + copy->channels == result.channels;
    const unsigned width = is_last ? result.stride - copy->result_channel : copy->channels;
    return launch_over(queue, result.rows * width, FOR_TYPE(queue, copy_channels), *copy, width);
}
