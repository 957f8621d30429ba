/*
 * Copies and fills, each finishing as late as "API synchronization behavior" in the runtime's
 * manual allows. A pageable source is read at the call and a pinned one when the copy runs. Even
 * cudaMemcpy returns before a copy to the device from pageable or device memory has arrived.
 */
#include "memory.h"
#include "state.h"
#include "stream.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const double LATENCY_NANOSECONDS = 1500;
static const double DEVICE_BYTES_PER_NANOSECOND = 1500;
static const double LINK_BYTES_PER_NANOSECOND = 50;

struct copy {
    void *destination;
    const void *source;
    size_t bytes;
    void *staging; /* owned; the source, if that was read at the call */
};

struct fill {
    void *destination;
    int value;
    size_t bytes;
};

static void run_copy(const void *payload)
{
    const struct copy *copy = payload;
    memcpy(copy->destination, copy->staging ? copy->staging : copy->source, copy->bytes);
}

static void release_copy(const void *payload)
{
    free(((const struct copy *)payload)->staging);
}

static void run_fill(const void *payload)
{
    const struct fill *fill = payload;
    memset(fill->destination, fill->value, fill->bytes);
}

static enum cudaMemcpyKind direction_of(const struct copy *copy)
{
    const bool to_device = memory_kind_of(copy->destination) == MEMORY_DEVICE;
    if (memory_kind_of(copy->source) == MEMORY_DEVICE) {
        return to_device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
    }
    return to_device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

static cudaError_t check_end(const void *pointer, size_t bytes)
{
    RUNTIME_REQUIRE(pointer, cudaErrorInvalidValue, "a copy was given a null pointer");
    RUNTIME_REQUIRE(memory_kind_of(pointer) == MEMORY_PAGEABLE || memory_holds(pointer, bytes),
                    cudaErrorInvalidValue, "copying %zu bytes overruns the allocation at %p", bytes,
                    pointer);
    return cudaSuccess;
}

static cudaError_t check_copy(const struct copy *copy, enum cudaMemcpyKind kind)
{
    TRY(check_end(copy->destination, copy->bytes));
    TRY(check_end(copy->source, copy->bytes));
    RUNTIME_REQUIRE(kind == cudaMemcpyDefault || kind == direction_of(copy), cudaErrorInvalidValue,
                    "a copy of kind %d was given pointers for kind %d", kind, direction_of(copy));

    const uintptr_t to = (uintptr_t)copy->destination;
    const uintptr_t from = (uintptr_t)copy->source;
    if (to < from + copy->bytes && from < to + copy->bytes) {
        violation("the source and the destination of a copy overlap");
    }
    return cudaSuccess;
}

static cudaError_t submit_copy(struct copy *copy, enum cudaMemcpyKind kind, cudaStream_t handle)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (copy->bytes == 0) {
        return cudaSuccess;
    }
    TRY(check_copy(copy, kind));

    /* A graph keeps the pointer, not the bytes. */
    if (memory_kind_of(copy->source) == MEMORY_PAGEABLE && !stream->capture) {
        copy->staging = memcpy(host_allocate(copy->bytes), copy->source, copy->bytes);
    }
    const bool on_device = direction_of(copy) == cudaMemcpyDeviceToDevice;
    const double rate = on_device ? DEVICE_BYTES_PER_NANOSECOND : LINK_BYTES_PER_NANOSECOND;
    return stream_submit(handle, &(struct task){
                                     .run = run_copy,
                                     .release = release_copy,
                                     .payload = copy,
                                     .payload_bytes = sizeof *copy,
                                     .nanoseconds = LATENCY_NANOSECONDS + copy->bytes / rate,
                                 });
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ENTER();
    if (memory_kind_of(dst) == MEMORY_PAGEABLE || memory_kind_of(src) == MEMORY_PAGEABLE) {
        state.counters.blocking_copies++;
    }
    return submit_copy(&(struct copy){dst, src, count, NULL}, kind, stream);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    ENTER();
    state.counters.blocking_copies++;
    struct stream *legacy;
    TRY(stream_find(cudaStreamLegacy, &legacy));
    if (memory_kind_of(src) == MEMORY_PAGEABLE) {
        stream_finish(legacy);
    }

    TRY(submit_copy(&(struct copy){dst, src, count, NULL}, kind, cudaStreamLegacy));
    if (memory_kind_of(dst) != MEMORY_DEVICE || memory_kind_of(src) == MEMORY_PINNED) {
        stream_finish(legacy);
    }
    return runtime_status();
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    ENTER();
    if (count == 0) {
        return cudaSuccess;
    }
    RUNTIME_REQUIRE(memory_holds(devPtr, count), cudaErrorInvalidValue,
                    "the %zu bytes to fill at %p are not within an allocation", count, devPtr);
    const struct fill fill = {devPtr, value, count};
    return stream_submit(
        stream, &(struct task){
                    .run = run_fill,
                    .payload = &fill,
                    .payload_bytes = sizeof fill,
                    .nanoseconds = LATENCY_NANOSECONDS + count / DEVICE_BYTES_PER_NANOSECOND,
                });
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    return cudaMemsetAsync(devPtr, value, count, cudaStreamLegacy);
}
