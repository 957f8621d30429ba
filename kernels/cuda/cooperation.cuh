/* Kernels whose blocks are all on the card at once, at most one to a multiprocessor, and may wait
 * for each other. CUDA refuses such a launch rather than let it hang. */
#ifndef CUDA_COOPERATION_CUH
#define CUDA_COOPERATION_CUH

#include "cuda/packets.cuh"

#include <cooperative_groups.h>

#ifdef __CUDACC__
__device__ inline uint4 *dynamic_shared_packets()
{
    extern __shared__ uint4 dynamic_shared[];
    return dynamic_shared;
}
#endif

/* Every thread must call it. Each then sees what all wrote before. */
__device__ inline void wait_for_grid()
{
    cooperative_groups::this_grid().sync();
}

struct Cooperation {
    dim3 grid;
    dim3 block;
    int shared_bytes;      /* dynamic ones, in pairs of packets */
    int most_shared_bytes; /* a packet more than any launch of this kernel has */
};

/* Only a launch shows whether CUDA takes the grid. So this launches even on a queue that only
 * loads, and the caller must then give the kernel nothing to do. */
template <typename... Parameters, typename... Arguments>
cudaError_t launch_cooperating(Queue queue, Cooperation shape, void (*kernel)(Parameters...),
                               Arguments... arguments)
{
    /* A graph that holds another launch of this kernel stays within the limit. */
    const cudaError_t status = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.most_shared_bytes);
    if (status != cudaSuccess) {
        return status;
    }
    cudaLaunchAttribute cooperative = {};
    cooperative.id = cudaLaunchAttributeCooperative;
    cooperative.val.cooperative = 1;

    cudaLaunchConfig_t config = {};
    config.gridDim = shape.grid;
    config.blockDim = shape.block;
    config.dynamicSmemBytes = shape.shared_bytes + format_bytes(queue);
    config.stream = queue.stream;
    config.attrs = &cooperative;
    config.numAttrs = 1;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

#endif
