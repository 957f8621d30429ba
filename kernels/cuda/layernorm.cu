/* Layer and RMS normalisation, with a warp for each row. The mean is taken before the variance, so
 * that a large one cannot cancel it away. */
#include "cuda/columns.cuh"
#include "cuda/norms.h"

inline namespace nntui_kernels
{
namespace
{

/* The packets of one row that this lane of its warp takes, and what they hold. */
template <typename T>
struct Row {
    const Layernorm &work;
    unsigned row;

    __device__ unsigned columns() const
    {
        return work.extent.stride / LANES<T>;
    }

    /* With zeros in the pad lanes, and `shift` taken from the others. */
    __device__ Packet<T> load(const void *tensor, unsigned column, float shift) const
    {
        Packet<T> packet = load_packet<T>(tensor, (size_t)row * columns() + column);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const bool is_real = (int)column * LANES<T> + lane < work.extent.channels;
            packet[lane] = is_real ? packet[lane] - shift : 0.0f;
        }
        return packet;
    }

    __device__ Packet<T> weights(unsigned column) const
    {
        Packet<T> packet =
            load_unpadded<T>(work.weight, column, work.weight ? work.extent.channels : 0);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            packet[lane] = work.weight ? packet[lane] : 1.0f;
        }
        return packet;
    }

    __device__ float mean_of(float partial_sum) const
    {
        return group_sum(partial_sum, WARP_LANES) / work.extent.channels;
    }
};

__device__ unsigned own_lane()
{
    return threadIdx.x % WARP_LANES;
}

template <typename T>
__device__ float mean_along(const Row<T> &row)
{
    float sum = 0;
    for (unsigned column = own_lane(); column < row.columns(); column += WARP_LANES) {
        const Packet<T> values = row.load(row.work.input, column, 0);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum += values[lane];
        }
    }
    return row.mean_of(sum);
}

template <typename T>
__device__ RowMoments moments_of(const Row<T> &row)
{
    const float mean = row.work.root_mean_square ? 0.0f : mean_along(row);
    float squares = 0;
    for (unsigned column = own_lane(); column < row.columns(); column += WARP_LANES) {
        const Packet<T> centred = row.load(row.work.input, column, mean);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            squares += centred[lane] * centred[lane];
        }
    }
    return {mean, 1 / sqrtf(row.mean_of(squares) + row.work.epsilon)};
}

template <typename T>
__global__ void standardise_rows(const Layernorm work)
{
    for (unsigned index = first_index() / WARP_LANES; index < (unsigned)work.extent.rows;
         index += index_stride() / WARP_LANES) {
        const Row<T> row = {work, index};
        const RowMoments moments = moments_of(row);
        if (own_lane() == 0) {
            work.moments[index] = moments;
        }
        for (unsigned column = own_lane(); column < row.columns(); column += WARP_LANES) {
            Packet<T> values = row.load(work.input, column, moments.mean);
            const Packet<T> weight = row.weights(column);
            const Packet<T> bias =
                load_unpadded<T>(work.bias, column, work.bias ? work.extent.channels : 0);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                values[lane] = values[lane] * moments.inverse_deviation * weight[lane] + bias[lane];
            }
            store_packet(work.result, (size_t)index * row.columns() + column, values);
        }
    }
}

/* The gradient of the normalised values. */
template <typename T>
__device__ Packet<T> slopes_of(const Row<T> &row, unsigned column)
{
    Packet<T> slopes = row.load(row.work.gradient, column, 0);
    const Packet<T> weight = row.weights(column);
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        slopes[lane] *= weight[lane];
    }
    return slopes;
}

template <typename T>
__global__ void standardise_rows_backward(const Layernorm work)
{
    for (unsigned index = first_index() / WARP_LANES; index < (unsigned)work.extent.rows;
         index += index_stride() / WARP_LANES) {
        const Row<T> row = {work, index};
        const float mean = work.moments[index].mean;
        const float scale = work.moments[index].inverse_deviation;
        float sum = 0;
        float weighted = 0;
        for (unsigned column = own_lane(); column < row.columns(); column += WARP_LANES) {
            const Packet<T> slopes = slopes_of(row, column);
            const Packet<T> centred = row.load(work.input, column, mean);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum += slopes[lane];
                weighted += slopes[lane] * centred[lane];
            }
        }
        const float offset = work.root_mean_square ? 0.0f : row.mean_of(sum);
        const float tilt = row.mean_of(weighted) * scale * scale;

        for (unsigned column = own_lane(); column < row.columns(); column += WARP_LANES) {
            Packet<T> slopes = slopes_of(row, column);
            const Packet<T> centred = row.load(work.input, column, mean);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                slopes[lane] = scale * (slopes[lane] - offset - tilt * centred[lane]);
            }
            store_packet(work.result, (size_t)index * row.columns() + column, slopes);
        }
    }
}

template <typename T>
struct LayernormGradients {
    Layernorm work;

    __device__ Packet<T> origin(unsigned) const
    {
        return {};
    }

    __device__ void add(unsigned index, const Packet<T> &, ColumnSums<T> &sums) const
    {
        const RowMoments moments = work.moments[index / (work.extent.stride / LANES<T>)];
        const Packet<T> gradient = load_packet<T>(work.gradient, index);
        const Packet<T> input = load_packet<T>(work.input, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float normal = (input[lane] - moments.mean) * moments.inverse_deviation;
            sums.first[lane] += gradient[lane] * normal;
            sums.second[lane] += gradient[lane];
        }
    }

    __device__ void finish(int channel, float of_weight, float of_bias) const
    {
        if (channel >= work.extent.channels) {
            return;
        }
        if (work.weight_gradient) {
            work.weight_gradient[channel] = of_weight;
        }
        if (work.bias_gradient) {
            work.bias_gradient[channel] = of_bias;
        }
    }
};

} // namespace
} // namespace nntui_kernels

cudaError_t launch_layernorm(Queue queue, Pass pass, const Layernorm *norm)
{
    if (pass == PASS_WEIGHTS) {
        return launch_column_sums<LayernormGradients>(queue, *norm, norm->extent);
    }
    return launch(queue, blocks_for((int64_t)norm->extent.rows * WARP_LANES), BLOCK_THREADS,
                  pass == PASS_FORWARD ? FOR_TYPE(queue, standardise_rows)
                                       : FOR_TYPE(queue, standardise_rows_backward),
                  *norm);
}
