/* The second half of Muon's update: it orthogonalises the direction that lies in each hidden
 * matrix's second moment, and moves the matrix along it. */
#ifndef BACKEND_CUDA_MUON_H
#define BACKEND_CUDA_MUON_H

#include "backend/cuda/context.h"
#include "graph/update_layout.h"

size_t muon_bytes_needed(const Context *context, const UpdateLayout *layout);

/* Queues the work. `matrices` is the device's copy of the layout's. */
bool muon_queue_moves(const Context *context, const UpdateLayout *layout,
                      const HiddenMatrix *matrices, char *workspace);

#endif
