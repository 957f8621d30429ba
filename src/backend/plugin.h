/* Finds and loads libnntui-cuda.so, and the NVIDIA libraries that it needs. */
#ifndef BACKEND_PLUGIN_H
#define BACKEND_PLUGIN_H

#include "backend/devices.h"

/* `driver_version` is the newest CUDA that the driver runs, as 1000 * major + 10 * minor.
 * NNTUI_CUDA_PLUGIN names the plug-in's file, and NNTUI_CUDA_LIBRARIES lists folders to look in
 * first for the libraries. */
const CudaPlugin *plugin_load(int driver_version, Error *error);

#endif
