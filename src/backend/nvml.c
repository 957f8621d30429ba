/* The toolkit does not always ship nvml.h, so the few types that are needed are declared here. */
#include "backend/nvml.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <dlfcn.h>

enum {
    NVML_SUCCESS = 0,
    NVML_TEMPERATURE_GPU = 0,
    NVML_CLOCK_SM = 1,
    MAX_PROCESSES = 128,
};

typedef struct {
    unsigned gpu;
    unsigned memory;
} Utilisation;

typedef struct {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} MemoryInfo;

/* nvmlProcessInfo_v2_t */
typedef struct {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
} ProcessInfo;

struct Nvml {
    void *library;
    void *device;
};

static const struct {
    unsigned long long bit;
    const char *name;
} throttle_reasons[NVML_THROTTLE_REASONS] = {
    {0x04, "power cap"},       {0x08, "hardware slowdown"}, {0x20, "heat"},
    {0x40, "heat (hardware)"}, {0x80, "power brake"},
};

Nvml *nvml_open(const char *bus_id)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        return NULL;
    }
    int (*initialise)(void) = (int (*)(void))dlsym(library, "nvmlInit_v2");
    int (*find)(const char *, void **) =
        (int (*)(const char *, void **))dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    if (!initialise || !find || initialise() != NVML_SUCCESS) {
        return NULL;
    }

    Nvml *nvml = NEW(Nvml);
    nvml->library = library;
    if (find(bus_id, &nvml->device) != NVML_SUCCESS) {
        nvml_close(nvml);
        return NULL;
    }
    return nvml;
}

void nvml_close(Nvml *nvml)
{
    int (*shut_down)(void) = nvml ? (int (*)(void))dlsym(nvml->library, "nvmlShutdown") : NULL;
    if (shut_down) {
        shut_down();
    }
    free(nvml);
}

static bool ask(const Nvml *nvml, const char *function, void *answer)
{
    int (*call)(void *, void *) = (int (*)(void *, void *))dlsym(nvml->library, function);
    return call && call(nvml->device, answer) == NVML_SUCCESS;
}

static bool ask_about(const Nvml *nvml, const char *function, int subject, unsigned *answer)
{
    int (*call)(void *, int, unsigned *) =
        (int (*)(void *, int, unsigned *))dlsym(nvml->library, function);
    return call && call(nvml->device, subject, answer) == NVML_SUCCESS;
}

static void read_throttling(const Nvml *nvml, GpuEvent *gpu)
{
    unsigned long long reasons = 0;
    if (!ask(nvml, "nvmlDeviceGetCurrentClocksEventReasons", &reasons) &&
        !ask(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", &reasons)) {
        return;
    }
    TextList *names = &gpu->throttled_by;
    names->items = memory_new(COUNT_OF(throttle_reasons), sizeof *names->items);
    for (int i = 0; i < COUNT_OF(throttle_reasons); i++) {
        if (reasons & throttle_reasons[i].bit) {
            schema_set_text(&names->items[names->count++], throttle_reasons[i].name);
        }
    }
}

static void read_other_processes(const Nvml *nvml, GpuEvent *gpu)
{
    typedef int ListProcesses(void *, unsigned *, ProcessInfo *);
    ListProcesses *list =
        (ListProcesses *)dlsym(nvml->library, "nvmlDeviceGetComputeRunningProcesses_v2");
    ProcessInfo processes[MAX_PROCESSES] = {0};
    unsigned count = MAX_PROCESSES;
    if (!list || list(nvml->device, &count, processes) != NVML_SUCCESS) {
        return;
    }

    /* In a container the numbers are the host's: one process is still this one, but not which. */

    gpu->other_processes = some_integer(larger((int64_t)count - 1, 0));
}

bool nvml_free_bytes(const char *bus_id, size_t *bytes)
{
    Nvml *nvml = nvml_open(bus_id);
    MemoryInfo memory = {0};
    bool known = nvml && ask(nvml, "nvmlDeviceGetMemoryInfo", &memory);
    nvml_close(nvml);
    *bytes = (size_t)memory.free;
    return known;
}

Event *nvml_read(const Nvml *nvml)
{
    Event *event = event_new(EVENT_GPU);
    GpuEvent *gpu = &event->gpu;
    Utilisation utilisation = {0};
    MemoryInfo memory = {0};
    unsigned value = 0;
    if (ask(nvml, "nvmlDeviceGetUtilizationRates", &utilisation)) {
        gpu->utilisation = some_number(utilisation.gpu / 100.0);
    }
    if (ask(nvml, "nvmlDeviceGetMemoryInfo", &memory)) {
        gpu->used_bytes = some_integer((int64_t)memory.used);
        gpu->total_bytes = some_integer((int64_t)memory.total);
    }
    if (ask_about(nvml, "nvmlDeviceGetTemperature", NVML_TEMPERATURE_GPU, &value)) {
        gpu->celsius = some_integer(value);
    }
    if (ask(nvml, "nvmlDeviceGetPowerUsage", &value)) {
        gpu->watts = some_number(value / 1000.0);
    }
    if (ask(nvml, "nvmlDeviceGetEnforcedPowerLimit", &value)) {
        gpu->watts_limit = some_number(value / 1000.0);
    }
    if (ask_about(nvml, "nvmlDeviceGetClockInfo", NVML_CLOCK_SM, &value)) {
        gpu->megahertz = some_integer(value);
    }
    if (ask_about(nvml, "nvmlDeviceGetMaxClockInfo", NVML_CLOCK_SM, &value)) {
        gpu->megahertz_limit = some_integer(value);
    }
    read_throttling(nvml, gpu);
    read_other_processes(nvml, gpu);
    return event;
}
