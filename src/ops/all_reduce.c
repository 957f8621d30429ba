/* Sums over the ranks of a run, which have no operands and no reference.
 *
 * all_reduce starts to sum the attribute `floats` of the gradients, in place, and goes on beside
 * the nodes that follow. Those are the accumulated gradients in a program that only updates.
 * await_ranks waits for every sum that has been started, and in a training step also sums the loss.
 * A rehearsal skips both, since the other ranks take no part in it. */
#include "ops/op_file.h"

const OpType op_all_reduce = {
    .name = "all_reduce",
    .role = ROLE_COMMUNICATION,
};

const OpType op_await_ranks = {
    .name = "await_ranks",
    .role = ROLE_COMMUNICATION,
};
