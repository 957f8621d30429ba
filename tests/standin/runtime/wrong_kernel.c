/*
 * The first block runs last and alone, and copies of memory from before it show what it changed.
 * Every thread still runs once, so barriers and tickets hold. See wrong_kernel.h.
 */
#include "wrong_kernel.h"

#include "memory.h"
#include "state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Wider than a number, since a kernel that works in place may leave some as they were. */
    PACKET_BYTES = 16,
    ONE_IN_EXPONENT = 1 << 23,
    /* One factor for all would cancel out in a mean, a norm or a clipped gradient. */
    FACTOR_COUNT = 3,
};

/* The bits of a count, or of four small indices, make a float far below this. */
static const float SMALLEST_NUMBER = 0x1p-60F;

struct snapshot {
    const struct allocation *allocation;
    struct snapshot *next;
    unsigned char bytes[];
};

static struct snapshot *add_snapshot(struct snapshot *list, const struct allocation *allocation)
{
    for (const struct snapshot *each = list; each; each = each->next) {
        if (each->allocation == allocation) {
            return list;
        }
    }
    struct snapshot *snapshot = host_allocate(sizeof *snapshot + allocation->bytes);
    snapshot->allocation = allocation;
    snapshot->next = list;
    memcpy(snapshot->bytes, allocation->start, allocation->bytes);
    return snapshot;
}

static const struct allocation *pointed_to_by(const unsigned char *bytes)
{
    const void *pointer;
    memcpy(&pointer, bytes, sizeof pointer);
    return memory_find(pointer);
}

static struct snapshot *take_snapshots(const unsigned char *closure, size_t bytes)
{
    struct snapshot *list = NULL;
    for (size_t offset = 0; offset + sizeof(void *) <= bytes; offset += sizeof(void *)) {
        const struct allocation *allocation = pointed_to_by(closure + offset);
        if (allocation && allocation->kind == MEMORY_DEVICE) {
            list = add_snapshot(list, allocation);
        }
    }
    return list;
}

/* Through the exponent, which leaves alone a bf16 number in the word's lower half. */
static void shrink(unsigned char *word, uint32_t halvings)
{
    union {
        float value;
        uint32_t bits;
    } number;
    memcpy(&number, word, sizeof number);
    if (isfinite(number.value) && fabsf(number.value) >= SMALLEST_NUMBER) {
        number.bits -= halvings * ONE_IN_EXPONENT;
        memcpy(word, &number, sizeof number);
    }
}

static void spoil_packet(unsigned char *packet, size_t bytes, size_t place)
{
    for (size_t offset = 0; offset + sizeof(float) <= bytes; offset += sizeof(float)) {
        const size_t pair = offset - offset % sizeof(void *);
        if (pair + sizeof(void *) > bytes || !pointed_to_by(packet + pair)) {
            shrink(packet + offset, 1 + (place + offset) / sizeof(float) % FACTOR_COUNT);
        }
    }
}

static void spoil_changes(const struct snapshot *snapshot)
{
    const struct allocation *allocation = snapshot->allocation;
    for (size_t offset = 0; offset < allocation->bytes; offset += PACKET_BYTES) {
        const size_t left = allocation->bytes - offset;
        const size_t bytes = left < PACKET_BYTES ? left : PACKET_BYTES;
        if (memcmp(allocation->start + offset, snapshot->bytes + offset, bytes) != 0) {
            spoil_packet(allocation->start + offset, bytes, offset);
        }
    }
}

void wrong_kernel_run(const struct grid *grid, const void *closure, size_t closure_bytes)
{
    const uint64_t wrong_blocks = grid->is_cooperative ? grid_block_count(grid) : 1;
    grid_run(grid, closure, wrong_blocks, grid_block_count(grid) - wrong_blocks);
    struct snapshot *snapshots = take_snapshots(closure, closure_bytes);
    grid_run(grid, closure, 0, wrong_blocks);
    while (snapshots) {
        struct snapshot *next = snapshots->next;
        spoil_changes(snapshots);
        free(snapshots);
        snapshots = next;
    }
}
