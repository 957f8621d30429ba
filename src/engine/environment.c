#include "engine/environment.h"

#include "backend/cpu/cpu.h"
#include "base/version.h"

#include <sys/utsname.h>

#ifndef NNTUI_BUILD
#define NNTUI_BUILD "unknown"
#endif

#ifdef __clang__
#define COMPILER "clang " __clang_version__
#else
#define COMPILER "gcc " __VERSION__
#endif

json_t *environment_describe(const Backend *backend)
{
    json_t *environment = json_object();
    record_set_text(environment, "nntui", NNTUI_VERSION);
    record_set_text(environment, "build", NNTUI_BUILD);
    record_set_text(environment, "compiler", COMPILER);

    struct utsname system = {0};
    uname(&system);
    Phrase description;
    TEXT_FORMAT(description.text, "%s %s %s", system.sysname, system.release, system.machine);
    record_set_text(environment, "system", description.text);

    Device processor;
    cpu_identify(&processor);
    record_set_text(environment, "processor", processor.name);
    record_set_integer(environment, "cores_allowed", cpu_cores_allowed());

    Error ignored;
    Backend *cpu = cpu_open(&ignored);
    if (cpu) {
        cpu->calls->describe(cpu, environment);
        cpu->calls->close(cpu);
    }
    if (backend && backend->device.is_gpu) {
        backend->calls->describe(backend, environment);
    }
    return environment;
}
