/* The steps in flight: asking for them and learning how they ended, with no call that blocks.
 *
 * The host writes a request into mapped memory, where the step's first kernel finds it. The last
 * kernel writes a receipt there, and the host polls for it. */
#ifndef BACKEND_CUDA_FLIGHT_H
#define BACKEND_CUDA_FLIGHT_H

#include "backend/cuda/collective.h"

/* It starts zeroed. Others may read it, and give `step_state` and `mapped_mailbox` to kernels. */
typedef struct {
    const Gpu *gpu;
    Collective *collective;
    StepState *step_state;
    StepMailbox *mailbox;
    StepMailbox *mapped_mailbox; /* as the device addresses it */
    uint32_t submitted;          /* and so the next step's number */
    uint32_t collected;
    uint32_t sums_end; /* the number after that of the last step that sums over ranks */
    uint64_t clock_origin;
    float metric_terms[STEP_SLOTS];
} Flight;

/* The GPU and the collective must outlive it. Close it even if this fails. */
bool flight_open(Flight *flight, const Gpu *gpu, Collective *collective, Error *error);
void flight_close(Flight *flight);

/* The next step's request, to be filled in before it is launched; NULL if no slot is free. */
StepRequest *flight_next_request(Flight *flight, Error *error);

/* Counts that step, of this program, as launched. */
void flight_add(Flight *flight, const Program *program, bool sums_over_ranks);

/* Polls until step number `step`, counted from 0, has finished, or a rank has failed. */
bool flight_await(const Flight *flight, uint32_t step, Error *error);

/* Afterwards the device is waiting for no other rank, even if this fails, and a call that blocks is
 * safe. */
bool flight_await_sums(const Flight *flight, Error *error);

/* A launch into a full queue blocks, where it could not notice a dead rank. So while sums are under
 * way, this waits until the queue has room for one more step. */
bool flight_make_room(const Flight *flight, bool as_graph, Error *error);

/* As BackendCalls.collect. */
bool flight_collect(Flight *flight, bool wait, StepResult *result, bool *ready, Error *error);

#endif
