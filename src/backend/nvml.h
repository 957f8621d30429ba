/* NVIDIA's management library, which comes with the driver and is opened if it is there. */
#ifndef BACKEND_NVML_H
#define BACKEND_NVML_H

#include "events/event.h"

enum {
    NVML_THROTTLE_REASONS = 5 /* the most that a reading names */
};

typedef struct Nvml Nvml;

/* NULL when the library or the GPU is missing; nvml_close() accepts that. */
Nvml *nvml_open(const char *bus_id);
void nvml_close(Nvml *nvml);

/* Unlike asking CUDA, this leaves no context on the GPU. */
bool nvml_free_bytes(const char *bus_id, size_t *bytes);

/* A `gpu` event. */
Event *nvml_read(const Nvml *nvml);

#endif
