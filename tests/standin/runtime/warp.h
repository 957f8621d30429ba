/* The meeting of a warp's lanes at a shuffle or at __syncwarp. Bit n of a mask is lane n. */
#ifndef STANDIN_WARP_H
#define STANDIN_WARP_H

#include "../include/standin_kernel.h"

/* Only one warp is ever part-way through a meeting, so these calls need not name it. */
void warp_offer(int lane, enum standin_exchange kind, unsigned mask, uint64_t value, int source);

/* The lane that a shuffle reads. */
int warp_source(int lane, enum standin_exchange kind, int operand, int width);

/*
 * Completes each meeting at which all the `alive` lanes that it names are `waiting`, and returns
 * the lanes set free. It is a violation if there are none.
 */
unsigned warp_resolve(unsigned waiting, unsigned alive);

/* What the lane read: poison, if its source took no part. */
uint64_t warp_result(int lane);

#endif
