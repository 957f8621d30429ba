/*
 * Takes the place of the toolkit's cuda_runtime.h, so that .cu files compile as C++17 for the host.
 * This file has the language's keywords and the launch; standin_intrinsics.h has device functions.
 */
#ifndef STANDIN_CUDA_RUNTIME_H
#define STANDIN_CUDA_RUNTIME_H

#include "standin_kernel.h"

#ifdef __cplusplus

#include "standin_intrinsics.h"

#include <type_traits>
#include <utility>

/* The toolkit's headers already give __global__, __device__, __align__ and so on a host meaning. */
#undef __launch_bounds__
#define __launch_bounds__(...)

/* The tag ends up in the variable's section name, by which shared.ld gathers it for poisoning. */
#undef __shared__
#ifdef __clang__
#define __shared__ static
#else
#define __shared__ __attribute__((abi_tag("standin_shared"))) static
#endif

static constexpr const uint3 &threadIdx = standin_position.thread;
static constexpr const uint3 &blockIdx = standin_position.block;
static constexpr const dim3 &blockDim = standin_position.block_size;
static constexpr const dim3 &gridDim = standin_position.grid_size;

/* In place of an `extern __shared__` array, which no macro could give a meaning here. */
inline uint4 *dynamic_shared_packets()
{
    return static_cast<uint4 *>(standin_position.dynamic_shared);
}

/* PTX's special register %dynamic_smem_size, for which CUDA has no name. */
inline unsigned dynamic_shared_bytes()
{
    return standin_position.dynamic_shared_bytes;
}
static constexpr int warpSize = STANDIN_WARP_SIZE;

namespace standin
{

template <typename Argument>
const void *as_pointer([[maybe_unused]] const Argument &argument)
{
    if constexpr (std::is_pointer_v<Argument>) {
        return const_cast<const void *>(static_cast<const volatile void *>(argument));
    } else {
        return nullptr;
    }
}

template <typename Closure>
void run_thread(const void *closure)
{
    (*static_cast<const Closure *>(closure))();
}

template <typename... Parameters>
cudaError_t launch(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                   Parameters... arguments)
{
    static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                  "a kernel's arguments are copied byte by byte");
    static_assert(((alignof(Parameters) <= STANDIN_CLOSURE_ALIGNMENT) && ...),
                  "the stand-in does not model arguments aligned this widely");

    const auto closure = [kernel, arguments...] {
        kernel(arguments...);
    };
    const void *const pointers[] = {as_pointer(arguments)..., nullptr};
    const standin_kernel description = {reinterpret_cast<const void *>(kernel),
                                        run_thread<decltype(closure)>,
                                        &closure,
                                        sizeof closure,
                                        pointers,
                                        sizeof...(arguments)};
    return standin_launch(config, &description);
}

} // namespace standin

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments)
{
    return standin::launch<Parameters...>(config, kernel, std::forward<Arguments>(arguments)...);
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel *kernel, cudaFuncAttribute attribute, int value)
{
    return ::cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel), attribute, value);
}

template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, Kernel *kernel)
{
    return ::cudaFuncGetAttributes(attributes, reinterpret_cast<const void *>(kernel));
}

#endif

#endif
