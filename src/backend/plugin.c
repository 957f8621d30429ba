#include "backend/plugin.h"

#include "base/file.h"
#include "base/version.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* The toolkit that the plug-in was built with; 0 if there was none. */
#ifndef NNTUI_CUDA_MAJOR
#define NNTUI_CUDA_MAJOR 0
#endif

/* Where servers keep CUDA's libraries when the loader does not know them. `$NAME` stands for an
 * environment variable; a Python wheel keeps each library in nvidia/<package>/lib. */
static const char *const usual_places[] = {
    "$CUDNN_HOME/lib{,64}",
    "$CUDA_HOME/lib{,64}",
    "$CUDA_PATH/lib{,64}",
    "$VIRTUAL_ENV/lib/python3*/site-packages/nvidia/*/lib",
    "$CONDA_PREFIX/lib{,/python3*/site-packages/nvidia/*/lib}",
    "/usr/local/cuda{,-*}/lib64",
    "$HOME/.local/lib/python3*/site-packages/nvidia/*/lib",
    "$HOME/{.venv,venv,.pyenv/versions/*}/lib/python3*/site-packages/nvidia/*/lib",
    "$HOME/{miniconda3,miniforge3,anaconda3}/lib/python3*/site-packages/nvidia/*/lib",
    "{/usr,/usr/local,/opt/*}/lib/python3*/{site,dist}-packages/nvidia/*/lib",
};

static bool load_from(const char *pattern, const char *library)
{
    Path expanded = path_format("%s/%s", pattern, library);
    if (pattern[0] == '$') {
        int length = (int)strcspn(pattern + 1, "/");
        const char *value = getenv(text_label("%.*s", length, pattern + 1).text);
        if (!value || !*value) {
            return false;
        }
        expanded = path_format("%s%s/%s", value, pattern + 1 + length, library);
    }

    glob_t found = {0};
    bool loaded = false;
    glob(expanded.text, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; !loaded && i < found.gl_pathc; i++) {
        loaded = dlopen(found.gl_pathv[i], RTLD_NOW | RTLD_GLOBAL) != NULL;
    }
    globfree(&found);
    return loaded;
}

/* Tries each folder of a list such as PATH, with `below` added to it. */
static bool load_along(const char *variable, const char *below, const char *library)
{
    Path folders = path_format("%s", getenv(variable) ? getenv(variable) : "");
    char *rest = NULL;
    for (char *folder = strtok_r(folders.text, ":", &rest); folder;
         folder = strtok_r(NULL, ":", &rest)) {
        if (load_from(path_format("%s%s", folder, below).text, library)) {
            return true;
        }
    }
    return false;
}

/* Once a library is loaded, the plug-in's need for one of that name is met by it. */
static bool preload(const char *library)
{
    bool loaded = load_along("NNTUI_CUDA_LIBRARIES", "", library) ||
                  dlopen(library, RTLD_NOW | RTLD_GLOBAL) ||
                  load_along("PATH", "/../lib/python3*/site-packages/nvidia/*/lib", library);
    for (int i = 0; !loaded && i < COUNT_OF(usual_places); i++) {
        loaded = load_from(usual_places[i], library);
    }
    return loaded;
}

/* NVRTC opens its builtins by name, and has no run path to find them by. */
static void preload_builtins(void)
{
    void *nvrtc =
        dlopen(text_label("libnvrtc.so.%d", NNTUI_CUDA_MAJOR).text, RTLD_NOW | RTLD_NOLOAD);
    char folder[PATH_MAX];
    if (nvrtc && dlinfo(nvrtc, RTLD_DI_ORIGIN, folder) == 0) {
        load_from(folder, text_label("libnvrtc-builtins.so.%d.*", NNTUI_CUDA_MAJOR).text);
    }
}

/* cuDNN has one name for every CUDA, and aborts if the cuBLASLt of its own is missing. */
static bool check_cudnn(void *plugin, int driver_version, Error *error)
{
    size_t (*built_with)(void) = (size_t(*)(void))dlsym(plugin, "cudnnGetCudartVersion");
    int major = built_with ? (int)(built_with() / 1000) : NNTUI_CUDA_MAJOR;
    if (major == NNTUI_CUDA_MAJOR ||
        (major <= driver_version / 1000 && preload(text_label("libcublasLt.so.%d", major).text))) {
        return true;
    }
    return error_input(error,
                       "the cuDNN that was found is for CUDA %d, and this nntui for CUDA %d; set "
                       "NNTUI_CUDA_LIBRARIES, or run 'pip install nvidia-cudnn-cu%d'",
                       major, NNTUI_CUDA_MAJOR, NNTUI_CUDA_MAJOR);
}

static void preload_libraries(void)
{
    static const char *const versioned[] = {"cudart", "cublasLt", "cublas", "nvrtc"};
    for (int i = 0; i < COUNT_OF(versioned); i++) {
        preload(text_label("lib%s.so.%d", versioned[i], NNTUI_CUDA_MAJOR).text);
    }
    preload_builtins();
    preload("libcudnn.so.9");
}

static Path plugin_path(void)
{
    const char *named = getenv("NNTUI_CUDA_PLUGIN");
    if (named && *named) {
        return path_format("%s", named);
    }
    Path folder = path_program_folder();
    Path beside = path_join(folder.text, "libnntui-cuda.so");
    return file_exists(beside.text) ? beside
                                    : path_join(folder.text, "../lib/nntui/libnntui-cuda.so");
}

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

const CudaPlugin *plugin_load(int driver_version, Error *error)
{
    Path path = plugin_path();
    if (!check_before_loading(path.text, driver_version, error)) {
        return NULL;
    }

    /* A plug-in named by hand is trusted to find its own libraries first. */
    void *handle = getenv("NNTUI_CUDA_PLUGIN") ? dlopen(path.text, RTLD_NOW) : NULL;
    if (!handle) {
        preload_libraries();
        handle = dlopen(path.text, RTLD_NOW);
    }
    if (!handle) {
        error_set(error, ERROR_INPUT,
                  "the CUDA plug-in does not load (%s); set NNTUI_CUDA_LIBRARIES to the folders of "
                  "CUDA %d and "
                  "cuDNN 9, or run 'pip install nvidia-cudnn-cu%d' in the active environment",
                  dlerror(), NNTUI_CUDA_MAJOR, NNTUI_CUDA_MAJOR);
        return NULL;
    }

    const CudaPlugin *plugin = dlsym(handle, CUDA_PLUGIN_SYMBOL);
    if (!plugin || plugin->interface != BACKEND_INTERFACE ||
        !text_equal(plugin->version, NNTUI_VERSION)) {
        error_set(error, ERROR_INPUT,
                  "%s belongs to another version of nntui; install both together", path.text);
        return NULL;
    }
    return check_cudnn(handle, driver_version, error) ? plugin : NULL;
}
