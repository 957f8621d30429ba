/* Brings a product's upcoming memory into the cache, a few lines before each register tile, so that
 * the multiplier hides the wait. */
#ifndef KERNELS_CPU_LOOKAHEAD_H
#define KERNELS_CPU_LOOKAHEAD_H

#include "cpu/families.h"

typedef struct {
    Upcoming left[MAX_UPCOMING];
    int64_t portion[MAX_UPCOMING]; /* floats for each tile */
} Lookahead;

INLINE Lookahead lookahead_over(const Upcoming upcoming[MAX_UPCOMING], int64_t tiles)
{
    const int64_t most_lines = 32; /* more would stall the multiplier */
    Lookahead lookahead = {0};
    for (int i = 0; i < MAX_UPCOMING && upcoming[i].floats > 0; i++) {
        int64_t lines = divide_up(upcoming[i].floats, larger(tiles, 1) * LINE_FLOATS);
        lookahead.left[i] = upcoming[i];
        lookahead.portion[i] = smaller(lines, most_lines) * LINE_FLOATS;
    }
    return lookahead;
}

INLINE void lookahead_advance(Lookahead *lookahead)
{
    for (int i = 0; i < MAX_UPCOMING && lookahead->portion[i] > 0; i++) {
        Upcoming *left = &lookahead->left[i];
        int64_t floats = smaller(lookahead->portion[i], left->floats);
        for (int64_t at = 0; at < floats; at += LINE_FLOATS) {
            __builtin_prefetch(left->start + at, 0, SECOND_LEVEL_CACHE);
        }
        *left = (Upcoming){left->start + floats, left->floats - floats};
    }
}

#endif
