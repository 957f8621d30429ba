/* Two sums down each column of a tensor, in one launch and in a fixed order.
 *
 * A block takes a tile of columns and a share of the rows. The last block of a tile to finish, as
 * told by an integer ticket, adds up the shares. What is summed is up to a job, which has
 *
 *     origin(column)                              constants for each packet of a row
 *     void add(index, origin, sums)               takes in packet `index` of the tensor
 *     void finish(channel, first, second)         called once for each channel, padding included
 */
#ifndef CUDA_COLUMNS_CUH
#define CUDA_COLUMNS_CUH

#include "cuda/tickets.cuh"

template <typename T>
struct ColumnSums {
    Packet<T> first;
    Packet<T> second;
};

struct ColumnTotals {
    float first;
    float second;
};

struct ColumnLayout {
    dim3 grid; /* tiles by shares */
    dim3 block;
};

inline ColumnLayout column_layout(Extent extent, bool narrow)
{
    constexpr int NARROWEST_TILE = 4;
    constexpr int WIDEST_TILE = 16;
    constexpr int ROWS_PER_THREAD = 8;

    const int columns = extent.stride / lanes_of(narrow);
    int width = NARROWEST_TILE;
    while (width < columns && width < WIDEST_TILE) {
        width *= 2;
    }
    const int depth = BLOCK_THREADS / width;
    const int64_t tiles = divide_up(columns, width);
    const int64_t wanted = divide_up(extent.rows, (int64_t)depth * ROWS_PER_THREAD);
    const int64_t shares = clamped(wanted, 1, MAX_PARTIAL_SUMS / tiles);
    return {dim3((unsigned)tiles, (unsigned)shares), dim3(width, depth)};
}

__device__ inline unsigned place_in_block()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

/* The block's first threads each get the totals of one of the tile's channels. */
template <typename T>
__device__ inline ColumnTotals total_columns(const ColumnSums<T> &sums)
{
    __shared__ float firsts[BLOCK_THREADS * LANES<T>];
    __shared__ float seconds[BLOCK_THREADS * LANES<T>];
    const unsigned place = place_in_block();
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        firsts[place * LANES<T> + lane] = sums.first[lane];
        seconds[place * LANES<T> + lane] = sums.second[lane];
    }
    __syncthreads();

    /* A tile's channels divide the block's threads, so that these are all of one channel. */
    ColumnTotals totals = {0, 0};
    UNROLLED
    for (int turn = 0; turn < LANES<T>; turn++) {
        totals.first += firsts[turn * BLOCK_THREADS + place];
        totals.second += seconds[turn * BLOCK_THREADS + place];
    }
    firsts[place] = totals.first;
    seconds[place] = totals.second;
    __syncthreads();

    const unsigned tile_channels = blockDim.x * LANES<T>;
    for (unsigned other = place + tile_channels; place < tile_channels && other < BLOCK_THREADS;
         other += tile_channels) {
        totals.first += firsts[other];
        totals.second += seconds[other];
    }
    return totals;
}

/* Whether every other share of this tile is already written. */
__device__ inline bool is_last_share(unsigned *tickets)
{
    return is_last_block(&tickets[blockIdx.x], gridDim.y);
}

/* Its loads are whole packets, and several shares' are under way at once. */
template <typename T>
__device__ inline ColumnSums<T> add_shares(const float *partials, int stride, unsigned column)
{
    constexpr int PARTS = LANES<T> / LANES<float>;
    ColumnSums<T> sums = {};
#pragma unroll 4
    for (unsigned share = threadIdx.y; share < gridDim.y; share += blockDim.y) {
        const float *firsts = partials + (size_t)2 * share * stride;
        UNROLLED
        for (int part = 0; part < PARTS; part++) {
            const unsigned index = column * PARTS + part;
            const Packet<float> first = load_from_other_block(firsts, index);
            const Packet<float> second = load_from_other_block(firsts + stride, index);
            UNROLLED
            for (int lane = 0; lane < LANES<float>; lane++) {
                sums.first[part * LANES<float> + lane] += first[lane];
                sums.second[part * LANES<float> + lane] += second[lane];
            }
        }
    }
    return sums;
}

template <typename T, typename Job>
__global__ void __launch_bounds__(BLOCK_THREADS)
    sum_columns(const Job job, const Extent extent, const ColumnScratch scratch)
{
    const unsigned columns = extent.stride / LANES<T>;
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned channel = blockIdx.x * blockDim.x * LANES<T> + place_in_block();
    const bool has_channel =
        place_in_block() < blockDim.x * LANES<T> && channel < (unsigned)extent.stride;

    ColumnSums<T> sums = {};
    if (column < columns) {
        const auto origin = job.origin(column);
#pragma unroll 4
        for (unsigned row = blockIdx.y * blockDim.y + threadIdx.y; row < (unsigned)extent.rows;
             row += gridDim.y * blockDim.y) {
            job.add(row * columns + column, origin, sums);
        }
    }
    ColumnTotals totals = total_columns(sums);

    if (gridDim.y > 1) {
        if (has_channel) {
            float *mine = scratch.partials + (size_t)2 * blockIdx.y * extent.stride + channel;
            mine[0] = totals.first;
            mine[extent.stride] = totals.second;
        }
        if (!is_last_share(scratch.tickets)) {
            return;
        }
        if (column < columns) {
            sums = add_shares<T>(scratch.partials, extent.stride, column);
        }
        totals = total_columns(sums);
    }
    if (has_channel) {
        job.finish(channel, totals.first, totals.second);
    }
}

template <template <typename> class Job, typename Work>
cudaError_t launch_column_sums(Queue queue, const Work &work, Extent extent)
{
    const ColumnLayout layout = column_layout(extent, queue.narrow);
    if (queue.narrow) {
        return launch(queue, layout.grid, layout.block, sum_columns<Narrow, Job<Narrow>>,
                      Job<Narrow>{work}, extent, work.scratch);
    }
    return launch(queue, layout.grid, layout.block, sum_columns<float, Job<float>>,
                  Job<float>{work}, extent, work.scratch);
}

#endif
