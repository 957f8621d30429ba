#include "backend/cuda/identity.h"

#include "backend/cuda/gpu.h"
#include "backend/library.h"
#include "base/file.h"

#include <cublasLt.h>
#include <dlfcn.h>

enum {
    OLDEST_CAPABILITY = 75,
    AMPERE_CAPABILITY = 80,
    FIRST_CUDNN_WITH_BF16_RNN = 91300,
};

bool identity_read(int index, Device *device, Error *error)
{
    struct cudaDeviceProp properties;
    if (!CUDA_CALL(error, cudaGetDeviceProperties(&properties, index)) ||
        !CUDA_CALL(error, cudaDeviceGetPCIBusId(device->bus_id, sizeof device->bus_id, index))) {
        return false;
    }
    int capability = 10 * properties.major + properties.minor;
    TEXT_FORMAT(device->id, "cuda:%d", index);
    TEXT_COPY(device->name, properties.name);
    device->architecture = capability;
    device->cudnn_version = (int)cudnnGetVersion();
    device->is_gpu = true;
    device->has_own_memory = true;
    device->is_asynchronous = true;
    device->has_graphs = true;
    device->can_be_checked = true;
    device->has_tf32 = capability >= AMPERE_CAPABILITY;
    device->has_bf16 = capability >= AMPERE_CAPABILITY;
    device->has_fp16 = true;
    device->favours_bf16 = device->has_bf16;
    device->lacks_bf16_recurrence = device->cudnn_version < FIRST_CUDNN_WITH_BF16_RNN;
    return capability >= OLDEST_CAPABILITY ||
           error_input(
               error,
               "%s has compute capability %d.%d, and nntui needs 7.5 or later; use --device cpu",
               device->name, properties.major, properties.minor);
}

static LibraryVersion cuda_version(int number)
{
    return (LibraryVersion){number / 1000, number % 1000 / 10, 0};
}

/* The file is the one that answers our calls; cuDNN may open another cuBLASLt for itself. */
static void describe_cublas(json_t *environment, const char *name,
                            cublasStatus_t (*get)(libraryPropertyType, int *))
{
    LibraryVersion built = {CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH};
    LibraryVersion loaded = {0, 0, 0};
    get(MAJOR_VERSION, &loaded.major);
    get(MINOR_VERSION, &loaded.minor);
    get(PATCH_LEVEL, &loaded.patch);
    Dl_info origin = {.dli_fname = ""};
    dladdr((void *)get, &origin);
    library_describe(environment, name, built, loaded, path_name(origin.dli_fname));
}

void identity_describe(const Backend *backend, json_t *environment)
{
    int runtime = 0;
    int driver = 0;
    cudaRuntimeGetVersion(&runtime);
    cudaDriverGetVersion(&driver);
    LibraryVersion supported = cuda_version(driver);
    record_set_text(environment, "gpu", backend->device.name);
    record_set_text(environment, "driver",
                    text_label("for CUDA %d.%d", supported.major, supported.minor).text);
    library_describe(environment, "CUDA", cuda_version(CUDART_VERSION), cuda_version(runtime),
                     "libcudart.so");

    describe_cublas(environment, "cuBLAS", cublasGetProperty);
    describe_cublas(environment, "cuBLASLt", cublasLtGetProperty);

    int cudnn = (int)cudnnGetVersion();
    library_describe(
        environment, "cuDNN", (LibraryVersion){CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL},
        (LibraryVersion){cudnn / 10000, cudnn % 10000 / 100, cudnn % 100}, "libcudnn.so");
}
