/* Two kinds of allocation.
 *
 * Bookkeeping (names, lists, descriptions) is bounded by the limits on input and is small; if even
 * that cannot be had, the process aborts. Blocks (tensors, datasets) are as large as the user asks
 * for, so their allocation returns an error that gives the size needed and the size free. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#include <stddef.h>
#include <stdlib.h>

/* Zeroed bookkeeping, released with free(). */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_copy_text(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Makes room for item number `count` of a list that has only ever grown through this call, and
 * zeroes that item. Returns the list, which may have moved. */
void *memory_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

#define NEW(type) ((type *)memory_new(1, sizeof(type)))

/* Adds a zeroed item to a list and evaluates to its address. */
#define APPEND(items, count)                                                                       \
    ((items) = memory_grow(items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

/* More than any machine has; sizes that are computed as doubles are cut to this. */
#define LARGEST_BLOCK 1e18

typedef struct {
    void *data;
    size_t bytes;
} Block;

/* Zeroed, page-aligned memory, on huge pages when large. A vector load that starts inside a block
 * never runs off its mapping. `purpose` completes "... needs 2 GB". */
bool block_allocate(Block *block, size_t bytes, const char *purpose, Error *error);
bool block_resize(Block *block, size_t bytes, const char *purpose, Error *error);
void block_free(Block *block);

/* Bytes this process could still take, under the machine's, the cgroup's and its own limits. */
size_t memory_available(void);
size_t memory_resident(void);

#endif
