/* A lock-free queue of fixed-size items between exactly one producer and one consumer.
 *
 * Each side writes only its own index, with release order, and reads the other's with acquire
 * order, so an item's bytes are visible before its slot is. Neither side ever waits. */
#ifndef BASE_RING_H
#define BASE_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    CACHE_LINE = 64
};

typedef struct {
    char *slots;
    size_t item_size;
    size_t capacity;
    char gap_before_pushed[CACHE_LINE];
    atomic_size_t pushed;
    char gap_before_popped[CACHE_LINE];
    atomic_size_t popped;
    char gap_after[CACHE_LINE];
} Ring;

/* `capacity` must be a power of two. */
void ring_init(Ring *ring, size_t capacity, size_t item_size);
void ring_free(Ring *ring);

/* For the producer. Pushing to a full ring returns false. */
bool ring_push(Ring *ring, const void *item);
size_t ring_room(Ring *ring);

/* For the consumer. Both return false when the ring is empty; peeking leaves the item there. */
bool ring_pop(Ring *ring, void *item);
bool ring_peek(Ring *ring, size_t depth, void *item);

#endif
