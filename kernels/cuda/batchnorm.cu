/* Batchnorm with the addition and the activation around it. Each direction is two launches: sums
 * down the columns, which end in coefficients for each channel, then one pass that applies them.
 * That pass starts from the end, whose rows the sums have just left in the cache.
 *
 * With few rows, a block takes all of a tile of columns, and so can do both in one launch. */
#include "cuda/batchnorm.cuh"
#include "cuda/compact_curves.cuh"
#include "cuda/tiles.cuh"

inline namespace nntui_kernels
{
namespace
{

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

cudaError_t launch_batchnorm_normalise(Queue queue, const Batchnorm &norm)
{
    return launch_over(queue, packets_of(queue, norm.extent),
                       FOR_NEIGHBOURS(queue, norm.neighbours, normalise), norm);
}

cudaError_t launch_batchnorm_gradient_sums(Queue queue, const Batchnorm &norm, Extent summed)
{
    return needs_any_curve(norm.neighbours)
               ? launch_column_sums<CurvedGradientSums>(queue, norm, summed)
               : launch_column_sums<PlainGradientSums>(queue, norm, summed);
}

cudaError_t launch_batchnorm_forward(Queue queue, const Batchnorm *norm)
{
    /* With running statistics there is nothing to sum, but the coefficients are still due. */
    Extent summed = norm->extent;
    summed.rows = norm->by_batch ? summed.rows : 0;
    if (norm->at_once) {
        return launch_at_once(queue, FOR_TYPE(queue, normalise_at_once), *norm, summed);
    }
    const cudaError_t status = launch_column_sums<Moments>(queue, *norm, summed);
    return status == cudaSuccess ? launch_batchnorm_normalise(queue, *norm) : status;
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
    const cudaError_t status = launch_batchnorm_gradient_sums(queue, *norm, summed);
    if (status != cudaSuccess || !norm->result) {
        return status;
    }
    return launch_over(queue, packets_of(queue, norm->extent),
                       FOR_NEIGHBOURS(queue, norm->neighbours, input_gradient), *norm);
}
