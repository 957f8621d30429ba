/* The second half of Muon's update: it orthogonalises the direction that lies in each hidden
 * matrix's second moment, and moves the matrix along it. */
#ifndef BACKEND_CPU_MUON_H
#define BACKEND_CPU_MUON_H

#include "backend/cpu/step.h"
#include "graph/update_layout.h"

size_t muon_workspace_bytes(const CpuKernels *kernels, const UpdateLayout *layout, int threads);

/* Every thread of a team calls this, once all have finished with the first half. */
void muon_move_matrices(const Step *step, const UpdateLayout *layout, Share share,
                        float *workspace);

#endif
