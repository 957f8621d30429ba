/* A pool's windows. The first of equal maxima wins, as in PyTorch. Going backward, each input pixel
 * collects from the windows that cover it, so that no two threads write one place. */
#ifndef CUDA_POOL_CUH
#define CUDA_POOL_CUH

#include "cuda/packets.cuh"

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

__device__ inline Pixel pixel_at(unsigned index, Shape shape, unsigned columns)
{
    const unsigned pixel = index / columns;
    const unsigned line = pixel / shape.width;
    return {(int)(line / shape.height), (int)(line % shape.height), (int)(pixel % shape.width),
            (int)(index % columns)};
}

__device__ inline unsigned index_of(Pixel pixel, Shape shape, unsigned columns)
{
    return ((pixel.sample * shape.height + pixel.y) * shape.width + pixel.x) * columns +
           pixel.column;
}

__device__ inline int tap_position(WindowAxis axis, int output, int tap)
{
    return window_start(axis, output) + tap * axis.dilation;
}

/* Calls `visit(packet, row, tap)` for the part of an output pixel's window that lies in the image.
 */
template <typename T, typename Visit>
__device__ void visit_window(const Movement &pool, unsigned index, Visit visit)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    const Pixel output = pixel_at(index, pool.output, columns);
    const Window window = pool.window;
    const Range down = window_taps_inside(window.down, output.y, pool.input.height);
    const Range across = window_taps_inside(window.across, output.x, pool.input.width);

    for (int row = (int)down.begin; row < (int)down.end; row++) {
        const int y = tap_position(window.down, output.y, row);
        for (int tap = (int)across.begin; tap < (int)across.end; tap++) {
            const int x = tap_position(window.across, output.x, tap);
            const unsigned at = index_of({output.sample, y, x, output.column}, pool.input, columns);
            visit(load_packet<T>(pool.source, at), row, tap);
        }
    }
}

/* Also notes where in its window each maximum was. */
template <typename T>
__device__ inline Packet<T> take_maximum(const Movement &pool, unsigned index)
{
    Packet<T> best = {};
    Places<T> places = {};
    bool is_first = true;
    visit_window<T>(pool, index, [&](const Packet<T> &values, int row, int tap) {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            if (is_first || values[lane] > best[lane] || isnan(values[lane])) {
                best[lane] = values[lane];
                places.lanes[lane] = (uint16_t)(row * pool.window.across.size + tap);
            }
        }
        is_first = false;
    });
    reinterpret_cast<Places<T> *>(pool.places)[index] = places;
    return best;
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

/* Calls `visit(output, packet, place)` for each output packet whose window covers an input one. */
template <typename T, typename Visit>
__device__ void visit_owing(const Movement &pool, unsigned index, Visit visit)
{
    const unsigned columns = pool.input_stride / LANES<T>;
    const Window window = pool.window;
    const Pixel input = pixel_at(index, pool.input, columns);
    visit_covering(window.down, input.y, pool.output.height, [&](int y, int row) {
        visit_covering(window.across, input.x, pool.output.width, [&](int x, int tap) {
            const Pixel output = {input.sample, y, x, input.column};
            visit(output, index_of(output, pool.output, columns), row * window.across.size + tap);
        });
    });
}

/* Adds the lanes of an output packet's gradient whose maxima were at this place. */
template <typename T>
__device__ inline void add_where_greatest(const Movement &pool, unsigned index, int place,
                                          const Packet<T> &gradient, Packet<T> &sum)
{
    const Places<T> places = reinterpret_cast<const Places<T> *>(pool.places)[index];
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        sum[lane] += places.lanes[lane] == place ? gradient[lane] : 0.0f;
    }
}

#endif
