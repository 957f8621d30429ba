/* Group normalisation, with the addition and the activation around it. Each direction is three
 * launches: sums down the columns of each sample, in shares; a warp for each group, which turns
 * those into coefficients for its channels; and one pass that applies them. The parameters'
 * gradients take a fourth. */
#include "cuda/columns.cuh"
#include "cuda/norm_neighbours.cuh"

inline namespace nntui_kernels
{
namespace
{

enum SavedRow {
    MEAN,
    INVERSE_DEVIATION,
};

enum CoefficientRow {
    OFFSET,
    SLOPE,
};

/* The rows of a sample are dealt among `shares` blocks for each of its `tiles` of columns. */
struct Division {
    unsigned tiles;
    unsigned shares;
};

__device__ float *row_of(const Groupnorm &norm, unsigned sample, SavedRow row)
{
    return norm.saved + ((size_t)sample * GROUPNORM_SAVED_ROWS + row) * norm.sample.stride;
}

__device__ float *row_of(const Groupnorm &norm, unsigned sample, CoefficientRow row)
{
    return norm.coefficients +
           ((size_t)sample * GROUPNORM_COEFFICIENT_ROWS + row) * norm.sample.stride;
}

/* A row of first sums, and then one of second sums. */
__device__ float *partials_of(const Groupnorm &norm, Division division, unsigned sample,
                              unsigned share)
{
    return norm.partials + 2 * ((size_t)sample * division.shares + share) * norm.sample.stride;
}

/* The forward sums are of differences from this row, which keeps the variance from cancelling. */
template <typename T>
__device__ const T *middle_row(const Groupnorm &norm, unsigned sample)
{
    const size_t row = (size_t)sample * norm.sample.rows + norm.sample.rows / 2;
    return static_cast<const T *>(norm.input) + row * norm.sample.stride;
}

template <typename T>
__device__ Affine<T> affine_of(const Groupnorm &norm, unsigned sample, unsigned column)
{
    return affine_from<T>(row_of(norm, sample, MEAN), row_of(norm, sample, INVERSE_DEVIATION),
                          norm.weight, norm.bias, column, norm.sample.channels);
}

/* Of differences from the middle row, and of their squares. */
template <typename T>
struct SampleMoments {
    Packet<T> origin;

    __device__ SampleMoments(const Groupnorm &norm, unsigned sample, unsigned column)
        : origin(load_packet<T>(middle_row<T>(norm, sample), column))
    {
    }

    __device__ void add(const Groupnorm &norm, unsigned index, ColumnSums<T> &sums) const
    {
        const Packet<T> input = load_packet<T>(norm.input, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float difference = input[lane] - origin[lane];
            sums.first[lane] += difference;
            sums.second[lane] += difference * difference;
        }
    }
};

/* Of the gradient, and of that times (input - mean). */
template <typename T, bool ANY_CURVE>
struct SampleGradients {
    Affine<T> affine;

    __device__ SampleGradients(const Groupnorm &norm, unsigned sample, unsigned column)
        : affine(affine_of<T>(norm, sample, column))
    {
    }

    __device__ void add(const Groupnorm &norm, unsigned index, ColumnSums<T> &sums) const
    {
        add_gradient_terms<T, ANY_CURVE>(norm.neighbours, affine, index,
                                         load_packet<T>(norm.input, index), sums);
    }
};

template <typename T, typename Terms>
__device__ void sum_share(const Groupnorm &norm, Division division)
{
    const unsigned sample = blockIdx.x / division.tiles;
    const unsigned first_column = blockIdx.x % division.tiles * blockDim.x;
    const unsigned column = first_column + threadIdx.x;
    const unsigned columns = norm.sample.stride / LANES<T>;
    const unsigned rows = norm.sample.rows;

    ColumnSums<T> sums = {};
    if (column < columns) {
        const Terms terms(norm, sample, column);
        for (unsigned row = blockIdx.y * blockDim.y + threadIdx.y; row < rows;
             row += gridDim.y * blockDim.y) {
            terms.add(norm, (sample * rows + row) * columns + column, sums);
        }
    }
    const ColumnTotals totals = total_columns(sums);
    const unsigned channel = first_column * LANES<T> + place_in_block();
    if (place_in_block() < blockDim.x * LANES<T> && channel < (unsigned)norm.sample.stride) {
        float *partials = partials_of(norm, division, sample, blockIdx.y);
        partials[channel] = totals.first;
        partials[norm.sample.stride + channel] = totals.second;
    }
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    sum_sample_moments(const Groupnorm norm, Division division)
{
    sum_share<T, SampleMoments<T>>(norm, division);
}

template <typename T, bool ANY_CURVE>
__global__ void __launch_bounds__(BLOCK_THREADS)
    sum_sample_gradients(const Groupnorm norm, Division division)
{
    sum_share<T, SampleGradients<T, ANY_CURVE>>(norm, division);
}

__device__ ColumnTotals totals_of(const Groupnorm &norm, Division division, unsigned sample,
                                  int channel)
{
    ColumnTotals totals = {0, 0};
    for (unsigned share = 0; share < division.shares; share++) {
        const float *partials = partials_of(norm, division, sample, share);
        totals.first += partials[channel];
        totals.second += partials[norm.sample.stride + channel];
    }
    return totals;
}

/* The channels of one group that a lane of its warp takes. The last group has the padding too. */
struct Group {
    unsigned sample;
    int first;
    int end;
    int padded_end;
    float values;
};

__device__ Group group_at(const Groupnorm &norm, unsigned index)
{
    const int channels = norm.sample.channels / norm.groups;
    const int end = (int)(index % norm.groups + 1) * channels;
    return {index / norm.groups, end - channels + (int)(threadIdx.x % WARP_LANES), end,
            end == norm.sample.channels ? norm.sample.stride : end,
            (float)norm.sample.rows * (float)channels};
}

template <typename T>
__global__ void settle_group_moments(const Groupnorm norm, Division division, unsigned count)
{
    const float rows = (float)norm.sample.rows;
    for (unsigned index = first_index() / WARP_LANES; index < count;
         index += index_stride() / WARP_LANES) {
        const Group group = group_at(norm, index);
        const T *origin = middle_row<T>(norm, group.sample);
        float sum = 0;
        for (int i = group.first; i < group.end; i += WARP_LANES) {
            sum += rows * (float)origin[i] + totals_of(norm, division, group.sample, i).first;
        }
        const float mean = group_sum(sum, WARP_LANES) / group.values;

        float squares = 0;
        for (int i = group.first; i < group.end; i += WARP_LANES) {
            const ColumnTotals totals = totals_of(norm, division, group.sample, i);
            const float gap = (float)origin[i] - mean;
            squares += totals.second + gap * (2 * totals.first + rows * gap);
        }
        const float variance = group_sum(squares, WARP_LANES) / group.values;
        const float inverse = 1 / sqrtf((variance < 0 ? 0.0f : variance) + norm.epsilon);
        for (int i = group.first; i < group.padded_end; i += WARP_LANES) {
            row_of(norm, group.sample, MEAN)[i] = i < group.end ? mean : 0.0f;
            row_of(norm, group.sample, INVERSE_DEVIATION)[i] = i < group.end ? inverse : 0.0f;
        }
    }
}

__global__ void settle_group_gradients(const Groupnorm norm, Division division, unsigned count)
{
    for (unsigned index = first_index() / WARP_LANES; index < count;
         index += index_stride() / WARP_LANES) {
        const Group group = group_at(norm, index);
        const float inverse = row_of(norm, group.sample, INVERSE_DEVIATION)[group.end - 1];
        float sum = 0;
        float centred_sum = 0;
        for (int i = group.first; i < group.end; i += WARP_LANES) {
            const ColumnTotals totals = totals_of(norm, division, group.sample, i);
            const float scale = norm.weight ? norm.weight[i] * inverse : inverse;
            sum += scale * totals.first;
            centred_sum += scale * totals.second;
        }
        const float offset = group_sum(sum, WARP_LANES) / group.values;
        const float slope = group_sum(centred_sum, WARP_LANES) * inverse * inverse / group.values;
        for (int i = group.first; i < group.padded_end; i += WARP_LANES) {
            row_of(norm, group.sample, OFFSET)[i] = i < group.end ? offset : 0.0f;
            row_of(norm, group.sample, SLOPE)[i] = i < group.end ? slope : 0.0f;
        }
    }
}

/* A warp for each channel. */
__global__ void sum_group_parameters(const Groupnorm norm, Division division, unsigned count)
{
    const unsigned own_lane = threadIdx.x % WARP_LANES;
    for (unsigned channel = first_index() / WARP_LANES; channel < count;
         channel += index_stride() / WARP_LANES) {
        float of_weight = 0;
        float of_bias = 0;
        for (unsigned sample = own_lane; sample < (unsigned)norm.batch; sample += WARP_LANES) {
            const ColumnTotals totals = totals_of(norm, division, sample, channel);
            of_weight += totals.second * row_of(norm, sample, INVERSE_DEVIATION)[channel];
            of_bias += totals.first;
        }
        of_weight = group_sum(of_weight, WARP_LANES);
        of_bias = group_sum(of_bias, WARP_LANES);
        if (own_lane == 0 && norm.weight_gradient) {
            norm.weight_gradient[channel] = of_weight;
        }
        if (own_lane == 0 && norm.bias_gradient) {
            norm.bias_gradient[channel] = of_bias;
        }
    }
}

template <typename T, bool ANY_CURVE>
__global__ void normalise_groups(const Groupnorm norm, unsigned count)
{
    const unsigned columns = norm.sample.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Affine<T> affine =
            affine_of<T>(norm, index / columns / norm.sample.rows, index % columns);
        const Packet<T> values = affine.of(load_packet<T>(norm.input, index));
        store_packet(norm.result, index,
                     after_neighbours<T, ANY_CURVE>(norm.neighbours, norm.sample, index, values));
    }
}

template <typename T, bool ANY_CURVE>
__global__ void normalise_groups_backward(const Groupnorm norm, unsigned count)
{
    const unsigned columns = norm.sample.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned sample = index / columns / norm.sample.rows;
        const unsigned column = index % columns;
        const Affine<T> affine = affine_of<T>(norm, sample, column);
        const Packet<T> offset = load_floats<T>(row_of(norm, sample, OFFSET), column);
        const Packet<T> slope = load_floats<T>(row_of(norm, sample, SLOPE), column);
        const Packet<T> input = load_packet<T>(norm.input, index);
        store_packet(
            norm.result, index,
            gradient_of_input<T, ANY_CURVE>(norm.neighbours, affine, index, input, offset, slope));
    }
}

/* Few samples need more shares each to fill a device. */
Division division_of(Extent sample, int batch, bool narrow)
{
    constexpr int MOST_SHARES = 32;
    const dim3 grid = column_layout(sample, narrow).grid;
    const int64_t enough = divide_up(MAX_BLOCKS, (int64_t)batch * grid.x);
    return {grid.x, (unsigned)smaller(smaller(grid.y, enough), MOST_SHARES)};
}

template <typename Kernel>
cudaError_t launch_sample_sums(Queue queue, const Groupnorm &norm, Kernel kernel)
{
    const Division division = division_of(norm.sample, norm.batch, queue.narrow);
    return launch(queue, dim3(norm.batch * division.tiles, division.shares),
                  column_layout(norm.sample, queue.narrow).block, kernel, norm, division);
}

template <typename Kernel>
cudaError_t launch_warps(Queue queue, const Groupnorm &norm, unsigned count, Kernel kernel)
{
    return launch(queue, blocks_for((int64_t)count * WARP_LANES), BLOCK_THREADS, kernel, norm,
                  division_of(norm.sample, norm.batch, queue.narrow), count);
}

} // namespace
} // namespace nntui_kernels

size_t groupnorm_partials_bytes(Extent sample, int batch, bool narrow)
{
    return 2 * sizeof(float) * batch * division_of(sample, batch, narrow).shares * sample.stride;
}

cudaError_t launch_groupnorm_forward(Queue queue, const Groupnorm *norm)
{
    cudaError_t status = launch_sample_sums(queue, *norm, FOR_TYPE(queue, sum_sample_moments));
    if (status == cudaSuccess) {
        status = launch_warps(queue, *norm, norm->batch * norm->groups,
                              FOR_TYPE(queue, settle_group_moments));
    }
    if (status != cudaSuccess) {
        return status;
    }
    return launch_over(queue, norm->batch * packets_of(queue, norm->sample),
                       FOR_NEIGHBOURS(queue, norm->neighbours, normalise_groups), *norm);
}

cudaError_t launch_groupnorm_backward(Queue queue, const Groupnorm *norm)
{
    cudaError_t status = launch_sample_sums(
        queue, *norm, FOR_NEIGHBOURS(queue, norm->neighbours, sum_sample_gradients));
    if (status == cudaSuccess && (norm->weight_gradient || norm->bias_gradient)) {
        status = launch_warps(queue, *norm, norm->sample.channels, sum_group_parameters);
    }
    if (status == cudaSuccess && norm->result) {
        status = launch_warps(queue, *norm, norm->batch * norm->groups, settle_group_gradients);
    }
    if (status != cudaSuccess || !norm->result) {
        return status;
    }
    return launch_over(queue, norm->batch * packets_of(queue, norm->sample),
                       FOR_NEIGHBOURS(queue, norm->neighbours, normalise_groups_backward), *norm);
}
