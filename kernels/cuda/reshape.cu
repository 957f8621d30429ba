/* Layers that only rearrange: flatten, taking a sequence's last step, and joining channels. */
#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

/* PyTorch flattens an image channel by channel, and a sequence step by step. */
template <typename T>
__global__ void flatten_forward(const Movement work, unsigned count)
{
    const T *source = static_cast<const T *>(work.source);
    const unsigned rows = shape_rows(work.input);
    const unsigned channels = work.input.channels;
    const bool by_channel = work.input.kind == SHAPE_IMAGE;

    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const size_t sample = index / work.output_stride;
        const unsigned feature = index % work.output_stride;
        const unsigned row = by_channel ? feature % rows : feature / channels;
        const unsigned channel = by_channel ? feature / rows : feature % channels;
        static_cast<T *>(work.result)[index] =
            feature < rows * channels ? source[(sample * rows + row) * work.input_stride + channel]
                                      : T(0.0f);
    }
}

template <typename T>
__global__ void flatten_backward(const Movement work, unsigned count)
{
    const T *source = static_cast<const T *>(work.source);
    const unsigned rows = shape_rows(work.input);
    const unsigned channels = work.input.channels;
    const bool by_channel = work.input.kind == SHAPE_IMAGE;

    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const size_t sample = index / work.input_stride / rows;
        const unsigned row = index / work.input_stride % rows;
        const unsigned channel = index % work.input_stride;
        const unsigned feature = by_channel ? channel * rows + row : row * channels + channel;
        static_cast<T *>(work.result)[index] =
            channel < channels ? source[sample * work.output_stride + feature] : T(0.0f);
    }
}

/* These two move whole packets, whatever their type. */
__global__ void last_step_forward(const Movement work, unsigned step, unsigned columns,
                                  unsigned count)
{
    const uint4 *source = static_cast<const uint4 *>(work.source);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned last_row = index / columns * work.input.height + step;
        static_cast<uint4 *>(work.result)[index] = source[last_row * columns + index % columns];
    }
}

__global__ void last_step_backward(const Movement work, unsigned step, unsigned columns,
                                   unsigned count)
{
    const uint4 *source = static_cast<const uint4 *>(work.source);
    const unsigned steps = work.input.height;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned row = index / columns;
        static_cast<uint4 *>(work.result)[index] =
            row % steps == step ? source[row / steps * columns + index % columns] : uint4{};
    }
}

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

unsigned result_elements(const Movement &work)
{
    const int64_t per_sample =
        work.forward ? work.output_stride : shape_rows(work.input) * work.input_stride;
    return (unsigned)(work.batch * per_sample);
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_flatten(Queue queue, const Movement *flatten)
{
    return launch_over(queue, result_elements(*flatten),
                       flatten->forward ? FOR_TYPE(queue, flatten_forward)
                                        : FOR_TYPE(queue, flatten_backward),
                       *flatten);
}

cudaError_t launch_last_step(Queue queue, const Movement *last_step, bool reverse)
{
    const unsigned lanes = lanes_of(queue.narrow);
    return launch_over(queue, result_elements(*last_step) / lanes,
                       last_step->forward ? last_step_forward : last_step_backward, *last_step,
                       reverse ? 0 : last_step->input.height - 1, last_step->input_stride / lanes);
}

cudaError_t launch_channel_copy(Queue queue, const ChannelCopy *copy)
{
    const Extent result = copy->result_extent;
    const bool is_last = copy->result_channel + copy->channels == result.channels;
    const unsigned width = is_last ? result.stride - copy->result_channel : copy->channels;
    return launch_over(queue, result.rows * width, FOR_TYPE(queue, copy_channels), *copy, width);
}
