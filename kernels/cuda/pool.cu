/* Max and average pooling. */
#include "cuda/pool.cuh"
#include "cuda/tiles.cuh"

inline namespace nntui_kernels
{
namespace
{

__device__ float divisor_of(const Movement &pool, Pixel output)
{
    return window_divisor(pool.window, pool.averaging, pool.input, output.y, output.x);
}

template <typename T>
__global__ void take_maxima(const Movement pool, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        store_packet(pool.result, index, take_maximum<T>(pool, index));
    }
}

template <typename T>
__global__ void take_averages(const Movement pool, unsigned count)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const float divisor = divisor_of(pool, pixel_at(index, pool.output, columns));
        Packet<T> sum = {};
        visit_window<T>(pool, index,
                        [&](const Packet<T> &values, int, int) { add_packet(sum, values); });
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum[lane] /= divisor;
        }
        store_packet(pool.result, index, sum);
    }
}

/* A block takes a tile of one output pixel's columns, and shares out the window's taps. */
template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS) take_averages_together(const Movement pool)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    const Pixel output = pixel_at(blockIdx.y * columns, pool.output, columns);
    const Window window = pool.window;
    const Range down = window_taps_inside(window.down, output.y, pool.input.height);
    const Range across = window_taps_inside(window.across, output.x, pool.input.width);
    const int width = max((int)(across.end - across.begin), 0);
    const int taps = max((int)(down.end - down.begin), 0) * width;
    const int column = (int)tile_column();

    Packet<T> sum = {};
#pragma unroll 4
    for (int tap = (int)threadIdx.y; column < (int)columns && tap < taps; tap += (int)blockDim.y) {
        const int y = tap_position(window.down, output.y, (int)down.begin + tap / width);
        const int x = tap_position(window.across, output.x, (int)across.begin + tap % width);
        add_packet(sum, load_packet<T>(pool.source, index_of({output.sample, y, x, column},
                                                             pool.input, columns)));
    }
    const float total = total_of_tile(sum);
    if (holds_channel<T>(pool.input_stride)) {
        static_cast<T *>(pool.result)[(size_t)blockIdx.y * pool.input_stride + held_channel<T>()] =
            total / divisor_of(pool, output);
    }
}

template <typename T>
__global__ void spread_gradient(const Movement pool, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        Packet<T> sum = {};
        visit_owing<T>(pool, index, [&](Pixel output, unsigned at, int place) {
            const Packet<T> gradient = load_packet<T>(pool.source, at);
            if (pool.places) {
                add_where_greatest(pool, at, place, gradient, sum);
                return;
            }
            const float share = 1 / divisor_of(pool, output);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum[lane] += gradient[lane] * share;
            }
        });
        store_packet(pool.result, index, sum);
    }
}

/* With a thread for each output packet, most of a card would wait on a few long sums. */
bool has_few_large_windows(Queue queue, const Movement &pool, Extent output)
{
    constexpr int LEAST_TAPS = 32;
    constexpr unsigned MOST_PACKETS = 65535; /* which is also a grid's greatest height */
    return window_taps(pool.window) >= LEAST_TAPS && packets_of(queue, output) <= MOST_PACKETS;
}

/* Tiles narrow until the threads' sums are short or the card is busy. */
cudaError_t launch_averages_together(Queue queue, const Movement &pool, Extent output)
{
    constexpr int TAPS_PER_THREAD = 8;
    constexpr int ENOUGH_BLOCKS = 512;
    const int columns = output.stride / lanes_of(queue.narrow);
    int width = WARP_LANES;
    while (width > NARROWEST_WHOLE_TILE &&
           (width / 2 >= columns ||
            (BLOCK_THREADS / width * TAPS_PER_THREAD < window_taps(pool.window) &&
             output.rows * divide_up(columns, width) < ENOUGH_BLOCKS))) {
        width /= 2;
    }
    return launch(queue, dim3((unsigned)divide_up(columns, width), output.rows),
                  dim3(width, BLOCK_THREADS / width), FOR_TYPE(queue, take_averages_together),
                  pool);
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_pool(Queue queue, const Movement *pool)
{
    const Shape result = pool->forward ? pool->output : pool->input;
    const Extent extent = {(int)(pool->batch * shape_rows(result)), result.channels,
                           pool->input_stride};
    if (pool->forward && !pool->places && has_few_large_windows(queue, *pool, extent)) {
        return launch_averages_together(queue, *pool, extent);
    }
    const auto forward =
        pool->places ? FOR_TYPE(queue, take_maxima) : FOR_TYPE(queue, take_averages);
    return launch_over(queue, packets_of(queue, extent),
                       pool->forward ? forward : FOR_TYPE(queue, spread_gradient), *pool);
}
