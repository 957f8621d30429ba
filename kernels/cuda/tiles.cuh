/* Sums down a tile of columns that one block has to itself.
 *
 * The block has BLOCK_THREADS, and is as wide as its tile has packets, which is a power of two up
 * to WARP_LANES. Its first threads each hold the total of one channel. */
#ifndef CUDA_TILES_CUH
#define CUDA_TILES_CUH

#include "cuda/packets.cuh"

/* In packets: memory comes in sectors of 32 bytes. */
constexpr int NARROWEST_WHOLE_TILE = 2;

__device__ inline unsigned tile_column()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline unsigned place_in_tile()
{
    return threadIdx.y * blockDim.x + threadIdx.x;
}

template <typename T>
__device__ inline int held_channel()
{
    return (int)(blockIdx.x * blockDim.x * LANES<T> + place_in_tile());
}

template <typename T>
__device__ inline bool holds_channel(int channels)
{
    return place_in_tile() < blockDim.x * LANES<T> && held_channel<T>() < channels;
}

template <typename T>
__device__ inline void add_packet(Packet<T> &sum, const Packet<T> &values)
{
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        sum[lane] += values[lane];
    }
}

/* The whole block must call it, each thread with its part of its column's sum. */
template <typename T>
__device__ inline float total_of_tile(const Packet<T> &part)
{
    __shared__ float parts[BLOCK_THREADS * LANES<T>];
    __shared__ float subtotals[BLOCK_THREADS];
    const unsigned place = place_in_tile();
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        parts[place * LANES<T> + lane] = part[lane];
    }
    __syncthreads();

    /* The tile's channels divide BLOCK_THREADS, so numbers that far apart are of one channel. */
    float subtotal = 0;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        subtotal += parts[lane * BLOCK_THREADS + place];
    }
    subtotals[place] = subtotal;
    __syncthreads();

    const unsigned channels = blockDim.x * LANES<T>;
    float total = 0;
    for (unsigned at = place; place < channels && at < BLOCK_THREADS; at += channels) {
        total += subtotals[at];
    }
    return total;
}

#endif
