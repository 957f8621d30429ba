/* Packs pieces of memory with known lifetimes into as little space as a greedy search finds. */
#ifndef PROGRAM_PACKING_H
#define PROGRAM_PACKING_H

#include <stddef.h>

typedef struct {
    size_t bytes;
    int first; /* in use from this moment to `last`, both included */
    int last;
    size_t offset; /* the result */
} Tenancy;

/* Returns the size of the whole. Pieces whose lifetimes meet never overlap. */
size_t packing_place(Tenancy *pieces, int count, size_t alignment);

/* Hands out consecutive, aligned pieces of a workspace whose size is `*used` so far. */
size_t packing_take(size_t *used, size_t bytes);

#endif
