/* Reads the simulated machine from the environment. See machine.h. */
#include "machine.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>

long environment_number(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 10) : fallback;
}

/* As in CUDA, the list ends at its first invalid entry, and a repeated entry empties it. */
static void select_devices(struct machine *machine, const char *list, long installed)
{
    unsigned seen = 0;
    for (;;) {
        char *end;
        const long slot = strtol(list, &end, 10);
        if (end == list || slot < 0 || slot >= installed) {
            return;
        }
        if (seen & (1U << slot)) {
            machine->device_count = 0;
            return;
        }
        seen |= 1U << slot;
        machine->slots[machine->device_count++] = slot;
        if (*end != ',') {
            return;
        }
        list = end + 1;
    }
}

static void read_taken_bytes(struct machine *machine)
{
    char *list = getenv("STANDIN_TAKEN_BYTES");
    for (int slot = 0; list && *list && slot < MACHINE_MAX_DEVICES; slot++) {
        machine->taken_bytes[slot] = strtol(list, &list, 10);
        list += *list == ',';
    }
}

struct machine machine_read(void)
{
    struct machine machine = {
        .driver_version = environment_number("STANDIN_DRIVER_VERSION", CUDART_VERSION),
    };
    read_taken_bytes(&machine);
    long installed = environment_number("STANDIN_DEVICES", 1);
    if (installed > MACHINE_MAX_DEVICES) {
        installed = MACHINE_MAX_DEVICES;
    }

    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) {
        select_devices(&machine, visible, installed);
        return machine;
    }
    for (int slot = 0; slot < installed; slot++) {
        machine.slots[machine.device_count++] = slot;
    }
    return machine;
}
