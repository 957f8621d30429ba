/* The ways in which a model can run on this machine: each CPU kernel set with each algorithm, and
 * the stand-in GPU when NNTUI_STANDIN names its folder. */
#ifndef TESTS_NUMERICS_SETUPS_H
#define TESTS_NUMERICS_SETUPS_H

#include "backend/cpu/cpu.h"
#include "engine/settings.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    MAX_SETUPS = 16,
    MAX_TEST_THREADS = 3,
};

typedef struct {
    const char *device;
    const char *kernels;   /* "" for the widest */
    const char *algorithm; /* "" for default mode's choice */
    int threads;
} Setup;

/* Fails the test with the error's text unless `succeeded`. */
static inline void require(bool succeeded, const Error *error)
{
    if (!succeeded) {
        fail_msg("%s", error->text);
        abort();
    }
}

static inline Label setup_label(Setup setup)
{
    return text_label("%s, kernels '%s', algorithm '%s', %d threads", setup.device, setup.kernels,
                      setup.algorithm, setup.threads);
}

/* Sets the environment, and returns the flags that complete the setup. */
static inline Settings setup_apply(Setup setup)
{
    setenv("NNTUI_CPU_KERNELS", setup.kernels, 1);
    setenv("NNTUI_CPU_ALGORITHM", setup.algorithm, 1);
    Settings flags = settings_default();
    Error error;
    require(settings_set_named(&flags, "device", setup.device, &error) &&
                settings_set_named(&flags, "precision", "fp32", &error) &&
                settings_set_named(&flags, "threads", text_label("%d", setup.threads).text, &error),
            &error);
    return flags;
}

static inline bool processor_runs(const char *kernels)
{
    setenv("NNTUI_CPU_KERNELS", kernels, 1);
    Error error;
    Backend *backend = cpu_open(&error);
    if (backend) {
        backend->calls->close(backend);
    }
    return backend != NULL;
}

/* Thread counts rotate, so that each kernel set and each algorithm meets all of them. */
static inline int setups_of_cpu(Setup setups[MAX_SETUPS])
{
    static const char *const sets[] = {"baseline", "avx2", "avx512"};
    static const char *const algorithms[] = {"", "direct", "winograd", "panels", "onednn"};
    int count = 0;
    for (int set = 0; set < COUNT_OF(sets); set++) {
        for (int i = 0; processor_runs(sets[set]) && i < COUNT_OF(algorithms); i++) {
            setups[count++] =
                (Setup){"cpu", sets[set], algorithms[i], 1 + (set + i) % MAX_TEST_THREADS};
        }
    }
    return count;
}

/* Skips the test when there is no stand-in, with the line from which run.sh takes the reason. */
static inline Setup setup_of_standin(void)
{
    const char *folder = getenv("NNTUI_STANDIN");
    if (!folder || !*folder) {
        print_message("skipping: this build has no stand-in device\n");
        skip();
    } else if (!dlopen(path_join(folder, "driver/libcuda.so.1").text, RTLD_NOW)) {
        fail_msg("%s", dlerror());
    } else {
        setenv("NNTUI_CUDA_PLUGIN", path_join(folder, "libnntui-cuda.so").text, 1);
    }
    return (Setup){"cuda", "", "", 1};
}

#endif
