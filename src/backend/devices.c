#include "backend/devices.h"

#include "backend/cpu/cpu.h"
#include "backend/nvml.h"
#include "backend/plugin.h"
#include "base/file.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803,
};

/* A GPU is taken to be someone else's when less of its memory than this is free. */
#define FREE_SHARE 0.9

/* A container without the GPU still sees the host's PCI bus, so only device files count. */
static bool has_device_file(void)
{
    glob_t found;
    bool any = glob("/dev/nvidia[0-9]*", 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static bool is_hidden(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && (!*visible || *visible == '-' || text_equal(visible, "NoDevFiles"));
}

/* Asks the driver itself, before any of the large libraries is loaded. */
static bool probe_driver(GpuSurvey *survey, int *version)
{
    Error *why = &survey->why_none;
    if (is_hidden()) {
        return error_input(why, "CUDA_VISIBLE_DEVICES hides every GPU");
    }
    survey->present = has_device_file();

    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!driver) {
        return survey->present
                   ? error_input(why, "the NVIDIA driver's libcuda.so.1 is missing; install "
                                      "the driver, or start the container with --gpus")
                   : error_input(why, "no NVIDIA GPU or driver found (no libcuda.so.1)");
    }
    int (*initialise)(unsigned) = (int (*)(unsigned))dlsym(driver, "cuInit");
    int (*get_version)(int *) = (int (*)(int *))dlsym(driver, "cuDriverGetVersion");
    int (*get_count)(int *) = (int (*)(int *))dlsym(driver, "cuDeviceGetCount");
    int status = initialise && get_version && get_count ? initialise(0) : CUDA_ERROR_STUB_LIBRARY;

    int count = 0;
    if (status == CUDA_SUCCESS && get_version && get_count) {
        get_version(version);
        get_count(&count);
    }
    if (status == CUDA_ERROR_NO_DEVICE || (status == CUDA_SUCCESS && count == 0)) {
        survey->present = false;
        return error_input(why, "the NVIDIA driver reports no GPU%s",
                           getenv("CUDA_VISIBLE_DEVICES") ? " under this CUDA_VISIBLE_DEVICES"
                                                          : "");
    }
    if (status == CUDA_ERROR_STUB_LIBRARY) {
        return error_input(why, "libcuda.so.1 is the toolkit's stub, not a driver; take its folder "
                                "off LD_LIBRARY_PATH");
    }
    survey->present = true;
    return status == CUDA_SUCCESS ||
           error_input(
               why, "the NVIDIA driver does not start (cuInit gave error %d); %s", status,
               status == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
                   ? "its library and kernel module differ in version, which a reboot usually mends"
                   : "see what nvidia-smi says");
}

void devices_list(GpuSurvey *survey)
{
    *survey = (GpuSurvey){0};
    int driver_version = 0;
    if (probe_driver(survey, &driver_version)) {
        survey->plugin = plugin_load(driver_version, &survey->why_none);
    }
    if (survey->plugin && !survey->plugin->list(survey->gpus, &survey->count, &survey->why_none)) {
        survey->count = 0;
    }
}

void devices_survey(GpuSurvey *survey)
{
    devices_list(survey);
    /* A context takes memory, and locks others out of an exclusive GPU. But a lone GPU is about to
     * get one anyway, and only CUDA knows what is free in a MIG slice. */
    for (int i = 0; survey->plugin && i < survey->count; i++) {
        GpuSummary *gpu = &survey->gpus[i];
        if (survey->count == 1 || !nvml_free_bytes(gpu->bus_id, &gpu->free_bytes)) {
            gpu->free_bytes = survey->plugin->free_bytes(i);
        }
    }
}

enum {
    FREEST_GPU = -1
};

static int freest_gpu(const GpuSurvey *survey)
{
    int best = 0;
    for (int i = 1; i < survey->count; i++) {
        best = survey->gpus[i].free_bytes > survey->gpus[best].free_bytes ? i : best;
    }
    return best;
}

static Backend *open_gpu(const GpuSurvey *survey, const char *wanted, int nth, Error *error)
{
    const char *colon = strchr(wanted, ':');
    int unnamed = nth == FREEST_GPU ? freest_gpu(survey) : nth % survey->count;
    int index = colon ? (int)strtol(colon + 1, NULL, 10) : unnamed;
    if (index >= survey->count) {
        error_set(error, ERROR_INPUT, "there is no %s; the last GPU is cuda:%d", wanted,
                  survey->count - 1);
        return NULL;
    }
    return survey->plugin->open(index, error);
}

static Backend *open_device(const char *wanted, int nth, bool insist, const Progress *progress,
                            Error *error)
{
    if (text_equal(wanted, "cpu")) {
        return cpu_open(error);
    }
    if (!progress_report(progress, "starting CUDA", 0, error)) {
        return NULL;
    }
    GpuSurvey survey;
    devices_survey(&survey);
    if (survey.count > 0) {
        return open_gpu(&survey, wanted, nth, error);
    }

    if (!text_equal(wanted, "auto")) {
        error_set(error, ERROR_INPUT, "cannot use device %s: %s", wanted, survey.why_none.text);
        return NULL;
    }
    if (survey.present && insist) {
        error_set(error, ERROR_INPUT,
                  "there is a GPU, but %s. To train on the CPU anyway, use --device cpu",
                  survey.why_none.text);
        return NULL;
    }
    if (survey.present) {
        progress_notice(progress, "training on the CPU although there is a GPU: %s",
                        survey.why_none.text);
    }
    Backend *backend = cpu_open(error);
    if (backend) {
        TEXT_COPY(backend->device.why_no_gpu, survey.why_none.text);
    }
    return backend;
}

Backend *devices_open(const char *wanted, bool insist, const Progress *progress, Error *error)
{
    return open_device(wanted, FREEST_GPU, insist, progress, error);
}

Backend *devices_open_nth(const char *wanted, int nth, const Progress *progress, Error *error)
{
    return open_device(wanted, nth, true, progress, error);
}

static bool add_to_list(GpuList *list, const char *word, Error *error)
{
    int64_t index = 0;
    word += strncasecmp(word, "cuda:", strlen("cuda:")) == 0 ? strlen("cuda:") : 0;
    if (!text_to_integer(word, &index) || index < 0 || index >= MAX_GPUS) {
        return error_input(
            error, "devices must be all, or GPUs' numbers below %d such as 0,1; not '%.60s'",
            MAX_GPUS, word);
    }
    for (int i = 0; i < list->count; i++) {
        if (list->indices[i] == index) {
            return error_input(error, "devices names GPU %d twice", (int)index);
        }
    }
    list->indices[list->count++] = (int)index;
    return true;
}

bool gpu_list_parse(const char *text, GpuList *list, Error *error)
{
    *list = (GpuList){.count = 0};
    if (text_same_name(text, "all")) {
        return true;
    }
    Phrase words;
    TEXT_COPY(words.text, text);
    char *rest = NULL;
    for (char *word = strtok_r(words.text, "[], ", &rest); word;
         word = strtok_r(NULL, "[], ", &rest)) {
        if (!add_to_list(list, word, error)) {
            return false;
        }
    }
    return list->count > 0 || add_to_list(list, text, error);
}

GpuList gpu_list_of_free(const GpuSurvey *survey)
{
    GpuList list = {.count = 0};
    for (int i = 0; i < survey->count; i++) {
        const GpuSummary *gpu = &survey->gpus[i];
        if ((double)gpu->free_bytes >= FREE_SHARE * (double)gpu->total_bytes) {
            list.indices[list.count++] = i;
        }
    }
    if (list.count == 0) {
        list.indices[list.count++] = freest_gpu(survey);
    }
    return list;
}

bool gpu_list_settle(GpuList *list, Error *error)
{
    GpuSurvey survey;
    devices_survey(&survey);
    if (survey.count == 0) {
        return error_input(error,
                           "cannot use devices: %s. For the CPU give --device cpu, and for ranks "
                           "there also use mpirun",
                           survey.why_none.text);
    }
    for (int i = 0; i < list->count; i++) {
        if (list->indices[i] >= survey.count) {
            return error_input(error, "devices: there is no GPU %d; the last is %d",
                               list->indices[i], survey.count - 1);
        }
    }
    for (bool wants_all = list->count == 0; wants_all && list->count < survey.count;
         list->count++) {
        list->indices[list->count] = list->count;
    }
    return true;
}
