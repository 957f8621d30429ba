/* Which devices there are, and opening one. CUDA is a plug-in, so that nntui starts without it and
 * can say exactly why it is on the CPU. */
#ifndef BACKEND_DEVICES_H
#define BACKEND_DEVICES_H

#include "backend/backend.h"

enum {
    MAX_GPUS = 32
};

typedef struct {
    char name[128];
    char bus_id[32];
    size_t total_bytes;
    size_t free_bytes;
} GpuSummary;

/* What libnntui-cuda.so exports, under CUDA_PLUGIN_SYMBOL. */
typedef struct {
    int interface; /* BACKEND_INTERFACE */
    const char *version;
    bool (*list)(GpuSummary *gpus, int *count, Error *error);
    Backend *(*open)(int index, Error *error);
    size_t (*free_bytes)(int index); /* leaves a context on that GPU */
} CudaPlugin;

#define CUDA_PLUGIN_SYMBOL "nntui_cuda_plugin"

typedef struct {
    const CudaPlugin *plugin;
    GpuSummary gpus[MAX_GPUS];
    int count;      /* of usable GPUs */
    bool present;   /* there is an NVIDIA GPU, usable or not */
    Error why_none; /* when the count is 0: the cause, and the remedy */
} GpuSurvey;

/* This starts CUDA, which can take seconds, and which a child of fork() cannot then use. */
void devices_survey(GpuSurvey *survey);

/* The same but for `free_bytes`, so it leaves no context on any GPU. */
void devices_list(GpuSurvey *survey);

/* `wanted` is the `device` setting. Under "auto", a GPU that is present but unusable is an error if
 * `insist`, and otherwise a notice. */
Backend *devices_open(const char *wanted, bool insist, const Progress *progress, Error *error);

/* The `devices` setting. */
typedef struct {
    int indices[MAX_GPUS];
    int count; /* 0 for all */
} GpuList;

/* Reads "all", or different numbers separated by commas, each perhaps with "cuda:" before it. */
bool gpu_list_parse(const char *text, GpuList *list, Error *error);

/* Replaces "all" by the GPUs that there are, and fails unless all in the list are there. */
bool gpu_list_settle(GpuList *list, Error *error);

/* Those that nobody else seems to use, or else the freest. The survey must have found some. */
GpuList gpu_list_of_free(const GpuSurvey *survey);

/* As devices_open(), but where that would take the freest GPU, this takes the nth, going round. */
Backend *devices_open_nth(const char *wanted, int nth, const Progress *progress, Error *error);

#endif
