/* The runtime's allocation calls. All devices draw on one pool of STANDIN_MEMORY_BYTES. */
#include "capture.h"
#include "memory.h"
#include "state.h"

#include <stdint.h>

static long *live_bytes_of(enum memory_kind kind)
{
    return kind == MEMORY_DEVICE ? &state.counters.live_bytes : &state.counters.live_pinned_bytes;
}

static size_t free_device_bytes(void)
{
    int device = 0;
    cudaGetDevice(&device);
    const size_t used =
        state.counters.live_bytes + state.machine.taken_bytes[state.machine.slots[device]];
    return used < state.card.memory_bytes ? state.card.memory_bytes - used : 0;
}

/* A failure leaves *pointer untouched. */
static cudaError_t allocate(void **pointer, size_t bytes, enum memory_kind kind, bool mapped)
{
    REQUIRE_RESULT(pointer);
    TRY(capture_forbid_unsafe("allocating memory"));
    if (bytes == 0) {
        *pointer = NULL;
        return cudaSuccess;
    }

    state.counters.allocations++;
    const size_t limit = kind == MEMORY_DEVICE ? free_device_bytes() : PTRDIFF_MAX;
    if (countdown_ends(&state.controls.fail_allocation) || bytes > limit) {
        return runtime_error(cudaErrorMemoryAllocation);
    }
    struct allocation *allocation = memory_create(kind, bytes);
    if (!allocation) {
        return runtime_error(cudaErrorMemoryAllocation);
    }

    allocation->mapped = mapped;
    *live_bytes_of(kind) += bytes;
    *pointer = allocation->start;
    return cudaSuccess;
}

/* Waits for the device first. The memory goes even after a sticky error, so leaks stay visible. */
static cudaError_t release(void *pointer, enum memory_kind kind)
{
    if (!pointer) {
        return runtime_status();
    }
    TRY(capture_forbid_unsafe("freeing memory"));
    struct allocation *allocation = memory_find(pointer);
    RUNTIME_REQUIRE(allocation && allocation->start == pointer && allocation->kind == kind,
                    cudaErrorInvalidValue, "%p is not a live allocation of the kind being freed",
                    pointer);

    stream_finish_all();
    *live_bytes_of(kind) -= allocation->bytes;
    memory_destroy(allocation);
    return runtime_status();
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    ENTER();
    return allocate(devPtr, size, MEMORY_DEVICE, false);
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags)
{
    ENTER();
    const unsigned known = cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    RUNTIME_REQUIRE(!(flags & ~known), cudaErrorInvalidValue, "cudaHostAlloc: flags %#x", flags);
    return allocate(pHost, size, MEMORY_PINNED, flags & cudaHostAllocMapped);
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFree(void *devPtr)
{
    LOCK();
    return release(devPtr, MEMORY_DEVICE);
}

cudaError_t cudaFreeHost(void *ptr)
{
    LOCK();
    return release(ptr, MEMORY_PINNED);
}

cudaError_t cudaHostGetDevicePointer(void **pDevice, void *pHost, unsigned int flags)
{
    ENTER();
    REQUIRE_RESULT(pDevice);
    const struct allocation *allocation = memory_find(pHost);
    RUNTIME_REQUIRE(allocation && allocation->mapped && flags == 0, cudaErrorInvalidValue,
                    "cudaHostGetDevicePointer needs cudaHostAllocMapped memory and no flags");
    *pDevice = pHost;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    ENTER();
    REQUIRE_RESULT(free);
    REQUIRE_RESULT(total);
    *free = free_device_bytes();
    *total = state.card.memory_bytes;
    return cudaSuccess;
}
