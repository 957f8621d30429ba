/*
 * Runs a kernel's threads, one block at a time, in an order chosen to expose missing barriers.
 *
 * Each warp runs as far as its next __syncthreads before another starts, and each lane as far as
 * its next shuffle or __syncwarp. The order of warps and lanes reverses at every barrier and block.
 * It and the order of blocks also vary between launches, in the same way in every process.
 */
#ifndef STANDIN_GRID_H
#define STANDIN_GRID_H

#include "../include/standin_kernel.h"

void grid_run(dim3 grid_size, dim3 block_size, void (*run_thread)(const void *closure),
              const void *closure);

#endif
