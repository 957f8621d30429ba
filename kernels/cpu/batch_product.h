/* Convolutions whose weights are too large for the cache, or for each thread to have a copy of
 * their gradient. The team works on one chunk of the batch at a time: it rearranges the chunk in
 * shared memory, and then divides the weights. No sum depends on who computes it. */
#ifndef KERNELS_CPU_BATCH_PRODUCT_H
#define KERNELS_CPU_BATCH_PRODUCT_H

#include "cpu/kernels.h"

#include <stdatomic.h>

typedef struct {
    int64_t chunks;
    int64_t parts; /* of a chunk: the most threads that can be busy */
    size_t shared_floats;
    size_t scratch_floats; /* each thread's */
} BatchNeeds;

/* One thread's view of a pass. The product's `tile` is the batch. */
typedef struct {
    const Product *product;
    const float *source;  /* (B, H, W, C); going backward, (B, H', W', C') */
    const float *input;   /* (B, H, W, C); for the weights' gradient */
    const float *weights; /* (C', KH, KW, C); otherwise */
    float *result;        /* which may be that gradient */
    Epilogue epilogue;
    const Bf16Kernels *bf16; /* NULL in fp32; only `batch unfolded` takes one */
    float *shared;
    float *scratch;
    Share share;
    atomic_int *claimed; /* parts of this chunk; it starts from zero */
} BatchWork;

/* The whole team finishes each of the last two calls before any thread begins the next. */
struct BatchAlgorithm {
    const char *name;
    bool (*suits)(const Product *product);
    BatchNeeds (*needs)(const Product *product);
    void (*rearrange)(const BatchWork *work, int64_t chunk);
    void (*multiply)(const BatchWork *work, int64_t chunk);
};

/* The size of the fewest equal chunks of at most `most`. */
static inline int64_t batch_chunk_size(int64_t total, int64_t most)
{
    return divide_up(total, divide_up(total, most));
}

/* Piece `index` of so many things in pieces of one size. */
static inline Range batch_piece(int64_t total, int64_t size, int64_t index)
{
    return (Range){index * size, smaller((index + 1) * size, total)};
}

#endif
