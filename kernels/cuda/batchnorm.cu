/* Batchnorm with the addition and ReLU around it. Each direction is two launches: sums down the
 * columns, which end in coefficients for each channel, then one pass that applies them. */
#include "cuda/activations.cuh"
#include "cuda/columns.cuh"
#include "cuda/norms.h"

inline namespace nntui_kernels
{
namespace
{

enum SavedRow {
    MEAN,
    INVERSE_DEVIATION,
};

enum CoefficientRow {
    SCALE,
    OFFSET,
    SLOPE,
};

__device__ float *row_of(const Batchnorm &norm, SavedRow row)
{
    return norm.saved + (size_t)row * norm.extent.stride;
}

__device__ float *row_of(const Batchnorm &norm, CoefficientRow row)
{
    return norm.coefficients + (size_t)row * norm.extent.stride;
}

/* That of the padding is 0. */
__device__ float weight_of(const Batchnorm &norm, int channel)
{
    if (channel >= norm.extent.channels) {
        return 0;
    }
    return norm.weight ? norm.weight[channel] : 1.0f;
}

/* The sums are of differences from the middle row, which keeps the variance from cancelling. */
template <typename T>
struct Moments {
    Batchnorm norm;

    __device__ const T *middle_row() const
    {
        return static_cast<const T *>(norm.input) +
               (size_t)(norm.extent.rows / 2) * norm.extent.stride;
    }

    __device__ Packet<T> origin(unsigned column) const
    {
        return load_packet<T>(middle_row(), column);
    }

    __device__ void add(unsigned index, const Packet<T> &origin, ColumnSums<T> &sums) const
    {
        const Packet<T> input = load_packet<T>(norm.input, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float difference = input[lane] - origin[lane];
            sums.first[lane] += difference;
            sums.second[lane] += difference * difference;
        }
    }

    __device__ void track(int channel, float mean, float variance) const
    {
        const float rows = (float)norm.extent.rows;
        const float unbiased = variance * (rows / (rows - 1));
        norm.running_mean[channel] += norm.momentum * (mean - norm.running_mean[channel]);
        norm.running_variance[channel] +=
            norm.momentum * (unbiased - norm.running_variance[channel]);
        if (channel == 0 && norm.batches_tracked) {
            *norm.batches_tracked += 1;
        }
    }

    __device__ void finish(int channel, float sum, float sum_of_squares) const
    {
        const bool real = channel < norm.extent.channels;
        float mean = real && !norm.by_batch ? norm.running_mean[channel] : 0.0f;
        float variance = real && !norm.by_batch ? norm.running_variance[channel] : 1.0f;
        if (real && norm.by_batch) {
            const float shift = sum / (float)norm.extent.rows;
            mean = (float)middle_row()[channel] + shift;
            variance = relu(sum_of_squares / (float)norm.extent.rows - shift * shift);
        }
        if (real && norm.tracks) {
            track(channel, mean, variance);
        }

        const float inverse_deviation = 1 / sqrtf(variance + norm.epsilon);
        row_of(norm, MEAN)[channel] = mean;
        row_of(norm, INVERSE_DEVIATION)[channel] = inverse_deviation;
        row_of(norm, SCALE)[channel] = weight_of(norm, channel) * inverse_deviation;
        row_of(norm, OFFSET)[channel] = real && norm.bias ? norm.bias[channel] : 0.0f;
    }
};

template <typename T>
__global__ void normalise(const Batchnorm norm, unsigned count)
{
    const unsigned columns = norm.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned column = index % columns;
        const Packet<T> mean = load_floats<T>(row_of(norm, MEAN), column);
        const Packet<T> scale = load_floats<T>(row_of(norm, SCALE), column);
        const Packet<T> offset = load_floats<T>(row_of(norm, OFFSET), column);
        const Packet<T> addend = norm.addend ? load_packet<T>(norm.addend, index) : Packet<T>{};

        Packet<T> values = load_packet<T>(norm.input, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float value =
                (values[lane] - mean[lane]) * scale[lane] + offset[lane] + addend[lane];
            values[lane] = norm.relu ? relu(value) : value;
        }
        store_packet(norm.result, index, values);
    }
}

/* The gradient of the normalised values: after the sum of two branches, and through the ReLU. */
template <typename T>
__device__ Packet<T> arriving_gradient(const Batchnorm &norm, unsigned index)
{
    Packet<T> gradient = load_packet<T>(norm.gradient, index);
    if (!norm.relu) {
        return gradient;
    }
    const Packet<T> addend = norm.addend ? load_packet<T>(norm.addend, index) : Packet<T>{};
    const Packet<T> gate = load_packet<T>(norm.gate, index);
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        gradient[lane] = gated(gradient[lane] + addend[lane], gate[lane]);
    }
    return gradient;
}

template <typename T>
struct GradientSums {
    Batchnorm norm;

    __device__ Packet<T> origin(unsigned column) const
    {
        return load_floats<T>(row_of(norm, MEAN), column);
    }

    __device__ void add(unsigned index, const Packet<T> &mean, ColumnSums<T> &sums) const
    {
        const Packet<T> input = load_packet<T>(norm.input, index);
        const Packet<T> gradient = arriving_gradient<T>(norm, index);
        if (norm.gated_gradient) {
            store_packet(norm.gated_gradient, index, gradient);
        }
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sums.first[lane] += gradient[lane];
            sums.second[lane] += gradient[lane] * (input[lane] - mean[lane]);
        }
    }

    __device__ void finish(int channel, float sum, float centred_sum) const
    {
        const bool real = channel < norm.extent.channels;
        const float inverse = row_of(norm, INVERSE_DEVIATION)[channel];
        const float scale = weight_of(norm, channel) * inverse;
        const float per_row = norm.by_batch ? 1 / (float)norm.extent.rows : 0.0f;
        row_of(norm, SCALE)[channel] = scale;
        row_of(norm, OFFSET)[channel] = scale * sum * per_row;
        row_of(norm, SLOPE)[channel] = scale * centred_sum * inverse * inverse * per_row;
        if (real && norm.bias_gradient) {
            norm.bias_gradient[channel] = sum;
        }
        if (real && norm.weight_gradient) {
            norm.weight_gradient[channel] = centred_sum * inverse;
        }
    }
};

template <typename T>
__global__ void input_gradient(const Batchnorm norm, unsigned count)
{
    const unsigned columns = norm.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned column = index % columns;
        const Packet<T> mean = load_floats<T>(row_of(norm, MEAN), column);
        const Packet<T> scale = load_floats<T>(row_of(norm, SCALE), column);
        const Packet<T> offset = load_floats<T>(row_of(norm, OFFSET), column);
        const Packet<T> slope = load_floats<T>(row_of(norm, SLOPE), column);
        const Packet<T> input = load_packet<T>(norm.input, index);

        Packet<T> values = norm.gated_gradient ? load_packet<T>(norm.gated_gradient, index)
                                               : arriving_gradient<T>(norm, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float centred = input[lane] - mean[lane];
            values[lane] = values[lane] * scale[lane] - offset[lane] - slope[lane] * centred;
        }
        store_packet(norm.result, index, values);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_batchnorm_forward(Queue queue, const Batchnorm *norm)
{
    /* With running statistics there is nothing to sum, but the coefficients are still due. */
    Extent summed = norm->extent;
    summed.rows = norm->by_batch ? summed.rows : 0;
    const cudaError_t status = launch_column_sums<Moments>(queue, *norm, summed);
    if (status != cudaSuccess) {
        return status;
    }
    return launch_over(queue, packets_of(queue, norm->extent), FOR_TYPE(queue, normalise), *norm);
}

cudaError_t launch_batchnorm_backward(Queue queue, const Batchnorm *norm)
{
    const cudaError_t status = launch_column_sums<GradientSums>(queue, *norm, norm->extent);
    if (status != cudaSuccess || !norm->result) {
        return status;
    }
    return launch_over(queue, packets_of(queue, norm->extent), FOR_TYPE(queue, input_gradient),
                       *norm);
}
