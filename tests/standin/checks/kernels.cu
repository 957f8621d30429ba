/* Ordinary CUDA, with flaws that can be switched on. See kernels.h. */
#include "kernels.h"

#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_runtime.h>

namespace
{

constexpr unsigned ALL_LANES = 0xffffffff;
constexpr int WARP_LANES = 32;
constexpr int SUM_WARPS = SUM_THREADS / WARP_LANES;

struct addition {
    float *values;
    float amount;
};

__device__ __forceinline__ unsigned flatten(uint3 index, dim3 size)
{
    return (index.z * size.y + index.y) * size.x + index.x;
}

__global__ void add(addition job)
{
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    job.values[flatten(blockIdx, gridDim) * threads + flatten(threadIdx, blockDim)] += job.amount;
}

__device__ float warp_sum(float value)
{
    for (int distance = WARP_LANES / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

__device__ void diverge(flaw planted)
{
    if (planted == FLAW_TWO_BARRIERS && threadIdx.x == 0) {
        __syncthreads();
    }
    if (planted == FLAW_SHUFFLE_IN_BRANCH && threadIdx.x == 0) {
        warp_sum(0);
    }
}

template <typename Value>
__global__ void __launch_bounds__(SUM_THREADS) block_sums(Value *__restrict__ values, flaw planted)
{
    __shared__ __align__(16) Value staged[SUM_THREADS];
    __shared__ Value partial[SUM_WARPS];
    Value *mine = values + blockIdx.x * SUM_THREADS + threadIdx.x;

    if (planted != FLAW_UNWRITTEN_SHARED || blockIdx.x == 1) {
        Value *slot = staged + threadIdx.x;
        slot[planted == FLAW_SHARED_OVERRUN] = *mine;
    }
    if (planted != FLAW_NO_WARP_BARRIER) {
        __syncwarp();
    }
    partial[threadIdx.x / WARP_LANES] = warp_sum(staged[threadIdx.x ^ 1]);

    diverge(planted);
    if (planted == FLAW_EARLY_EXIT && threadIdx.x == 0) {
        return;
    }
    if (planted != FLAW_NO_BLOCK_BARRIER) {
        __syncthreads();
    }
    *mine = partial[0] + partial[1] + partial[2];
}

__global__ void shuffles(float4 *results)
{
    constexpr int WIDTH = 8;
    const float lane = __bfloat162float(__float2bfloat16(threadIdx.x));
    float4 result;
    result.x = __shfl_sync(ALL_LANES, lane, 3, WIDTH);
    result.y = __shfl_up_sync(ALL_LANES, lane, 2, WIDTH);
    result.z = __shfl_down_sync(ALL_LANES, lane, 2, WIDTH);
    result.w = __shfl_xor_sync(ALL_LANES, lane, 5, WIDTH);
    results[threadIdx.x] = result;
}

__global__ void take_tickets(unsigned *counter, unsigned *tickets)
{
    tickets[blockIdx.x] = atomicInc(counter, gridDim.x - 1);
}

/* The values start at zero. */
__global__ void hasty_total(float *values, float *total)
{
    const unsigned last = gridDim.x - 1;
    values[blockIdx.x] += 1;
    __threadfence();
    if ((blockIdx.x == 0 || blockIdx.x == last) && values[last - blockIdx.x] != 0) {
        *total = 0;
        for (unsigned block = 0; block <= last; block++) {
            *total += values[block];
        }
    }
}

cudaLaunchConfig_t configure(cudaStream_t stream, dim3 grid, dim3 block)
{
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = stream;
    return config;
}

__global__ void rotate(float *values, float *sums, bool first_block_leaves)
{
    __shared__ float own;
    unsigned *index = &dynamic_shared_packets()->x;
    own = values[blockIdx.x] += 1;
    *index = blockIdx.x;
    if (first_block_leaves && blockIdx.x == 0) {
        return;
    }
    cooperative_groups::this_grid().sync();
    sums[*index] = own + values[(blockIdx.x + 1) % gridDim.x];
}

} // namespace

cudaError_t launch_rotation(cudaStream_t stream, struct rotation rotation, float *values,
                            float *sums)
{
    cudaLaunchAttribute cooperative = {};
    cooperative.id = cudaLaunchAttributeCooperative;
    cooperative.val.cooperative = 1;
    const cudaLaunchConfig_t config = {
        rotation.blocks,    1, (size_t)rotation.shared_bytes, stream, &cooperative,
        rotation.cooperates};
    const cudaError_t status = cudaFuncSetAttribute(
        rotate, cudaFuncAttributeMaxDynamicSharedMemorySize, rotation.allowed_bytes);
    return status != cudaSuccess
               ? status
               : cudaLaunchKernelEx(&config, rotate, values, sums, rotation.first_block_leaves);
}

cudaError_t launch_add(cudaStream_t stream, dim3 grid, dim3 block, float *values, float amount)
{
    const cudaLaunchConfig_t config = configure(stream, grid, block);
    return cudaLaunchKernelEx(&config, add, addition{values, amount});
}

cudaError_t launch_block_sums(cudaStream_t stream, unsigned blocks, float *values, enum flaw flaw)
{
    const cudaLaunchConfig_t config = configure(stream, blocks, SUM_THREADS);
    return cudaLaunchKernelEx(&config, block_sums<float>, values, flaw);
}

cudaError_t launch_shuffles(cudaStream_t stream, float *results)
{
    const cudaLaunchConfig_t config = configure(stream, 1, WARP_LANES);
    return cudaLaunchKernelEx(&config, shuffles, reinterpret_cast<float4 *>(results));
}

cudaError_t launch_take_tickets(cudaStream_t stream, unsigned blocks, unsigned *counter,
                                unsigned *tickets)
{
    const cudaLaunchConfig_t config = configure(stream, blocks, 1);
    return cudaLaunchKernelEx(&config, take_tickets, counter, tickets);
}

cudaError_t launch_hasty_total(cudaStream_t stream, unsigned blocks, float *values, float *total)
{
    const cudaLaunchConfig_t config = configure(stream, blocks, 1);
    return cudaLaunchKernelEx(&config, hasty_total, values, total);
}

cudaError_t describe_add(cudaFuncAttributes *attributes)
{
    return cudaFuncGetAttributes(attributes, add);
}
