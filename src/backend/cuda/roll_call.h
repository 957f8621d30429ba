/* Whether the ranks' GPUs can be joined, found out before any of them waits for another in NCCL. */
#ifndef BACKEND_CUDA_ROLL_CALL_H
#define BACKEND_CUDA_ROLL_CALL_H

#include "backend/cuda/nccl_library.h"
#include "ranks/ranks.h"

/* Collective. Loads NCCL, and fails alike on every rank unless all have one version of it. */
bool roll_call(Ranks *ranks, Nccl *nccl, Error *error);

#endif
