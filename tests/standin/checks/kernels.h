/* Launchers of the small kernels, right and wrong, that the stand-in's checks run. */
#ifndef STANDIN_CHECKS_KERNELS_H
#define STANDIN_CHECKS_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SUM_THREADS = 96
};

enum flaw {
    FLAW_NONE,
    FLAW_NO_BLOCK_BARRIER,
    FLAW_NO_WARP_BARRIER,
    FLAW_UNWRITTEN_SHARED,
    FLAW_EARLY_EXIT,
    FLAW_TWO_BARRIERS,
    FLAW_SHUFFLE_IN_BRANCH,
    FLAW_SHARED_OVERRUN,
};

/* Adds `amount` to one value per thread, with no bound. */
cudaError_t launch_add(cudaStream_t stream, dim3 grid, dim3 block, float *values, float amount);

/* Sets each value to the sum of its block's SUM_THREADS values, unless the flaw gets in the way. */
cudaError_t launch_block_sums(cudaStream_t stream, unsigned blocks, float *values, enum flaw flaw);

/* Writes four values per lane of one warp: its lane number after each kind of shuffle, of width 8.
 */
cudaError_t launch_shuffles(cudaStream_t stream, float *results);

/* Each block takes a ticket and writes it to `tickets`, and the last leaves `*counter` at zero. */
cudaError_t launch_take_tickets(cudaStream_t stream, unsigned blocks, unsigned *counter,
                                unsigned *tickets);

/*
 * Adds 1 to each value, block by block, and sets `*total` to their sum. The mistake is that
 * whichever of the two end blocks finishes second takes all those between them for finished too.
 */
cudaError_t launch_hasty_total(cudaStream_t stream, unsigned blocks, float *values, float *total);

struct rotation {
    unsigned blocks;
    int shared_bytes; /* dynamic ones */
    int allowed_bytes;
    bool cooperates;
    bool first_block_leaves; /* before the barrier */
};

/* Each block keeps its value in shared memory past the grid's barrier, and adds the next block's.
 */
cudaError_t launch_rotation(cudaStream_t stream, struct rotation rotation, float *values,
                            float *sums);

/* cudaFuncGetAttributes, for the kernel of launch_add. */
cudaError_t describe_add(struct cudaFuncAttributes *attributes);

#ifdef __cplusplus
}
#endif

#endif
