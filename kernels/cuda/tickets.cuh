/* Lets the last of a kernel's blocks do what needs the results of all. */
#ifndef CUDA_TICKETS_CUH
#define CUDA_TICKETS_CUH

#include "cuda/packets.cuh"

/* Whether the rest of the blocks that share the counter have written all that they wrote before
 * this call. The last ticket resets the counter. The whole block must call it, once. */
__device__ inline bool is_last_block(unsigned *counter, unsigned blocks)
{
    __shared__ unsigned ticket;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        ticket = atomicInc(counter, blocks - 1);
        __threadfence();
    }
    __syncthreads();
    return ticket == blocks - 1;
}

/* A packet that another block has written, read past this multiprocessor's own cache. */
__device__ inline Packet<float> load_from_other_block(const float *floats, size_t index)
{
    const float4 packet = __ldcg(reinterpret_cast<const float4 *>(floats) + index);
    return {{packet.x, packet.y, packet.z, packet.w}};
}

#endif
