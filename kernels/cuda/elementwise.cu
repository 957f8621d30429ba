/* Bias with activation in both directions, dropout and addition. */
#include "cuda/activations.cuh"
#include "cuda/columns.cuh"

inline namespace nntui_kernels
{
namespace
{

template <typename T>
__global__ void apply_epilogue(const Epilogue work, unsigned count)
{
    const unsigned columns = work.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        Packet<T> values = load_packet<T>(work.source, index);
        Packet<T> bias = {};
        if (work.bias) {
            bias = load_unpadded<T>(work.bias, index % columns, work.extent.channels);
        }
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] += bias[lane];
        }
        values = activated(work.curve, values);
        clear_padding(values, index, work.extent);
        store_packet(work.result, index, values);
    }
}

/* Stores the gradient too, if there is an activation to take it through. */
template <typename T>
__device__ Packet<T> gradient_before_activation(const EpilogueGradient &work, unsigned index)
{
    Packet<T> gradient = load_packet<T>(work.gradient, index);
    if (work.curve.kind == ACTIVATION_NONE) {
        return gradient;
    }
    gradient = through_derivative(work.curve, gradient, load_packet<T>(work.kept, index));
    clear_padding(gradient, index, work.extent);
    store_packet(work.result, index, gradient);
    return gradient;
}

template <typename T>
__global__ void activation_gradient(const EpilogueGradient work, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        gradient_before_activation<T>(work, index);
    }
}

template <typename T>
struct BiasGradient {
    EpilogueGradient work;

    __device__ Packet<T> origin(unsigned) const
    {
        return {};
    }

    __device__ void add(unsigned index, const Packet<T> &, ColumnSums<T> &sums) const
    {
        const Packet<T> gradient = gradient_before_activation<T>(work, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sums.first[lane] += gradient[lane];
        }
    }

    __device__ void finish(int channel, float sum, float) const
    {
        if (channel >= work.extent.channels) {
            return;
        }
        work.bias_gradient[channel] = sum;
        if (work.twin_gradient) {
            work.twin_gradient[channel] = sum;
        }
    }
};

template <typename T>
__global__ void drop_out(const Dropout work, unsigned count)
{
    const DropoutMask mask =
        dropout_mask(&work.state->request.inputs, work.stream, work.rate, work.per_sample);
    const unsigned columns = work.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned element =
            index / columns * work.extent.channels + index % columns * LANES<T>;
        Packet<T> values = load_packet<T>(work.source, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] *= dropout_factor(mask, element + lane);
        }
        store_packet(work.result, index, values);
    }
}

template <typename T>
__global__ void add_tensors(const void *a, const void *b, void *sum, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        Packet<T> values = load_packet<T>(a, index);
        const Packet<T> addend = load_packet<T>(b, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] += addend[lane];
        }
        store_packet(sum, index, values);
    }
}

__global__ void add_floats(const float *a, const float *b, float *sum, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        sum[index] = a[index] + b[index];
    }
}

} // namespace
} // namespace nntui_kernels

size_t column_scratch_bytes(Extent extent, bool narrow)
{
    return sizeof(ColumnTotals) * column_layout(extent, narrow).grid.y * extent.stride;
}

cudaError_t launch_epilogue(Queue queue, const Epilogue *epilogue)
{
    return launch_over(queue, packets_of(queue, epilogue->extent), FOR_TYPE(queue, apply_epilogue),
                       *epilogue);
}

cudaError_t launch_epilogue_gradient(Queue queue, const EpilogueGradient *gradient)
{
    if (gradient->bias_gradient) {
        return launch_column_sums<BiasGradient>(queue, *gradient, gradient->extent);
    }
    return launch_over(queue, packets_of(queue, gradient->extent),
                       FOR_TYPE(queue, activation_gradient), *gradient);
}

cudaError_t launch_dropout(Queue queue, const Dropout *dropout)
{
    return launch_over(queue, packets_of(queue, dropout->extent), FOR_TYPE(queue, drop_out),
                       *dropout);
}

cudaError_t launch_add(Queue queue, Extent extent, const void *a, const void *b, void *sum)
{
    return launch_over(queue, packets_of(queue, extent), FOR_TYPE(queue, add_tensors), a, b, sum);
}

cudaError_t launch_add_floats(Queue queue, int count, const float *a, const float *b, float *sum)
{
    return launch_over(queue, (unsigned)count, add_floats, a, b, sum);
}
