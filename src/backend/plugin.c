#include "backend/plugin.h"

#include "backend/cudnn_choice.h"
#include "backend/nvidia_search.h"
#include "base/file.h"
#include "base/plugin_path.h"
#include "base/version.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The toolkit that the plug-in was built with; 0 if there was none. */
#ifndef NNTUI_CUDA_MAJOR
#define NNTUI_CUDA_MAJOR 0
#endif

static bool check_before_loading(const char *path, int driver_version, Error *error)
{
    if (!file_exists(path)) {
        return error_input(error,
                           "this nntui has no CUDA plug-in (libnntui-cuda.so); install the CUDA "
                           "toolkit and cuDNN 9, and run make again");
    }
    if (driver_version / 1000 < NNTUI_CUDA_MAJOR) {
        return error_input(
            error,
            "the NVIDIA driver is too old: it runs CUDA %d.%d, and this nntui was built "
            "with CUDA %d; update the driver, or build with an older toolkit (make CUDA_HOME=...)",
            driver_version / 1000, driver_version % 1000 / 10, NNTUI_CUDA_MAJOR);
    }
    return true;
}

static bool refuse_as_mismatched(const char *path, Error *error)
{
    return error_input(error, "%s belongs to another version of nntui; install both together",
                       path);
}

/* A plug-in that wants an op which this program lacks fails before its version can be read. */
static bool explain_failed_load(const char *path, const char *cause, CudaMajors majors,
                                Error *error)
{
    return strstr(cause, "undefined symbol: op_")
               ? refuse_as_mismatched(path, error)
               : error_input(error, "the CUDA plug-in does not load (%s); %s", cause,
                             nvidia_remedy(majors.toolkit).text);
}

static void *open_with_libraries(const char *path, CudaMajors majors, Error *error)
{
    /* A plug-in named by hand is trusted to find its own libraries first. */
    void *handle = getenv("NNTUI_CUDA_PLUGIN") ? dlopen(path, RTLD_NOW) : NULL;
    if (handle) {
        return cudnn_check_loaded(majors, error) ? handle : NULL;
    }

    nvidia_load_toolkit(majors.toolkit);
    if (!cudnn_choose(majors, error)) {
        return NULL;
    }
    handle = dlopen(path, RTLD_NOW);
    if (!handle) {
        explain_failed_load(path, dlerror(), majors, error);
    }
    return handle;
}

const CudaPlugin *plugin_load(int driver_version, Error *error)
{
    Path path = plugin_path("NNTUI_CUDA_PLUGIN", "libnntui-cuda.so");
    if (!check_before_loading(path.text, driver_version, error)) {
        return NULL;
    }
    CudaMajors majors = {.toolkit = NNTUI_CUDA_MAJOR, .driver = driver_version / 1000};
    void *handle = open_with_libraries(path.text, majors, error);
    if (!handle) {
        return NULL;
    }

    const CudaPlugin *plugin = dlsym(handle, CUDA_PLUGIN_SYMBOL);
    if (!plugin || plugin->interface != BACKEND_INTERFACE ||
        !text_equal(plugin->version, NNTUI_VERSION)) {
        refuse_as_mismatched(path.text, error);
        return NULL;
    }
    return plugin;
}
