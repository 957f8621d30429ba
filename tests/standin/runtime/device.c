/* Device enumeration and properties. Every device is an H100 SXM, as in h100-device.json. */
#include "h100.h"
#include "state.h"

#include <stdio.h>

enum {
    FIRST_PCI_BUS = 0x18,
    MEMORY_CLOCK_KILOHERTZ = 2619000,
};

static const struct cudaDeviceProp H100 = {
    .name = "NVIDIA H100 80GB HBM3",
    .major = 9,
    .minor = 0,
    .multiProcessorCount = 132,
    .warpSize = 32,
    .maxThreadsPerBlock = H100_MAX_BLOCK_THREADS,
    .maxThreadsDim = {H100_MAX_BLOCK_THREADS, H100_MAX_BLOCK_THREADS, H100_MAX_BLOCK_DEPTH},
    .maxGridSize = {H100_MAX_GRID_WIDTH, H100_MAX_GRID_HEIGHT, H100_MAX_GRID_HEIGHT},
    .maxThreadsPerMultiProcessor = 2048,
    .maxBlocksPerMultiProcessor = 32,
    .regsPerBlock = 65536,
    .regsPerMultiprocessor = 65536,
    .sharedMemPerBlock = H100_SHARED_BYTES,
    .sharedMemPerBlockOptin = 232448,
    .sharedMemPerMultiprocessor = 233472,
    .reservedSharedMemPerBlock = 1024,
    .totalConstMem = 65536,
    .l2CacheSize = 52428800,
    .memoryBusWidth = 5120,
    .asyncEngineCount = 3,
    .canMapHostMemory = 1,
    .concurrentKernels = 1,
    .unifiedAddressing = 1,
    .ECCEnabled = 1,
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

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device)
{
    LOCK();
    TRY(check_device(device));
    REQUIRE_RESULT(prop);
    *prop = H100;
    prop->totalGlobalMem = state.machine.memory_bytes;
    prop->pciBusID = FIRST_PCI_BUS + state.machine.slots[device];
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
        {cudaDevAttrUnifiedAddressing, properties.unifiedAddressing},
        {cudaDevAttrEccEnabled, properties.ECCEnabled},
        {cudaDevAttrPciBusId, properties.pciBusID},
        {cudaDevAttrPciDeviceId, properties.pciDeviceID},
        {cudaDevAttrPciDomainId, properties.pciDomainID},
        {cudaDevAttrClockRate, H100_CLOCK_KILOHERTZ},
        {cudaDevAttrMemoryClockRate, MEMORY_CLOCK_KILOHERTZ},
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
