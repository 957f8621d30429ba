/* Copies of a convolution's fp32 tensors in NCHW, for cuDNN's engines that take only that layout.
 * They lie in the workspace, after cuDNN's part. A tensor that is the same in both layouts has
 * none.
 */
#ifndef BACKEND_CUDA_PLANES_H
#define BACKEND_CUDA_PLANES_H

#include "backend/cuda/engines.h"

typedef struct {
    bool is_copied[ROLE_COUNT];
    size_t offsets[ROLE_COUNT];
    size_t workspace_bytes; /* with cuDNN's */
    size_t moved_bytes;     /* by the copying */
} Planes;

/* There are no copies unless the problem `is_planar`. */
Planes planes_plan(const ConvolutionProblem *problem, size_t library_bytes);

/* A convolution's tensors as they are stored, by role, and its workspace. */
typedef struct {
    void *tensors[ROLE_COUNT];
    char *workspace;
} StoredTensors;

/* What cuDNN runs on. */
void *planes_address(const Planes *planes, const StoredTensors *stored, Role role);

/* These queue the copying of what the convolution reads, and of what it has written. */
bool planes_copy_in(Queue queue, const ConvolutionProblem *problem, const Planes *planes,
                    const StoredTensors *stored, Error *error);
bool planes_copy_out(Queue queue, const ConvolutionProblem *problem, const Planes *planes,
                     const StoredTensors *stored, Error *error);

#endif
