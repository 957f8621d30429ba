/* One match of a chain, applied to one tile of samples. */
#ifndef BACKEND_CPU_STAGE_H
#define BACKEND_CPU_STAGE_H

#include "backend/cpu/rule.h"

typedef struct {
    const StageCalls *calls;
    const Node *node; /* the first */
    int length;
    NodeReport *report;
    int64_t cuts; /* as in its tiles */

    /* For plan() to set. */
    int64_t least_samples; /* in a tile, to repay fetching its weights */
    const TileAlgorithm *algorithm;
    Product product;
    const Bf16Kernels *bf16;
    bool bf16_needs_rows;

    ProductNeeds needs;
    size_t packed_offset; /* in the region's workspace */
    size_t sums_offset;   /* in each thread's memory */
} Stage;

typedef struct {
    const Step *step;
    Range samples;
    int64_t cuts; /* 1; or else each sample has this many rows, and `samples` counts those */
    const size_t *offsets; /* by value, in `local` */
    char *workspace;
    char *local;
    float *scratch;
    LossSums *loss;
} Tile;

/* Only `run` is needed. */
struct StageCalls {
    void (*run)(const Stage *stage, const Tile *tile);

    /* Says what it saves, before the tile's size is chosen. */
    void (*plan)(const Planning *planning, Stage *stage);

    /* The memory that it needs for tiles of this size. */
    ProductNeeds (*needs)(Stage *stage, int tile);

    /* Before any tile, with `packed_floats`; and after all, with the threads' sums added up. */
    void (*pack)(const Stage *stage, const Step *step, float *packed, Share share);
    void (*finish)(const Stage *stage, const Step *step, const float *sums, Share share);

    bool takes_rows; /* it treats each row by itself, so a tile may be any rows of the batch */
};

/* The tile's part of a value that has a batch; NULL for an absent one. */
static inline float *tile_address(const Tile *tile, const Value *value)
{
    if (!value) {
        return NULL;
    }
    const Buffer *buffer = program_buffer(tile->step->program, value);
    if (buffer->internal) {
        return (float *)(tile->local + tile->offsets[buffer->home]);
    }
    size_t skipped = (size_t)tile->samples.begin * buffer->size.per_sample / (size_t)tile->cuts;
    return (float *)(tile->step->arena + buffer->offset + skipped);
}

static inline int tile_samples(const Tile *tile)
{
    return (int)(tile->samples.end - tile->samples.begin);
}

static inline int64_t tile_rows(const Tile *tile, const Value *value)
{
    return tile_samples(tile) * shape_rows(value->shape) / tile->cuts;
}

/* Among the batch's. */
static inline int64_t tile_first_row(const Tile *tile, const Value *value)
{
    return tile->samples.begin * shape_rows(value->shape) / tile->cuts;
}

static inline int64_t tile_count(const Tile *tile, const Value *value)
{
    return tile_rows(tile, value) * value->shape.channels;
}

/* This thread's running totals for the stage. */
static inline float *tile_sums(const Tile *tile, const Stage *stage)
{
    return (float *)(tile->local + stage->sums_offset);
}

#endif
