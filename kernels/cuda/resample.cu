/* Resampling and adaptive max pooling. In both directions each packet of the result gathers its own
 * terms, so that no two threads write one place. */
#include "cuda/packets.cuh"
#include "cuda/resample.h"

inline namespace nntui_kernels
{
namespace
{

struct Spot {
    unsigned sample;
    int y;
    int x;
    unsigned column; /* the packet within its pixel */
};

__device__ Spot spot_at(unsigned index, Shape shape, unsigned columns)
{
    const unsigned pixel = index / columns;
    const unsigned line = pixel / shape.width;
    return {line / shape.height, (int)(line % shape.height), (int)(pixel % shape.width),
            index % columns};
}

/* The packet of the same sample and channels, at another pixel of an image of this shape. */
__device__ unsigned index_at(Spot spot, int y, int x, Shape shape, unsigned columns)
{
    return ((spot.sample * shape.height + y) * shape.width + x) * columns + spot.column;
}

/* The terms of every `team`th line, from line `member` of those that the spot takes. */
template <typename T>
__device__ Packet<T> mix_taps(const ResampledImages &work, Spot spot, int member, int team)
{
    const int first = work.across.starts[spot.x];
    const int end = work.across.starts[spot.x + 1];
    const int first_line = work.down.starts[spot.y];
    const int end_line = work.down.starts[spot.y + 1];
    Packet<T> sum = {};
    if (member == 0 && (first == end || first_line == end_line)) {
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum[lane] = (int)spot.column * LANES<T> + lane < work.to.channels ? work.fill : 0.0f;
        }
    }
    for (int line = first_line + member; line < end_line; line += team) {
        const Tap y = work.down.taps[line];
        for (int i = first; i < end; i++) {
            const Tap x = work.across.taps[i];
            const Packet<T> values =
                load_packet<T>(work.source, index_at(spot, y.position, x.position, work.from,
                                                     work.stride / LANES<T>));
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum[lane] += values[lane] * (y.weight * x.weight);
            }
        }
    }
    return sum;
}

/* A team of a warp's lanes shares each packet. Neighbouring lanes take neighbouring packets. */
template <typename T>
__global__ void resample_images(const ResampledImages work, int team, unsigned count)
{
    const unsigned teams = WARP_LANES / team;
    const unsigned member = threadIdx.x % WARP_LANES / teams;
    for (unsigned first = first_index() / WARP_LANES * teams; first < count;
         first += index_stride() / team) {
        const unsigned index = first + threadIdx.x % teams;
        Packet<T> sum = {};
        if (index < count) {
            sum = mix_taps<T>(work, spot_at(index, work.to, work.stride / LANES<T>), member, team);
        }
        for (unsigned distance = teams; distance < WARP_LANES; distance *= 2) {
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum[lane] += __shfl_xor_sync(WHOLE_WARP, sum[lane], distance);
            }
        }
        if (index < count && member == 0) {
            store_packet(work.result, index, sum);
        }
    }
}

template <typename T>
struct alignas(PACKET_BYTES) Winners {
    int32_t lanes[LANES<T>];
};

template <typename T>
__global__ void take_adaptive_maxima(const AdaptiveMaxima pool, unsigned count)
{
    const unsigned columns = pool.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Spot spot = spot_at(index, pool.output, columns);
        const Range down = adaptive_window(spot.y, pool.input.height, pool.output.height);
        const Range across = adaptive_window(spot.x, pool.input.width, pool.output.width);
        Packet<T> best = {};
        Winners<T> winners = {};
        for (int y = (int)down.begin; y < (int)down.end; y++) {
            for (int x = (int)across.begin; x < (int)across.end; x++) {
                const Packet<T> values =
                    load_packet<T>(pool.source, index_at(spot, y, x, pool.input, columns));
                const bool is_first = y == down.begin && x == across.begin;
                UNROLLED
                for (int lane = 0; lane < LANES<T>; lane++) {
                    if (is_first || values[lane] > best[lane] || isnan(values[lane])) {
                        best[lane] = values[lane];
                        winners.lanes[lane] = y * pool.input.width + x;
                    }
                }
            }
        }
        store_packet(pool.result, index, best);
        reinterpret_cast<Winners<T> *>(pool.places)[index] = winners;
    }
}

/* The windows that cover a pixel are its own window when the two sizes change places. */
template <typename T>
__global__ void return_to_adaptive_maxima(const AdaptiveMaxima pool, unsigned count)
{
    const unsigned columns = pool.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Spot spot = spot_at(index, pool.input, columns);
        const Range down = adaptive_window(spot.y, pool.output.height, pool.input.height);
        const Range across = adaptive_window(spot.x, pool.output.width, pool.input.width);
        const int place = spot.y * pool.input.width + spot.x;
        Packet<T> sum = {};
        for (int y = (int)down.begin; y < (int)down.end; y++) {
            for (int x = (int)across.begin; x < (int)across.end; x++) {
                const unsigned at = index_at(spot, y, x, pool.output, columns);
                const Packet<T> gradient = load_packet<T>(pool.source, at);
                const Winners<T> winners = reinterpret_cast<const Winners<T> *>(pool.places)[at];
                UNROLLED
                for (int lane = 0; lane < LANES<T>; lane++) {
                    sum[lane] += winners.lanes[lane] == place ? gradient[lane] : 0.0f;
                }
            }
        }
        store_packet(pool.result, index, sum);
    }
}

unsigned packets_in(Queue queue, int batch, Shape shape, int stride)
{
    return packets_of(queue, {(int)(batch * shape_rows(shape)), shape.channels, stride});
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_resample(Queue queue, const ResampledImages *images)
{
    /* Where many lines shrink to one, there would else be few threads, each with a long sum. */
    constexpr int LINES_PER_THREAD = 2;
    const int lines = images->from.height / images->to.height;
    int team = 1;
    while (team < WARP_LANES / 2 && 2 * team * LINES_PER_THREAD <= lines) {
        team *= 2;
    }
    const unsigned count = packets_in(queue, images->batch, images->to, images->stride);
    return launch(queue, blocks_for((int64_t)count * team), BLOCK_THREADS,
                  FOR_TYPE(queue, resample_images), *images, team, count);
}

cudaError_t launch_adaptive_maxpool(Queue queue, Pass pass, const AdaptiveMaxima *pool)
{
    const bool forward = pass == PASS_FORWARD;
    return launch_over(
        queue, packets_in(queue, pool->batch, forward ? pool->output : pool->input, pool->stride),
        forward ? FOR_TYPE(queue, take_adaptive_maxima)
                : FOR_TYPE(queue, return_to_adaptive_maxima),
        *pool);
}
