/*
 * Runs a kernel's threads, one block at a time, in an order chosen to expose missing barriers.
 *
 * Each warp runs as far as its next __syncthreads before another starts, and each lane as far as
 * its next shuffle or __syncwarp. The order of warps and lanes reverses at every barrier and block.
 * Blocks are shuffled. Both orders vary between launches, in the same way in every process.
 */
#ifndef STANDIN_GRID_H
#define STANDIN_GRID_H

#include "../include/standin_kernel.h"

#include <stdbool.h>

struct grid {
    dim3 size;
    dim3 block_size;
    void (*run_thread)(const void *closure);
    unsigned dynamic_shared_bytes;
    bool is_cooperative; /* its blocks take turns from one of the grid's barriers to the next */
};

uint64_t grid_block_count(const struct grid *grid);

/* Runs `count` blocks, those numbered from `first` on. */
void grid_run(const struct grid *grid, const void *closure, uint64_t first, uint64_t count);

#endif
