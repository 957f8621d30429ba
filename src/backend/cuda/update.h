/* What the launching of a step needs to know of its update. */
#ifndef BACKEND_CUDA_UPDATE_H
#define BACKEND_CUDA_UPDATE_H

#include "program/program.h"

/* Whether the region is an update that writes the step's receipt, which saves a launch. */
bool update_ends_step(const Program *program, const Region *region);

#endif
