/* The one type for activations of 16 bits, whether they are bf16 or fp16.
 *
 * The format belongs to the launch and not to the type, so that fp16 needs no further instance of
 * any kernel. A kernel's helpers see none of its arguments, but they do see how it was launched:
 * in fp16, a launch asks for 16 bytes of dynamic shared memory beyond a multiple of 32. Like an
 * argument, that count is the same for every thread, and a graph keeps it. */
#ifndef CUDA_NARROW_CUH
#define CUDA_NARROW_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>

constexpr size_t SHARED_BYTES_OF_HALF = 16;

#ifdef __CUDACC__
__device__ inline unsigned dynamic_shared_bytes()
{
    unsigned bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
    return bytes;
}
#endif

/* Cards before Ampere have no bf16. */
__device__ inline bool narrow_is_half()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    return true;
#else
    return (dynamic_shared_bytes() & SHARED_BYTES_OF_HALF) != 0;
#endif
}

struct Narrow {
    Narrow() = default;

    __device__ Narrow(float value)
        : bits(narrow_is_half() ? __half_as_ushort(__float2half(value))
                                : __bfloat16_as_ushort(__float2bfloat16(value)))
    {
    }

    __device__ operator float() const
    {
        return narrow_is_half() ? __half2float(__ushort_as_half(bits))
                                : __bfloat162float(__ushort_as_bfloat16(bits));
    }

  private:
    uint16_t bits;
};

#endif
