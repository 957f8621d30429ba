/* A batchnorm, perhaps a ReLU, and max pooling.
 *
 * The first two keep or reverse the order of a channel's values, as its weight's sign says. So each
 * window's winner is known from the input, in the pass that takes the moments, and only the winners
 * are normalised. Going backward, only they have a gradient to sum. */
#include "cuda/batchnorm.cuh"
#include "cuda/pool.cuh"

inline namespace nntui_kernels
{
namespace
{

/* Whether no earlier window along the axis has this tap's pixel. */
__device__ bool is_first_over(WindowAxis axis, int position, int tap)
{
    return position == 0 || tap >= axis.size - axis.stride;
}

/* Its tensor is the pooled one. */
template <typename T>
struct PooledMoments {
    PooledBatchnorm work;

    /* With a bit for each lane. Where the weight is 0, all outputs tie. */
    struct Origin {
        Packet<T> middle;
        unsigned rising;
        unsigned falling;
    };

    __device__ Origin origin(unsigned column) const
    {
        const Batchnorm &norm = work.norm;
        const Packet<T> weights =
            load_unpadded<T>(norm.weight, column, norm.weight ? norm.extent.channels : 0);
        Origin found = {Moments<T>{norm}.origin(column), 0, 0};
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            found.rising |= !norm.weight || weights[lane] > 0 ? 1U << lane : 0;
            found.falling |= weights[lane] < 0 ? 1U << lane : 0;
        }
        return found;
    }

    __device__ void add(unsigned index, const Origin &origin, ColumnSums<T> &sums) const
    {
        const Movement &pool = work.pool;
        const Window window = pool.window;
        const Pixel output = pixel_at(index, pool.output, pool.input_stride / LANES<T>);
        Packet<T> best = {};
        Places<T> places = {};
        bool is_first = true;
        visit_window<T>(pool, index, [&](const Packet<T> &values, int row, int tap) {
            if (is_first_over(window.down, output.y, row) &&
                is_first_over(window.across, output.x, tap)) {
                Moments<T>::add(values, origin.middle, sums);
            }
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                const bool wins = (origin.rising & (1U << lane) && values[lane] > best[lane]) ||
                                  (origin.falling & (1U << lane) && values[lane] < best[lane]);
                if (is_first || wins || isnan(values[lane])) {
                    best[lane] = values[lane];
                    places.lanes[lane] = (uint16_t)(row * window.across.size + tap);
                }
            }
            is_first = false;
        });
        store_packet(work.winners, index, best);
        reinterpret_cast<Places<T> *>(pool.places)[index] = places;
    }

    __device__ void finish(int channel, float sum, float sum_of_squares) const
    {
        Moments<T>{work.norm}.finish(channel, sum, sum_of_squares);
    }
};

template <typename T>
__global__ void pooled_input_gradient(const PooledBatchnorm work, unsigned count)
{
    const Batchnorm &norm = work.norm;
    const unsigned columns = norm.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned column = index % columns;
        const Packet<T> input = load_packet<T>(norm.input, index);
        Packet<T> gradient = {};
        visit_owing<T>(work.pool, index, [&](Pixel, unsigned at, int place) {
            add_where_greatest(work.pool, at, place,
                               load_packet<T>(norm.neighbours.passed_gradient, at), gradient);
        });
        store_packet(norm.result, index,
                     through_norm(gradient, settled_affine<T>(norm, column), input,
                                  load_floats<T>(row_of(norm, OFFSET), column),
                                  load_floats<T>(row_of(norm, SLOPE), column)));
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_pooled_batchnorm(Queue queue, const PooledBatchnorm *work)
{
    Batchnorm of_winners = work->norm;
    of_winners.input = work->winners;
    if (work->pool.forward) {
        of_winners.extent = work->pooled;
        const cudaError_t status = launch_column_sums<PooledMoments>(queue, *work, work->pooled);
        return status == cudaSuccess ? launch_batchnorm_normalise(queue, of_winners) : status;
    }
    const cudaError_t status = launch_batchnorm_gradient_sums(queue, of_winners, work->pooled);
    if (status != cudaSuccess || !work->norm.result) {
        return status;
    }
    return launch_over(queue, packets_of(queue, work->norm.extent),
                       FOR_TYPE(queue, pooled_input_gradient), *work);
}
