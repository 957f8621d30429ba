/* Softmax and log-softmax. Each row has a team of lanes within one warp, as narrow as its packets
 * allow, so that a warp takes several short rows at once. */
#include "cuda/packets.cuh"
#include "cuda/softmax.h"

inline namespace nntui_kernels
{
namespace
{

/* A team past the last row has no packets, but still takes part in its warp's shuffles. */
template <typename T>
struct TeamRow {
    Extent extent;
    unsigned row;
    int team;

    /* Calls `visit(index, real)` for this lane's packets, `real` of whose lanes are not padding. */
    template <typename Visit>
    __device__ void each_packet(Visit visit) const
    {
        const int columns = row < (unsigned)extent.rows ? extent.stride / LANES<T> : 0;
        for (int column = threadIdx.x % team; column < columns; column += team) {
            visit((size_t)row * columns + column, extent.channels - column * LANES<T>);
        }
    }
};

template <typename T, typename Visit>
__device__ void each_row(Extent extent, int team, Visit visit)
{
    const unsigned teams = WARP_LANES / team;
    for (unsigned first = first_index() / WARP_LANES * teams; first < (unsigned)extent.rows;
         first += index_stride() / team) {
        visit(TeamRow<T>{extent, first + threadIdx.x % WARP_LANES / team, team});
    }
}

/* The row's largest entry, or 0 if that is minus infinity. */
template <typename T>
__device__ float shift_of(const Softmax &work, const TeamRow<T> &row)
{
    float largest = -INFINITY;
    row.each_packet([&](size_t index, int real) {
        const Packet<T> x = load_packet<T>(work.source, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            largest = lane < real ? fmaxf(largest, x[lane]) : largest;
        }
    });
    for (int distance = row.team / 2; distance > 0; distance /= 2) {
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, distance));
    }
    return largest == -INFINITY ? 0.0f : largest;
}

/* The row's sum of exponentials, or 1 if that is 0. */
template <typename T>
__device__ float total_of(const Softmax &work, const TeamRow<T> &row, float shift)
{
    float sum = 0;
    row.each_packet([&](size_t index, int real) {
        const Packet<T> x = load_packet<T>(work.source, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            sum += lane < real ? expf(x[lane] - shift) : 0.0f;
        }
    });
    sum = group_sum(sum, row.team);
    return sum == 0 ? 1.0f : sum;
}

template <typename T>
__global__ void softmax_rows(const Softmax work, int team)
{
    each_row<T>(work.extent, team, [&](const TeamRow<T> &row) {
        const float shift = shift_of(work, row);
        const float total = total_of(work, row, shift);
        const float logarithm = logf(total);
        const float scale = 1 / total;
        row.each_packet([&](size_t index, int real) {
            Packet<T> values = load_packet<T>(work.source, index);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                const float shifted = values[lane] - shift;
                const float value = work.logarithmic ? shifted - logarithm : expf(shifted) * scale;
                values[lane] = lane < real ? value : 0.0f;
            }
            store_packet(work.result, index, values);
        });
    });
}

template <typename T>
__global__ void softmax_rows_backward(const Softmax work, int team)
{
    each_row<T>(work.extent, team, [&](const TeamRow<T> &row) {
        float sum = 0;
        row.each_packet([&](size_t index, int real) {
            const Packet<T> dy = load_packet<T>(work.source, index);
            const Packet<T> y = work.logarithmic ? Packet<T>{} : load_packet<T>(work.output, index);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                sum += lane < real ? dy[lane] * (work.logarithmic ? 1.0f : y[lane]) : 0.0f;
            }
        });
        sum = group_sum(sum, team);
        row.each_packet([&](size_t index, int real) {
            const Packet<T> y = load_packet<T>(work.output, index);
            Packet<T> values = load_packet<T>(work.source, index);
            UNROLLED
            for (int lane = 0; lane < LANES<T>; lane++) {
                const float value = work.logarithmic ? values[lane] - expf(y[lane]) * sum
                                                     : y[lane] * (values[lane] - sum);
                values[lane] = lane < real ? value : 0.0f;
            }
            store_packet(work.result, index, values);
        });
    });
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_softmax(Queue queue, Pass pass, const Softmax *softmax)
{
    int team = 1;
    while (team < WARP_LANES && team * lanes_of(queue.narrow) < softmax->extent.stride) {
        team *= 2;
    }
    return launch(queue, blocks_for((int64_t)softmax->extent.rows * team), BLOCK_THREADS,
                  pass == PASS_FORWARD ? FOR_TYPE(queue, softmax_rows)
                                       : FOR_TYPE(queue, softmax_rows_backward),
                  *softmax, team);
}
