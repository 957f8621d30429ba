/*
 * Device and pinned memory.
 *
 * Each allocation is a mapping of its own between guard pages, and starts full of POISON. Its
 * address is never used again. Device memory is accessible only between memory_open and
 * memory_close, that is, while queued work runs; at any other time touching it is a fault.
 */
#ifndef STANDIN_MEMORY_H
#define STANDIN_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* A byte that makes NaN of an fp32, bf16 or fp16 number, and -1 of an integer. */
enum {
    POISON = 0xff
};

enum memory_kind {
    MEMORY_PAGEABLE,
    MEMORY_PINNED,
    MEMORY_DEVICE,
};

struct allocation {
    enum memory_kind kind;
    bool mapped; /* pinned with cudaHostAllocMapped */
    unsigned char *start;
    size_t bytes;
    unsigned char *pages; /* the whole pages around it, without the guards */
    size_t page_bytes;
    struct allocation *next;
};

/* Null if the host cannot map that much. */
struct allocation *memory_create(enum memory_kind kind, size_t bytes);
void memory_destroy(struct allocation *allocation);

/* The live allocation that `pointer` is in or just past the end of, or null. */
struct allocation *memory_find(const void *pointer);

enum memory_kind memory_kind_of(const void *pointer);

/* Whether the range lies within one live allocation. */
bool memory_holds(const void *pointer, size_t bytes);

/* These nest. The outermost close looks for writes past the end of an allocation. */
void memory_open(void);
void memory_close(void);

#endif
