/* One op of a chain, applied to one tile of samples. */
#ifndef BACKEND_CPU_STAGE_H
#define BACKEND_CPU_STAGE_H

#include "backend/cpu/internal.h"

/* Where a tile's part of a buffer is: in the thread's own memory, or in the arena. */
typedef struct {
    const Buffer *buffer; /* NULL for a slot that is not used */
    size_t local_offset;
} Place;

typedef struct {
    Op *op;
    const Layer *layer;
    Place places[SLOT_COUNT];

    /* For a product. */
    const TileAlgorithm *algorithm;
    Product product;
    bool absorbs_relu;
    size_t packed_offset; /* in the region's workspace */
    size_t sums_offset;   /* in each thread's memory: the weights' sums, then the bias's */
    size_t sum_floats;
} Stage;

typedef struct {
    const Step *step;
    Range samples;
    char *workspace;
    char *local;
    float *scratch;
    LossSums *loss;
} Tile;

bool stage_exists_for(OpKind kind);
void stage_run(const Stage *stage, const Tile *tile);

#endif
