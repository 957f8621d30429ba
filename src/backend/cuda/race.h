/* Benchmark mode, for a region that has one other way to run. */
#ifndef BACKEND_CUDA_RACE_H
#define BACKEND_CUDA_RACE_H

#include "backend/cuda/context.h"

/* Times both, and nominates the rival by that name if it is the faster. */
bool race_against(const Context *context, Trial present, Trial rival, const char *name,
                  Nominee *nominee);

#endif
