/* Max and average pooling. The first of equal maxima wins, as in PyTorch. Going backward, each
 * input pixel collects from the windows that cover it, so that no two threads write one place. */
#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

struct Pixel {
    int sample;
    int y;
    int x;
    int column; /* the packet within it */
};

template <typename T>
struct alignas(LANES<T> * sizeof(uint16_t)) Places {
    uint16_t lanes[LANES<T>];
};

__device__ Pixel pixel_at(unsigned index, Shape shape, unsigned columns)
{
    const unsigned pixel = index / columns;
    const unsigned line = pixel / shape.width;
    return {(int)(line / shape.height), (int)(line % shape.height), (int)(pixel % shape.width),
            (int)(index % columns)};
}

__device__ unsigned index_of(Pixel pixel, Shape shape, unsigned columns)
{
    return ((pixel.sample * shape.height + pixel.y) * shape.width + pixel.x) * columns +
           pixel.column;
}

/* Calls `visit(packet, place)` for the part of an output pixel's window that lies in the image. */
template <typename T, typename Visit>
__device__ void visit_window(const Movement &pool, unsigned index, Visit visit)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    const Pixel output = pixel_at(index, pool.output, columns);
    const Window window = pool.window;
    const Range down = window_taps_inside(window.down, output.y, pool.input.height);
    const Range across = window_taps_inside(window.across, output.x, pool.input.width);

    for (int row = (int)down.begin; row < (int)down.end; row++) {
        const int y = window_start(window.down, output.y) + row * window.down.dilation;
        for (int tap = (int)across.begin; tap < (int)across.end; tap++) {
            const int x = window_start(window.across, output.x) + tap * window.across.dilation;
            const unsigned at = index_of({output.sample, y, x, output.column}, pool.input, columns);
            visit(load_packet<T>(pool.source, at), row * window.across.size + tap);
        }
    }
}

__device__ float divisor_of(const Movement &pool, Pixel output)
{
    return window_divisor(pool.window, pool.averaging, pool.input, output.y, output.x);
}

template <typename T>
__global__ void take_maxima(const Movement pool, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        Packet<T> best = {};
        Places<T> places = {};
        bool is_first = true;
        visit_window<T>(pool, index, [&](const Packet<T> &values, int place) {
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                if (is_first || values[lane] > best[lane] || isnan(values[lane])) {
                    best[lane] = values[lane];
                    places.lanes[lane] = (uint16_t)place;
                }
            }
            is_first = false;
        });
        store_packet(pool.result, index, best);
        reinterpret_cast<Places<T> *>(pool.places)[index] = places;
    }
}

template <typename T>
__global__ void take_averages(const Movement pool, unsigned count)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const float divisor = divisor_of(pool, pixel_at(index, pool.output, columns));
        Packet<T> sum = {};
        visit_window<T>(pool, index, [&](const Packet<T> &values, int) {
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum[lane] += values[lane];
            }
        });
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum[lane] /= divisor;
        }
        store_packet(pool.result, index, sum);
    }
}

/* Adds what an output packet owes to one place of its window. */
template <typename T>
__device__ void collect(const Movement &pool, Pixel output, int place, Packet<T> &sum)
{
    const unsigned index = index_of(output, pool.output, pool.input_stride / LANES<T>);
    const Packet<T> gradient = load_packet<T>(pool.source, index);
    if (pool.places) {
        const Places<T> places = reinterpret_cast<const Places<T> *>(pool.places)[index];
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum[lane] += places.lanes[lane] == place ? gradient[lane] : 0.0f;
        }
        return;
    }
    const float share = 1 / divisor_of(pool, output);
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        sum[lane] += gradient[lane] * share;
    }
}

/* Calls `visit(position, tap)` for each of so many windows along an axis that has a tap on `at`. */
template <typename Visit>
__device__ void visit_covering(WindowAxis axis, int at, int positions, Visit visit)
{
    const int padded = at + axis.before;
    const int span = window_span(axis);
    const int last = min(padded / axis.stride, positions - 1);
    for (int position = padded < span ? 0 : (padded - span) / axis.stride + 1; position <= last;
         position++) {
        const int offset = padded - position * axis.stride;
        if (axis.dilation == 1) {
            visit(position, offset);
        } else if (offset % axis.dilation == 0) {
            visit(position, offset / axis.dilation);
        }
    }
}

template <typename T>
__global__ void spread_gradient(const Movement pool, unsigned count)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    const Window window = pool.window;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Pixel input = pixel_at(index, pool.input, columns);
        Packet<T> sum = {};
        visit_covering(window.down, input.y, pool.output.height, [&](int y, int row) {
            visit_covering(window.across, input.x, pool.output.width, [&](int x, int tap) {
                collect(pool, {input.sample, y, x, input.column}, row * window.across.size + tap,
                        sum);
            });
        });
        store_packet(pool.result, index, sum);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_pool(Queue queue, const Movement *pool)
{
    const Shape result = pool->forward ? pool->output : pool->input;
    const Extent extent = {(int)(pool->batch * shape_rows(result)), result.channels,
                           pool->input_stride};
    const auto forward =
        pool->places ? FOR_TYPE(queue, take_maxima) : FOR_TYPE(queue, take_averages);
    return launch_over(queue, packets_of(queue, extent),
                       pool->forward ? forward : FOR_TYPE(queue, spread_gradient), *pool);
}
