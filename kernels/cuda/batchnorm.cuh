/* What a batchnorm's kernels share: its sums down the columns, as jobs of columns.cuh, and the
 * coefficients for each channel in which they end. */
#ifndef CUDA_BATCHNORM_CUH
#define CUDA_BATCHNORM_CUH

#include "cuda/columns.cuh"
#include "cuda/norm_neighbours.cuh"

/* The second launch going forward, and the first going backward. */
cudaError_t launch_batchnorm_normalise(Queue queue, const Batchnorm &norm);
cudaError_t launch_batchnorm_gradient_sums(Queue queue, const Batchnorm &norm, Extent summed);

inline namespace nntui_kernels
{

enum SavedRow {
    MEAN,
    INVERSE_DEVIATION,
};

enum CoefficientRow {
    SCALE,
    SHIFT,
    OFFSET,
    SLOPE,
};

__device__ inline float *row_of(const Batchnorm &norm, SavedRow row)
{
    return norm.saved + (size_t)row * norm.extent.stride;
}

__device__ inline float *row_of(const Batchnorm &norm, CoefficientRow row)
{
    return norm.coefficients + (size_t)row * norm.extent.stride;
}

/* One channel's. Those of the padding are 0, and so are the last two going forward. */
struct Coefficients {
    float mean;
    float scale;
    float shift;
    float offset;
    float slope;
};

__device__ inline Coefficients affine_coefficients(const Batchnorm &norm, int channel, float mean,
                                                   float inverse_deviation)
{
    const bool real = channel < norm.extent.channels;
    const float weight = real && norm.weight ? norm.weight[channel] : 1.0f;
    return {mean, real ? weight * inverse_deviation : 0.0f,
            real && norm.bias ? norm.bias[channel] : 0.0f, 0.0f, 0.0f};
}

/* For a later launch. The mean is among what is saved. */
__device__ inline void settle(const Batchnorm &norm, int channel, Coefficients coefficients)
{
    row_of(norm, SCALE)[channel] = coefficients.scale;
    row_of(norm, SHIFT)[channel] = coefficients.shift;
    row_of(norm, OFFSET)[channel] = coefficients.offset;
    row_of(norm, SLOPE)[channel] = coefficients.slope;
}

template <typename T>
__device__ inline Affine<T> settled_affine(const Batchnorm &norm, unsigned column)
{
    return {load_floats<T>(row_of(norm, MEAN), column), load_floats<T>(row_of(norm, SCALE), column),
            load_floats<T>(row_of(norm, SHIFT), column)};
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

    __device__ static void add(const Packet<T> &input, const Packet<T> &origin, ColumnSums<T> &sums)
    {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float difference = input[lane] - origin[lane];
            sums.first[lane] += difference;
            sums.second[lane] += difference * difference;
        }
    }

    __device__ void add(unsigned index, const Packet<T> &origin, ColumnSums<T> &sums) const
    {
        add(load_packet<T>(norm.input, index), origin, sums);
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

    /* Of all who conclude a channel, one `records` what else follows from its sums. */
    __device__ Coefficients conclude(int channel, float sum, float sum_of_squares,
                                     bool records) const
    {
        const bool real = channel < norm.extent.channels;
        float mean = real && !norm.by_batch ? norm.running_mean[channel] : 0.0f;
        float variance = real && !norm.by_batch ? norm.running_variance[channel] : 1.0f;
        if (real && norm.by_batch) {
            const float shift = sum / (float)norm.extent.rows;
            mean = (float)middle_row()[channel] + shift;
            variance = relu(sum_of_squares / (float)norm.extent.rows - shift * shift);
        }
        if (records && real && norm.tracks) {
            track(channel, mean, variance);
        }

        const float inverse_deviation = 1 / sqrtf(variance + norm.epsilon);
        if (records) {
            row_of(norm, MEAN)[channel] = mean;
            row_of(norm, INVERSE_DEVIATION)[channel] = real ? inverse_deviation : 0.0f;
        }
        return affine_coefficients(norm, channel, mean, inverse_deviation);
    }

    __device__ void finish(int channel, float sum, float sum_of_squares) const
    {
        settle(norm, channel, conclude(channel, sum, sum_of_squares, true));
    }
};

template <typename T, bool ANY_CURVE>
struct GradientSums {
    Batchnorm norm;

    __device__ Affine<T> origin(unsigned column) const
    {
        return affine_from<T>(row_of(norm, MEAN), row_of(norm, INVERSE_DEVIATION), norm.weight,
                              norm.bias, column, norm.extent.channels);
    }

    __device__ void add(unsigned index, const Affine<T> &affine, ColumnSums<T> &sums) const
    {
        add_gradient_terms<T, ANY_CURVE>(norm.neighbours, affine, index,
                                         load_packet<T>(norm.input, index), sums);
    }

    __device__ Coefficients conclude(int channel, float sum, float centred_sum, bool records) const
    {
        const bool real = channel < norm.extent.channels;
        const float inverse = row_of(norm, INVERSE_DEVIATION)[channel];
        if (records && real && norm.bias_gradient) {
            norm.bias_gradient[channel] = sum;
        }
        if (records && real && norm.weight_gradient) {
            norm.weight_gradient[channel] = centred_sum * inverse;
        }

        Coefficients found =
            affine_coefficients(norm, channel, row_of(norm, MEAN)[channel], inverse);
        const float per_row = norm.by_batch ? 1 / (float)norm.extent.rows : 0.0f;
        found.offset = found.scale * sum * per_row;
        found.slope = found.scale * centred_sum * inverse * inverse * per_row;
        return found;
    }

    __device__ void finish(int channel, float sum, float centred_sum) const
    {
        settle(norm, channel, conclude(channel, sum, centred_sum, true));
    }
};

} // namespace nntui_kernels

#endif
