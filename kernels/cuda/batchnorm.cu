/* Batchnorm with the addition and the activation around it. Each direction is two launches: sums
 * down the columns, which end in coefficients for each channel, then one pass that applies them.
 * That pass starts from the end, whose rows the sums have just left in the cache.
 *
 * With few rows, a block takes all of a tile of columns, and so can do both in one launch. */
#include "cuda/columns.cuh"
#include "cuda/compact_curves.cuh"
#include "cuda/norm_neighbours.cuh"
#include "cuda/tiles.cuh"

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
    SHIFT,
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

/* Those of the padding are 0. */
__device__ void settle_affine(const Batchnorm &norm, int channel, float inverse_deviation)
{
    const bool real = channel < norm.extent.channels;
    const float weight = real && norm.weight ? norm.weight[channel] : 1.0f;
    row_of(norm, SCALE)[channel] = real ? weight * inverse_deviation : 0.0f;
    row_of(norm, SHIFT)[channel] = real && norm.bias ? norm.bias[channel] : 0.0f;
}

template <typename T>
__device__ Affine<T> settled_affine(const Batchnorm &norm, unsigned column)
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
        row_of(norm, INVERSE_DEVIATION)[channel] = real ? inverse_deviation : 0.0f;
        settle_affine(norm, channel, inverse_deviation);
    }
};

template <typename T, bool ANY_CURVE>
__device__ void normalise_packet(const Batchnorm &norm, unsigned column, unsigned index)
{
    const Packet<T> values = settled_affine<T>(norm, column).of(load_packet<T>(norm.input, index));
    store_packet(norm.result, index,
                 after_neighbours<T, ANY_CURVE>(norm.neighbours, norm.extent, index, values));
}

template <typename T, bool ANY_CURVE>
__global__ void normalise(const Batchnorm norm, unsigned count)
{
    const unsigned columns = norm.extent.stride / LANES<T>;
    for (unsigned from_end = first_index(); from_end < count; from_end += index_stride()) {
        const unsigned index = count - 1 - from_end;
        normalise_packet<T, ANY_CURVE>(norm, index % columns, index);
    }
}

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

    __device__ void finish(int channel, float sum, float centred_sum) const
    {
        const bool real = channel < norm.extent.channels;
        const float inverse = row_of(norm, INVERSE_DEVIATION)[channel];
        settle_affine(norm, channel, inverse);
        const float scale = row_of(norm, SCALE)[channel];
        const float per_row = norm.by_batch ? 1 / (float)norm.extent.rows : 0.0f;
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
using PlainGradientSums = GradientSums<T, false>;
template <typename T>
using CurvedGradientSums = GradientSums<T, true>;

template <typename T, bool ANY_CURVE>
__device__ Packet<T> gradient_of_packet(const Batchnorm &norm, unsigned column, unsigned index)
{
    return gradient_of_input<T, ANY_CURVE>(
        norm.neighbours, settled_affine<T>(norm, column), index, load_packet<T>(norm.input, index),
        load_floats<T>(row_of(norm, OFFSET), column), load_floats<T>(row_of(norm, SLOPE), column));
}

template <typename T, bool ANY_CURVE>
__global__ void input_gradient(const Batchnorm norm, unsigned count)
{
    const unsigned columns = norm.extent.stride / LANES<T>;
    for (unsigned from_end = first_index(); from_end < count; from_end += index_stride()) {
        const unsigned index = count - 1 - from_end;
        store_packet(norm.result, index,
                     gradient_of_packet<T, ANY_CURVE>(norm, index % columns, index));
    }
}

/* ---- In one launch ---- */

/* Calls `visit(index)` for this thread's packets of its block's tile. */
template <typename T, typename Visit>
__device__ void visit_tile(Extent extent, Visit visit)
{
    const unsigned columns = extent.stride / LANES<T>;
    const unsigned rows = tile_column() < columns ? extent.rows : 0;
#pragma unroll 2
    for (unsigned row = threadIdx.y; row < rows; row += blockDim.y) {
        visit(row * columns + tile_column());
    }
}

/* Afterwards the whole block sees its tile's coefficients. */
template <typename T, typename Job>
__device__ void settle_tile(const Job &job, Extent summed)
{
    ColumnSums<T> sums = {};
    if (tile_column() * LANES<T> < (unsigned)summed.stride) {
        const auto origin = job.origin(tile_column());
        visit_tile<T>(summed, [&](unsigned index) { job.add(index, origin, sums); });
    }
    const float first = total_of_tile(sums.first);
    const float second = total_of_tile(sums.second);
    if (holds_channel<T>(summed.stride)) {
        job.finish(held_channel<T>(), first, second);
    }
    __syncthreads();
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    normalise_at_once(const Batchnorm norm, const Extent summed)
{
    const NormPrologue &prologue = norm.prologue;
    if (prologue.curve.kind != ACTIVATION_NONE) {
        const Packet<T> bias = load_unpadded<T>(prologue.bias, tile_column(), norm.extent.channels);
        visit_tile<T>(norm.extent, [&](unsigned index) {
            Packet<T> values = load_packet<T>(prologue.source, index);
            add_packet(values, bias);
            values = compactly_activated(prologue.curve, values);
            clear_padding(values, index, norm.extent);
            store_packet(prologue.result, index, values);
        });
        __syncthreads();
    }
    settle_tile<T>(Moments<T>{norm}, summed);
    visit_tile<T>(norm.extent,
                  [&](unsigned index) { normalise_packet<T, false>(norm, tile_column(), index); });
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    input_gradient_at_once(const Batchnorm norm, const Extent summed)
{
    settle_tile<T>(PlainGradientSums<T>{norm}, summed);
    if (!norm.result) {
        return;
    }
    const NormPrologue &prologue = norm.prologue;
    Packet<T> sum = {};
    visit_tile<T>(norm.extent, [&](unsigned index) {
        Packet<T> gradient = gradient_of_packet<T, false>(norm, tile_column(), index);
        gradient = compactly_derived(prologue.curve, gradient, prologue.kept, index);
        clear_padding(gradient, index, norm.extent);
        store_packet(norm.result, index, gradient);
        add_packet(sum, gradient);
    });
    if (prologue.bias_gradient) {
        const float total = total_of_tile(sum);
        if (holds_channel<T>(norm.extent.channels)) {
            prologue.bias_gradient[held_channel<T>()] = total;
        }
    }
}

cudaError_t launch_at_once(Queue queue, void (*kernel)(Batchnorm, Extent), const Batchnorm &norm,
                           Extent summed)
{
    const int64_t tiles =
        divide_up(norm.extent.stride / lanes_of(queue.narrow), NARROWEST_WHOLE_TILE);
    return launch(queue, (unsigned)tiles,
                  dim3(NARROWEST_WHOLE_TILE, BLOCK_THREADS / NARROWEST_WHOLE_TILE), kernel, norm,
                  summed);
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_batchnorm_forward(Queue queue, const Batchnorm *norm)
{
    /* With running statistics there is nothing to sum, but the coefficients are still due. */
    Extent summed = norm->extent;
    summed.rows = norm->by_batch ? summed.rows : 0;
    if (norm->at_once) {
        return launch_at_once(queue, FOR_TYPE(queue, normalise_at_once), *norm, summed);
    }
    const cudaError_t status = launch_column_sums<Moments>(queue, *norm, summed);
    if (status != cudaSuccess) {
        return status;
    }
    return launch_over(queue, packets_of(queue, norm->extent),
                       FOR_NEIGHBOURS(queue, norm->neighbours, normalise), *norm);
}

cudaError_t launch_batchnorm_backward(Queue queue, const Batchnorm *norm)
{
    const bool needs_sums = norm->by_batch || norm->weight_gradient || norm->bias_gradient ||
                            norm->neighbours.passed_gradient;
    Extent summed = norm->extent;
    summed.rows = needs_sums ? summed.rows : 0;
    if (norm->at_once) {
        return launch_at_once(queue, FOR_TYPE(queue, input_gradient_at_once), *norm, summed);
    }
    const cudaError_t status = needs_any_curve(norm->neighbours)
                                   ? launch_column_sums<CurvedGradientSums>(queue, *norm, summed)
                                   : launch_column_sums<PlainGradientSums>(queue, *norm, summed);
    if (status != cudaSuccess || !norm->result) {
        return status;
    }
    return launch_over(queue, packets_of(queue, norm->extent),
                       FOR_NEIGHBOURS(queue, norm->neighbours, input_gradient), *norm);
}
