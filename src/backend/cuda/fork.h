/* Work that only the update waits for, such as a product's weight gradient, runs on a second
 * stream beside the next few regions. One such piece is under way at a time. */
#ifndef BACKEND_CUDA_FORK_H
#define BACKEND_CUDA_FORK_H

#include "backend/cuda/context.h"

/* Once every region is planned, and before memory is: says how long each that `may_fork` lasts. */
void fork_plan(Program *program);

/* Queues a region's last work, aside if the context `forks`. It may use the libraries, but not
 * the step's tickets. */
bool fork_run(const Context *context, const Region *region,
              bool (*work)(const Context *context, const Region *region));

/* After each region: has the main stream wait for any work that may last no longer. */
bool fork_join(const Context *context, const Region *region);

#endif
