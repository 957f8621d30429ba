#include "backend/cuda/flight.h"

#include "base/clock.h"

#include <sched.h>
#include <string.h>

/* A wait that lasts longer than this goes on in naps. */
#define SPINNING_SECONDS 0.002
#define NAP_SECONDS 50e-6

enum {
    QUEUED_GRAPHS = 2 /* so that one is launched while the other runs */
};

_Static_assert((int)STEP_SLOTS >= (int)MAX_STEPS_IN_FLIGHT, "every step in flight needs a slot");

bool flight_open(Flight *flight, const Gpu *gpu, Collective *collective, Error *error)
{
    flight->gpu = gpu;
    flight->collective = collective;
    flight->step_state =
        gpu_allocate_zeroed(gpu, sizeof *flight->step_state, "a step's state", error);
    flight->mailbox = flight->step_state ? gpu_allocate_pinned(sizeof *flight->mailbox,
                                                               "the steps in flight", error)
                                         : NULL;
    if (!flight->mailbox) {
        return false;
    }
    memset(flight->mailbox, 0, sizeof *flight->mailbox);
    return CUDA_CALL(
        error, cudaHostGetDevicePointer((void **)&flight->mapped_mailbox, flight->mailbox, 0));
}

void flight_close(Flight *flight)
{
    cudaFree(flight->step_state);
    if (flight->mailbox) {
        cudaFreeHost(flight->mailbox);
    }
}

StepRequest *flight_next_request(Flight *flight, Error *error)
{
    if (flight->submitted - flight->collected >= STEP_SLOTS) {
        error_set(error, ERROR_FAILED, "more than %d steps would be in flight", STEP_SLOTS);
        return NULL;
    }
    return &flight->mailbox->requests[flight->submitted % STEP_SLOTS];
}

/* What a receipt's sum of the metric is a sum over, if no label is ignored. */
static float metric_terms_of(const Program *program)
{
    Shape output = model_output(program->model);
    return (float)program->key.batch * (float)shape_rows(output) *
           (float)objective_metric_terms(program->model->objective, output.channels);
}

void flight_add(Flight *flight, const Program *program, bool sums_over_ranks)
{
    flight->metric_terms[flight->submitted++ % STEP_SLOTS] = metric_terms_of(program);
    flight->sums_end = sums_over_ranks ? flight->submitted : flight->sums_end;
}

/* A later step may already have taken the slot, and the numbers wrap around. */
static bool has_finished(const Flight *flight, uint32_t step)
{
    uint32_t number =
        __atomic_load_n(&flight->mailbox->receipts[step % STEP_SLOTS].number, __ATOMIC_ACQUIRE);
    return (int32_t)(number - step) > 0;
}

static bool awaits_ranks(const Flight *flight)
{
    return flight->collective->ranks && !has_finished(flight, flight->sums_end - 1);
}

/* A step that faults leaves no receipt; only the stream tells. */
static bool poll_step(const Flight *flight, uint32_t step, bool *finished, Error *error)
{
    *finished = has_finished(flight, step);
    if (*finished) {
        return true;
    }
    cudaError_t status = cudaStreamQuery(flight->gpu->stream);
    *finished = has_finished(flight, step);
    if (status == cudaErrorNotReady) {
        cudaGetLastError(); /* or a library would take it for an error of its own */
        return true;
    }
    if (!gpu_check_runtime(status, "cudaStreamQuery", error)) {
        return error_within(error, "a step faulted on the GPU");
    }
    return *finished || error_failed(error, "a step ended on the GPU without a result");
}

static bool poll_until_finished(const Flight *flight, uint32_t step, bool watches_ranks,
                                Error *error)
{
    double started = clock_now();
    bool finished = false;
    while (poll_step(flight, step, &finished, error)) {
        if (finished) {
            return true;
        }
        if (watches_ranks && !collective_check(flight->collective, error)) {
            return false;
        }
        if (clock_now() - started < SPINNING_SECONDS) {
            sched_yield();
        } else {
            clock_sleep(NAP_SECONDS);
        }
    }
    return false;
}

bool flight_await(const Flight *flight, uint32_t step, Error *error)
{
    Collective *collective = flight->collective;
    if (!collective_is_sound(collective, error)) {
        return false;
    }
    if (!awaits_ranks(flight)) {
        return poll_until_finished(flight, step, false, error);
    }
    ranks_begin_wait(collective->ranks);
    bool finished = poll_until_finished(flight, step, true, error);
    ranks_end_wait(collective->ranks);
    return finished || collective_abandon(collective, error);
}

bool flight_await_sums(const Flight *flight, Error *error)
{
    return awaits_ranks(flight) ? flight_await(flight, flight->sums_end - 1, error)
                                : collective_is_sound(flight->collective, error);
}

bool flight_make_room(const Flight *flight, bool as_graph, Error *error)
{
    uint32_t steps_that_fit = as_graph ? QUEUED_GRAPHS : 1;
    return awaits_ranks(flight) ? flight_await(flight, flight->submitted - steps_that_fit, error)
                                : collective_is_sound(flight->collective, error);
}

static StepResult take_result(Flight *flight)
{
    uint32_t slot = flight->collected++ % STEP_SLOTS;
    const StepReceipt *receipt = &flight->mailbox->receipts[slot];
    /* The clock counts from 1970, which would leave a double too few digits. */
    flight->clock_origin = flight->clock_origin ? flight->clock_origin : receipt->started_at;
    return (StepResult){
        .loss = receipt->loss,
        .metric = receipt->metric / fmaxf(flight->metric_terms[slot] * receipt->counted, 1),
        .weight = receipt->weight,
        .counted = receipt->counted,
        .finished_at = 1e-9 * (double)(int64_t)(receipt->finished_at - flight->clock_origin),
        .busy_seconds = 1e-9 * (double)(int64_t)(receipt->finished_at - receipt->started_at),
        .waiting_seconds = 1e-9 * (double)receipt->waited,
        .scaler = receipt->scaler,
    };
}

bool flight_collect(Flight *flight, bool wait, StepResult *result, bool *ready, Error *error)
{
    *ready = false;
    if (flight->collected == flight->submitted) {
        return true;
    }
    if (!collective_is_sound(flight->collective, error)) {
        return false;
    }
    if (wait ? !flight_await(flight, flight->collected, error)
             : !poll_step(flight, flight->collected, ready, error)) {
        return false;
    }
    *ready = *ready || wait;
    if (*ready) {
        *result = take_result(flight);
    }
    return true;
}
