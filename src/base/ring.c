#include "base/ring.h"

#include "base/memory.h"

#include <string.h>

void ring_init(Ring *ring, size_t capacity, size_t item_size)
{
    ring->slots = memory_new(capacity, item_size);
    ring->item_size = item_size;
    ring->capacity = capacity;
    atomic_init(&ring->pushed, 0);
    atomic_init(&ring->popped, 0);
}

void ring_free(Ring *ring)
{
    free(ring->slots);
    ring->slots = NULL;
}

static char *slot(const Ring *ring, size_t position)
{
    return ring->slots + (position & (ring->capacity - 1)) * ring->item_size;
}

size_t ring_room(Ring *ring)
{
    size_t pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);
    size_t popped = atomic_load_explicit(&ring->popped, memory_order_acquire);
    return ring->capacity - (pushed - popped);
}

bool ring_push(Ring *ring, const void *item)
{
    if (ring_room(ring) == 0) {
        return false;
    }
    size_t pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);
    memcpy(slot(ring, pushed), item, ring->item_size);
    atomic_store_explicit(&ring->pushed, pushed + 1, memory_order_release);
    return true;
}

bool ring_peek(Ring *ring, size_t depth, void *item)
{
    size_t popped = atomic_load_explicit(&ring->popped, memory_order_relaxed);
    size_t pushed = atomic_load_explicit(&ring->pushed, memory_order_acquire);
    if (pushed - popped <= depth) {
        return false;
    }
    memcpy(item, slot(ring, popped + depth), ring->item_size);
    return true;
}

bool ring_pop(Ring *ring, void *item)
{
    if (!ring_peek(ring, 0, item)) {
        return false;
    }
    size_t popped = atomic_load_explicit(&ring->popped, memory_order_relaxed);
    atomic_store_explicit(&ring->popped, popped + 1, memory_order_release);
    return true;
}
