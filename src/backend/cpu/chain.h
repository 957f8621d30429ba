/* A chain: consecutive nodes that treat each sample by itself, run a tile of samples at a time.
 *
 * For a multilayer perceptron that is the whole step but the update: gather, forward, loss and
 * backward, in one parallel region. Values that stay inside the chain exist only for one tile, in
 * memory that each thread has to itself. There a thread also sums its tiles' weight gradients.
 *
 * Where there are fewer samples than threads, stages that treat each row by itself form chains of
 * their own, in which a row takes the place of a sample. */
#ifndef BACKEND_CPU_CHAIN_H
#define BACKEND_CPU_CHAIN_H

#include "backend/cpu/stage.h"

typedef struct {
    Plan plan;
    Stage *stages;
    int stage_count;
    int64_t cuts;    /* as in its tiles */
    int64_t samples; /* in the batch, once they are cut */
    int tile;
    const size_t *tile_offsets;
    bool claims_tiles; /* threads take the next free tile, so that a slow one holds no one up */

    /* The workspace is the packed weights, then each thread's memory. That is its LossSums and its
     * gradient sums, which start from zero, then its tiles of values, then scratch. */
    size_t shared_bytes;
    size_t local_bytes;
    size_t zeroed_bytes;
    size_t scratch_offset;
} Chain;

extern const Rule cpu_chain;

/* Into how many rows the stage that starts at this node has each sample cut, or 1. All the stages
 * of a chain must agree. */
int64_t chain_cuts(const Planning *planning, int first);

/* How many of a team get a tile. The others have no memory of their own, and only help to pack the
 * weights and to add up the sums. */
static inline int chain_workers(const Chain *chain, int threads)
{
    return (int)smaller(threads, divide_up(chain->samples, chain->tile));
}

bool chain_run(Step *step, const Region *region);

#endif
