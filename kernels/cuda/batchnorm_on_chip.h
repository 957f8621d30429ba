/* A batchnorm that reads its tensors once, in one launch of blocks that wait for each other.
 *
 * It goes by the batch's statistics, has no neighbouring curve but ReLU, and always has a result.
 */
#ifndef CUDA_BATCHNORM_ON_CHIP_H
#define CUDA_BATCHNORM_ON_CHIP_H

#include "cuda/norms.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MAX_NORMS_ON_CHIP = 2
};

typedef struct {
    int multiprocessors; /* 0 if a kernel's blocks cannot wait for each other */
    int shared_bytes;    /* the most that a block may ask for */
} Chip;

/* A block holds a share of the rows of one tile of columns. The grid takes some tiles side by side,
 * with all their rows, and then the next ones. */
typedef struct {
    int width; /* of a tile, in packets; 0 if not even one tile fits */
    int tiles_abreast;
    int shares;
    int share_rows;
    int held_bytes; /* by a block */
    int most_bytes; /* that any block on this card may hold */
} ChipLayout;

/* A second norm is the first's partner. Going forward, its output is the first's addend. Going
 * backward, both outputs have one gradient. The neighbours are the first's. */
typedef struct {
    bool forward;
    int count;
    Batchnorm norms[MAX_NORMS_ON_CHIP];
    ChipLayout layout;
} BatchnormsOnChip;

ChipLayout batchnorm_chip_layout(Chip chip, Extent extent, bool narrow, bool forward, int norms);

/* For each norm's scratch. */
static inline size_t batchnorm_chip_partials_bytes(ChipLayout layout, Extent extent)
{
    return (size_t)2 * layout.shares * extent.stride * sizeof(float);
}

cudaError_t launch_batchnorms_on_chip(Queue queue, const BatchnormsOnChip *work);

#ifdef __cplusplus
}
#endif

#endif
