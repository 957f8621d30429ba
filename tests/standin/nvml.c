/* A fake libnvidia-ml.so.1. STANDIN_THROTTLE_REASONS and STANDIN_OTHER_PROCESSES set its state.
 *
 * The toolkit does not always ship nvml.h, so the layouts are written out as that header has them.
 */
#include "runtime/card.h"
#include "runtime/machine.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    SUCCESS = 0,
    UNINITIALISED = 1,
    INVALID_ARGUMENT = 2,
    INSUFFICIENT_SIZE = 7,
    CLOCK_SM = 1,
    KILOHERTZ_PER_MEGAHERTZ = 1000,
    PROCESS_INFO_BYTES = 24,
};

static _Atomic int users;
static int slots[MACHINE_MAX_DEVICES]; /* a handle is the address of one */

static int check(const void *device)
{
    bool is_handle = (uintptr_t)device - (uintptr_t)slots < sizeof slots;
    return users == 0 ? UNINITIALISED : is_handle ? SUCCESS : INVALID_ARGUMENT;
}

static unsigned full_megahertz(void)
{
    return card_read().clock_kilohertz / KILOHERTZ_PER_MEGAHERTZ;
}

EXPORTED int nvmlInit_v2(void)
{
    users++;
    return SUCCESS;
}

EXPORTED int nvmlShutdown(void)
{
    return users-- > 0 ? SUCCESS : UNINITIALISED;
}

EXPORTED int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    const char *colon = strchr(bus_id, ':');
    long slot = colon ? strtol(colon + 1, NULL, 16) - MACHINE_FIRST_BUS : -1;
    *device = slot >= 0 && slot < MACHINE_MAX_DEVICES ? &slots[slot] : NULL;
    return check(*device);
}

/* Total, free and used; a quarter is used, unless STANDIN_TAKEN_BYTES says otherwise. */
EXPORTED int nvmlDeviceGetMemoryInfo(void *device, uint64_t bytes[3])
{
    bytes[0] = card_read().memory_bytes;
    bytes[2] = bytes[0] / 4;
    if (getenv("STANDIN_TAKEN_BYTES") && check(device) == SUCCESS) {
        bytes[2] = machine_read().taken_bytes[(int *)device - slots];
    }
    bytes[1] = bytes[0] - bytes[2];
    return check(device);
}

EXPORTED int nvmlDeviceGetCurrentClocksEventReasons(void *device, uint64_t *reasons)
{
    *reasons = environment_number("STANDIN_THROTTLE_REASONS", 0);
    return check(device);
}

EXPORTED int nvmlDeviceGetMaxClockInfo(void *device, int clock, unsigned *megahertz)
{
    *megahertz = full_megahertz();
    return clock == CLOCK_SM ? check(device) : INVALID_ARGUMENT;
}

EXPORTED int nvmlDeviceGetClockInfo(void *device, int clock, unsigned *megahertz)
{
    *megahertz = full_megahertz() / (environment_number("STANDIN_THROTTLE_REASONS", 0) ? 2 : 1);
    return clock == CLOCK_SM ? check(device) : INVALID_ARGUMENT;
}

EXPORTED int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, void *infos)
{
    const unsigned room = *count;
    *count = 1 + environment_number("STANDIN_OTHER_PROCESSES", 0);
    if (room < *count) {
        return INSUFFICIENT_SIZE;
    }
    memset(infos, 0, (size_t)room * PROCESS_INFO_BYTES);
    return check(device);
}
