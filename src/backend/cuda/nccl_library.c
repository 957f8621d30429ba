#include "backend/cuda/nccl_library.h"

#include "backend/nvidia_search.h"

#include <dlfcn.h>
#include <stdlib.h>

#define NCCL_FILE "libnccl.so.2"
#define CONFIG_MAGIC 0xcafebeefU

enum {
    DECLARED_VERSION = 21400
};

/* Finds a function by its name, and is true if there is one. */
#define FIND(library, member, name) ((*(void **)&(member) = dlsym(library, name)) != NULL)

static bool find_functions(void *library, Nccl *nccl)
{
    int (*get_version)(int *version) = NULL;
    return FIND(library, get_version, "ncclGetVersion") &&
           get_version(&nccl->version) == NCCL_SUCCESS && nccl->version >= DECLARED_VERSION &&
           FIND(library, nccl->get_unique_id, "ncclGetUniqueId") &&
           FIND(library, nccl->init_rank, "ncclCommInitRankConfig") &&
           FIND(library, nccl->all_reduce, "ncclAllReduce") &&
           FIND(library, nccl->get_async_error, "ncclCommGetAsyncError") &&
           FIND(library, nccl->abort, "ncclCommAbort") &&
           FIND(library, nccl->error_string, "ncclGetErrorString") &&
           FIND(library, nccl->last_error, "ncclGetLastError");
}

static bool try_candidate(const char *candidate, void *nccl)
{
    void *library = dlopen(candidate, RTLD_NOW);
    if (library && !find_functions(library, nccl)) {
        dlclose(library);
        return false;
    }
    return library != NULL;
}

/* A rank captures its graphs when it sees fit, so a capture must need nothing of the others. By
 * default NCCL would meet them there, to connect and to register the buffers. Sums inside an
 * NVSwitch need not repeat, but a user may prefer their speed. */
static void set_options(void)
{
    setenv("NCCL_RUNTIME_CONNECT", "0", true);
    setenv("NCCL_GRAPH_REGISTER", "0", true);
    setenv("NCCL_NVLS_ENABLE", "0", false);
}

bool nccl_load(Nccl *nccl, Error *error)
{
    set_options();
    const char *named = getenv("NNTUI_NCCL_LIBRARY");
    bool is_named = named && *named;
    if (is_named ? try_candidate(named, nccl) : nvidia_search(NCCL_FILE, try_candidate, nccl)) {
        return true;
    }
    *nccl = (Nccl){0};
    return error_input(error,
                       "several GPUs need NCCL 2.14 or later, and no such %s was found; in the "
                       "active Python environment run 'pip install nvidia-nccl-cu%d', or set "
                       "NNTUI_NCCL_LIBRARY to its file",
                       is_named ? named : NCCL_FILE, CUDART_VERSION / 1000);
}

NcclConfig nccl_config_without_blocking(void)
{
    return (NcclConfig){sizeof(NcclConfig), CONFIG_MAGIC, DECLARED_VERSION, .blocking = false};
}

static LibraryVersion version_of(int number)
{
    return (LibraryVersion){number / 10000, number % 10000 / 100, number % 100};
}

void nccl_describe(const Nccl *nccl, json_t *environment)
{
    library_describe(environment, "NCCL", version_of(DECLARED_VERSION), version_of(nccl->version),
                     "libnccl.so");
}
