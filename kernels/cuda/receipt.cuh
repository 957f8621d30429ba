/* The end of a step, which whichever kernel comes last tells the host of. */
#ifndef CUDA_RECEIPT_CUH
#define CUDA_RECEIPT_CUH

#include "base/scaler.h"
#include "cuda/packets.cuh"

__device__ inline uint64_t nanoseconds_now()
{
#ifdef __CUDA_ARCH__
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
#else
    return clock64();
#endif
}

/* Adds up, in one warp, what the loss's blocks have left. */
__device__ inline float total_of(const StepState *state, const float *partial_sums)
{
    float total = 0;
    for (int block = threadIdx.x; block < state->loss_blocks; block += WARP_LANES) {
        total += partial_sums[block];
    }
    return group_sum(total, WARP_LANES);
}

/* A block's first warp calls it, once all the step's work is done. */
__device__ inline void write_receipt(StepState *state, StepMailbox *mailbox)
{
    const float loss = total_of(state, state->losses);
    const float metric = total_of(state, state->metrics);
    if (threadIdx.x > 0) {
        return;
    }

    const Scaler scaler = state->request.inputs.scaler;
    if (scaler_is_on(scaler) && !state->request.is_rehearsal) {
        state->carried_scaler = scaler;
    }
    StepReceipt *slot = &mailbox->receipts[state->finished_steps % STEP_SLOTS];
    slot->scaler = scaler;

    volatile StepReceipt *receipt = slot;
    receipt->loss = state->wait_ended_at ? state->whole_loss : loss / state->loss_weight;
    receipt->metric = metric;
    receipt->weight = state->loss_weight;
    receipt->counted = state->counted;
    receipt->started_at = state->started_at;
    receipt->waited = state->wait_ended_at - state->wait_began_at;
    receipt->finished_at = nanoseconds_now();
    __threadfence_system();
    receipt->number = ++state->finished_steps;
}

#endif
