/* A sweep: nested loops, each turn of which works out a formula of up to three sources and puts it
 * in a target. Turns that meet in the target, along a stride of 0, are summed there.
 *
 * Every pass of a map is one, and so is a sum or a mean over an axis. Places count through all of
 * the samples that it covers, leaving out any padding. */
#ifndef BASE_SWEEP_H
#define BASE_SWEEP_H

#include "base/elementwise.h"
#include "base/loops.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SWEEP_LOOPS = MAX_LOOPS + 2, /* one for the batch, and one that a kernel may split off */
    SWEEP_SOURCES = LOOP_OPERANDS,
    SWEEP_TARGET = SWEEP_SOURCES, /* its index among the tensors */
    SWEEP_TENSORS,
};

/* A formula is a Function, or one of these. They take the gradient c back to a or b. */
enum {
    GRADIENT_OF_DIVISOR = FUNCTION_COUNT,
    GRADIENT_OF_BASE,
    GRADIENT_OF_EXPONENT,
    GRADIENT_OF_LARGER, /* all of it where a > b, and half where they are equal */
    GRADIENT_OF_MODULUS,
    GRADIENT_OF_PRELU,
    GRADIENT_OF_LEAK,  /* its b */
    GRADIENT_BY_INPUT, /* through the curve at a, for one that keeps its input */
    GRADIENT_BY_OUTPUT,
};

typedef struct {
    int32_t size;
    int32_t strides[SWEEP_TENSORS];
} SweepLoop;

typedef struct {
    int formula;
    Curve curve;
    float constants[SWEEP_SOURCES]; /* for absent sources, whose offsets and strides are 0 */
    int32_t offsets[SWEEP_TENSORS];
    int count;
    SweepLoop loops[SWEEP_LOOPS]; /* the outermost first */
} Sweep;

/* Leaves out loops of one turn, reverses those that go backward through the target, and joins
 * neighbours that make one run in every tensor. */
void sweep_simplify(Sweep *sweep);

/* The loops keep their order otherwise. */
void sweep_move_loop(Sweep *sweep, int from, int to);

/* How many of the target's elements it reaches, and how many terms it sums in each. */
int64_t sweep_reach(const Sweep *sweep);
int64_t sweep_terms(const Sweep *sweep);

/* One of `shares` parts, no two of which meet in the target. Some may have a loop of no turns. */
Sweep sweep_share(const Sweep *sweep, int index, int shares);

#ifdef __cplusplus
}
#endif

#endif
