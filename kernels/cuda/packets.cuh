/* What all kernels share: 16-byte packets of values, launching, and sums over a block.
 *
 * Each file keeps its kernels within the inline namespace `nntui_kernels`, by which NVIDIA's tools
 * tell them from the libraries'. */
#ifndef CUDA_PACKETS_CUH
#define CUDA_PACKETS_CUH

#include <string.h>
#include <type_traits>

#include "cuda/kernels.h"
#include "cuda/narrow.cuh"

#define UNROLLED _Pragma("unroll")

/* The instance of a kernel template that suits a queue's activations. */
#define FOR_TYPE(queue, kernel) ((queue).narrow ? kernel<Narrow> : kernel<float>)

constexpr int WARP_LANES = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffU;
constexpr int BLOCK_THREADS = 256;
constexpr int MAX_BLOCKS = 4096;

template <typename T>
constexpr int LANES = PACKET_BYTES / sizeof(T);

/* One packet of T, widened to floats. */
template <typename T>
struct Packet {
    float lanes[LANES<T>];

    __device__ float &operator[](int lane)
    {
        return lanes[lane];
    }

    __device__ float operator[](int lane) const
    {
        return lanes[lane];
    }
};

template <typename T, typename Stored>
__device__ inline Packet<T> packet_of_bits(uint4 bits)
{
    Stored stored[LANES<T>];
    memcpy(static_cast<void *>(stored), &bits, sizeof bits);

    Packet<T> packet;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        packet[lane] = stored[lane];
    }
    return packet;
}

template <typename T, typename Stored>
__device__ inline uint4 bits_of_packet(const Packet<T> &packet)
{
    Stored stored[LANES<T>];
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        stored[lane] = packet[lane];
    }

    uint4 bits;
    memcpy(&bits, stored, sizeof bits);
    return bits;
}

/* These ask for a narrow format once, and not for each lane. */
template <typename T>
__device__ inline Packet<T> load_packet(const void *tensor, size_t index)
{
    const uint4 bits = static_cast<const uint4 *>(tensor)[index];
    if constexpr (std::is_same_v<T, Narrow>) {
        return narrow_is_half() ? packet_of_bits<T, __half>(bits)
                                : packet_of_bits<T, __nv_bfloat16>(bits);
    } else {
        return packet_of_bits<T, T>(bits);
    }
}

template <typename T>
__device__ inline void store_packet(void *tensor, size_t index, const Packet<T> &packet)
{
    uint4 *packets = static_cast<uint4 *>(tensor);
    if constexpr (std::is_same_v<T, Narrow>) {
        packets[index] = narrow_is_half() ? bits_of_packet<T, __half>(packet)
                                          : bits_of_packet<T, __nv_bfloat16>(packet);
    } else {
        packets[index] = bits_of_packet<T, T>(packet);
    }
}

/* The floats that go with packet `column` of a row, from an array that is padded like the row. */
template <typename T>
__device__ inline Packet<T> load_floats(const float *row, unsigned column)
{
    constexpr int PARTS = LANES<T> / LANES<float>;
    Packet<T> packet;
    UNROLLED
    for (int part = 0; part < PARTS; part++) {
        const Packet<float> floats = load_packet<float>(row, column * PARTS + part);
        UNROLLED
        for (int lane = 0; lane < LANES<float>; lane++) {
            packet[part * LANES<float> + lane] = floats[lane];
        }
    }
    return packet;
}

/* The same from an unpadded array, with zeros past its end. */
template <typename T>
__device__ inline Packet<T> load_unpadded(const float *row, unsigned column, int channels)
{
    Packet<T> packet;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        const int channel = column * LANES<T> + lane;
        packet[lane] = channel < channels ? row[channel] : 0.0f;
    }
    return packet;
}

/* A loop over `count` things starts at first_index() and goes on by index_stride(). */
__device__ inline unsigned first_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline unsigned index_stride()
{
    return gridDim.x * blockDim.x;
}

/* Every lane gets the sum over its group of `width` lanes. The whole warp must call it. */
__device__ inline float group_sum(float value, int width)
{
    for (int distance = width / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    }
    return value;
}

/* Every thread gets the sum over a block of BLOCK_THREADS. */
__device__ inline float block_sum(float value)
{
    __shared__ float warp_sums[BLOCK_THREADS / WARP_LANES];
    value = group_sum(value, WARP_LANES);
    if (threadIdx.x % WARP_LANES == 0) {
        warp_sums[threadIdx.x / WARP_LANES] = value;
    }
    __syncthreads();

    float sum = 0;
    UNROLLED
    for (int warp = 0; warp < BLOCK_THREADS / WARP_LANES; warp++) {
        sum += warp_sums[warp];
    }
    __syncthreads();
    return sum;
}

inline int lanes_of(bool narrow)
{
    return narrow ? LANES<Narrow> : LANES<float>;
}

inline unsigned packets_of(Queue queue, Extent extent)
{
    return (unsigned)extent.rows * (extent.stride / lanes_of(queue.narrow));
}

/* What a launch adds to its dynamic shared memory, as narrow.cuh says. */
inline size_t format_bytes(Queue queue)
{
    return queue.half ? SHARED_BYTES_OF_HALF : 0;
}

inline unsigned blocks_for(int64_t threads, int most = MAX_BLOCKS)
{
    return (unsigned)clamped(divide_up(threads, BLOCK_THREADS), 1, most);
}

template <typename... Parameters, typename... Arguments>
cudaError_t launch(Queue queue, dim3 grid, dim3 block, void (*kernel)(Parameters...),
                   Arguments... arguments)
{
    if (queue.only_loads) {
        cudaFuncAttributes ignored;
        return cudaFuncGetAttributes(&ignored, kernel);
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.dynamicSmemBytes = format_bytes(queue);
    config.stream = queue.stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/* Launches a kernel that loops over `count` things, which is its last argument. */
template <typename... Parameters, typename... Arguments>
cudaError_t launch_over(Queue queue, unsigned count, void (*kernel)(Parameters...),
                        Arguments... arguments)
{
    return launch(queue, blocks_for(count), BLOCK_THREADS, kernel, arguments..., count);
}

#endif
