/* A nest of loops over one sample, and where each turn finds its element in each of some operands.
 * Broadcasting, slicing, permuting and reversing are all matters of strides. */
#ifndef BASE_LOOPS_H
#define BASE_LOOPS_H

#include "base/numbers.h"

enum {
    MAX_LOOPS = 8,
    LOOP_OPERANDS = 3,
};

/* Elements are counted through one sample in the order of memory, leaving out any padding of its
 * rows. A stride of 0 repeats an element; apart from that, no two turns reach the same one. */
typedef struct {
    int32_t offset;
    int32_t strides[MAX_LOOPS]; /* may be negative */
} Access;

/* The outermost comes first. */
typedef struct {
    int count;
    int32_t sizes[MAX_LOOPS];
    Access operands[LOOP_OPERANDS];
} Loops;

/* How many turns they make, saturating past MAX_TENSOR_ELEMENTS; 0 if they are malformed. The
 * functions after this take only loops for which it is within that limit. */
int64_t loops_turns(const Loops *loops);

/* Where a turn, counted from 0, finds its element in an operand. */
int64_t loops_place(const Loops *loops, int operand, int64_t turn);

bool loops_stay_within(const Loops *loops, int operand, int64_t size);

/* Whether each stride, but for those of 0, steps over all that the smaller ones reach. Slices and
 * permutations of a dense tensor do. No two turns then meet, and a place tells its turn. */
bool loops_are_nested(const Loops *loops, int operand);

/* Whether turn n finds element n. */
bool loops_run_in_order(const Loops *loops, int operand);

/* One sample as a dense (outer, count, inner), of which the middle axis is folded away. */
typedef struct {
    int32_t outer;
    int32_t count;
    int32_t inner;
} Fold;

#endif
