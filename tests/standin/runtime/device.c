/* Device enumeration and properties. Every device is the card that card.h reads. */
#include "state.h"

#include <stdio.h>
#include <string.h>

enum {
    CONSTANT_BYTES = 65536,
};

static _Thread_local int current_device;

static cudaError_t check_device(int device)
{
    TRY(runtime_status());
    const bool exists = device >= 0 && device < state.machine.device_count;
    return exists ? cudaSuccess : runtime_error(cudaErrorInvalidDevice);
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    LOCK();
    REQUIRE_RESULT(driverVersion);
    *driverVersion = state.machine.driver_version;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    LOCK();
    REQUIRE_RESULT(runtimeVersion);
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

/* As in the real runtime, a failure leaves the count untouched. */
cudaError_t cudaGetDeviceCount(int *count)
{
    ENTER();
    REQUIRE_RESULT(count);
    *count = state.machine.device_count;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    LOCK();
    TRY(check_device(device));
    current_device = device;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
    ENTER();
    REQUIRE_RESULT(device);
    *device = current_device;
    return cudaSuccess;
}

static struct cudaDeviceProp properties_of(const struct card *card)
{
    struct cudaDeviceProp properties = {
        .major = card->major,
        .minor = card->minor,
        .multiProcessorCount = card->multiprocessors,
        .warpSize = card->warp_size,
        .maxThreadsPerBlock = card->block_threads,
        .maxThreadsPerMultiProcessor = card->multiprocessor_threads,
        .maxBlocksPerMultiProcessor = card->multiprocessor_blocks,
        .regsPerBlock = card->block_registers,
        .regsPerMultiprocessor = card->multiprocessor_registers,
        .sharedMemPerBlock = card->block_shared_bytes,
        .sharedMemPerBlockOptin = card->block_opt_in_shared_bytes,
        .sharedMemPerMultiprocessor =
            (size_t)card->block_opt_in_shared_bytes + card->block_reserved_shared_bytes,
        .reservedSharedMemPerBlock = card->block_reserved_shared_bytes,
        .totalGlobalMem = card->memory_bytes,
        .totalConstMem = CONSTANT_BYTES,
        .l2CacheSize = card->cache_bytes,
        .memoryBusWidth = card->memory_bus_bits,
        .asyncEngineCount = 1,
        .canMapHostMemory = 1,
        .concurrentKernels = 1,
        .cooperativeLaunch = 1,
        .unifiedAddressing = 1,
    };
    memcpy(properties.name, card->name, sizeof properties.name);
    memcpy(properties.maxThreadsDim, card->block_size, sizeof properties.maxThreadsDim);
    memcpy(properties.maxGridSize, card->grid_size, sizeof properties.maxGridSize);
    return properties;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    LOCK();
    TRY(check_device(device));
    REQUIRE_RESULT(prop);
    *prop = properties_of(&state.card);
    prop->pciBusID = MACHINE_FIRST_BUS + state.machine.slots[device];
    prop->uuid.bytes[0] = prop->pciBusID;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
    LOCK();
    struct cudaDeviceProp properties;
    TRY(cudaGetDeviceProperties(&properties, device));
    REQUIRE_RESULT(pciBusId);
    const bool fits =
        len > 0 && snprintf(pciBusId, len, "0000:%02X:00.0", properties.pciBusID) < len;
    RUNTIME_REQUIRE(fits, cudaErrorInvalidValue, "a PCI bus ID does not fit in %d bytes", len);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    LOCK();
    struct cudaDeviceProp properties;
    TRY(cudaGetDeviceProperties(&properties, device));
    REQUIRE_RESULT(value);

    const struct {
        enum cudaDeviceAttr attribute;
        int value;
    } known[] = {
        {cudaDevAttrComputeCapabilityMajor, properties.major},
        {cudaDevAttrComputeCapabilityMinor, properties.minor},
        {cudaDevAttrMultiProcessorCount, properties.multiProcessorCount},
        {cudaDevAttrWarpSize, properties.warpSize},
        {cudaDevAttrMaxThreadsPerBlock, properties.maxThreadsPerBlock},
        {cudaDevAttrMaxThreadsPerMultiProcessor, properties.maxThreadsPerMultiProcessor},
        {cudaDevAttrMaxSharedMemoryPerBlock, properties.sharedMemPerBlock},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, properties.sharedMemPerBlockOptin},
        {cudaDevAttrL2CacheSize, properties.l2CacheSize},
        {cudaDevAttrGlobalMemoryBusWidth, properties.memoryBusWidth},
        {cudaDevAttrCanMapHostMemory, properties.canMapHostMemory},
        {cudaDevAttrCooperativeLaunch, properties.cooperativeLaunch},
        {cudaDevAttrUnifiedAddressing, properties.unifiedAddressing},
        {cudaDevAttrEccEnabled, properties.ECCEnabled},
        {cudaDevAttrPciBusId, properties.pciBusID},
        {cudaDevAttrPciDeviceId, properties.pciDeviceID},
        {cudaDevAttrPciDomainId, properties.pciDomainID},
        {cudaDevAttrClockRate, state.card.clock_kilohertz},
        {cudaDevAttrMemoryClockRate, state.card.memory_clock_kilohertz},
        {cudaDevAttrComputeMode, cudaComputeModeDefault},
    };
    for (size_t index = 0; index < sizeof known / sizeof *known; index++) {
        if (known[index].attribute == attr) {
            *value = known[index].value;
            return cudaSuccess;
        }
    }
    violation("device attribute %d is not modelled", attr);
}
