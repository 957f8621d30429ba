/* An all-reduce as the device runs it. See communicator.h. */
#include "../runtime/memory.h"
#include "../runtime/state.h"
#include "communicator.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const double LATENCY_NANOSECONDS = 10000;
static const double BYTES_PER_NANOSECOND = 150;

struct payload {
    struct call *call;
};

static struct call *call_in(const void *payload)
{
    return ((const struct payload *)payload)->call;
}

static size_t bytes_of(const struct call *call)
{
    return call->terms.count * sizeof(float);
}

struct call *call_create(struct call arguments)
{
    struct call *call = host_allocate(sizeof *call);
    *call = arguments;
    call->references = 1;
    call->comm->live_calls++;
    return call;
}

void call_release(struct call *call)
{
    if (--call->references == 0) {
        call->comm->live_calls--;
        free(call->input);
        free(call);
    }
}

/* ---- The buffers ---- */

static void take_input(struct call *call)
{
    call->input = memcpy(host_allocate(bytes_of(call)), call->source, bytes_of(call));
    memset(call->result, POISON, bytes_of(call));
}

static bool overlap(const void *first, size_t first_bytes, const void *second, size_t second_bytes)
{
    return (uintptr_t)first < (uintptr_t)second + second_bytes &&
           (uintptr_t)second < (uintptr_t)first + first_bytes;
}

static bool depends_on(const struct call *call, const struct call *earlier)
{
    const size_t bytes = bytes_of(call);
    return overlap(call->source, bytes, earlier->result, bytes_of(earlier)) ||
           overlap(call->result, bytes, earlier->result, bytes_of(earlier)) ||
           overlap(call->result, bytes, earlier->source, bytes_of(earlier));
}

/* It starts as early as it may and ends as late. In between, its result holds NaN. */
static void start_early(const void *payload)
{
    struct call *call = call_in(payload);
    for (const struct turn *turn = call->comm->turns; turn && turn->call != call;
         turn = turn->next) {
        if (depends_on(call, turn->call)) {
            return;
        }
    }
    take_input(call);
}

static void check_untouched(const struct call *call, size_t elements)
{
    const unsigned char *bytes = (const unsigned char *)call->result + call->done * sizeof(float);
    for (size_t index = 0; index < elements * sizeof(float); index++) {
        if (bytes[index] != POISON) {
            violation("another stream wrote to a buffer while NCCL was reducing it");
        }
    }
}

/* ---- Rounds ---- */

static struct piece *piece_of(const struct ncclComm *comm, int rank)
{
    return &comm->room->seats[rank].pieces[own_seat(comm)->rounds % 2];
}

static void lay_piece(struct call *call, size_t elements)
{
    struct seat *seat = own_seat(call->comm);
    struct piece *piece = &seat->pieces[(seat->rounds + 1) % 2];
    piece->terms = call->terms;
    memcpy(piece->values, call->input + call->done, elements * sizeof(float));
    seat->rounds++;
    call->has_laid_piece = true;
}

static bool all_have_laid_pieces(const struct ncclComm *comm)
{
    for (int rank = 0; rank < comm->rank_count; rank++) {
        if (comm->room->seats[rank].rounds < own_seat(comm)->rounds) {
            return false;
        }
    }
    return true;
}

static void compare_terms(const struct call *call, int rank)
{
    const struct terms own = call->terms;
    const struct terms other = piece_of(call->comm, rank)->terms;
    const int own_rank = call->comm->rank;
    if (own.count != other.count) {
        violation("ranks %d and %d reduce %zu and %zu elements: their counts or their order differ",
                  own_rank, rank, own.count, other.count);
    }
    if (own.type != other.type || own.operation != other.operation) {
        violation("ranks %d and %d reduce with different types or operations", own_rank, rank);
    }
    if (own.captured != other.captured) {
        violation("of ranks %d and %d, only one has captured this collective", own_rank, rank);
    }
}

static void add_pieces(struct call *call, size_t elements)
{
    const struct ncclComm *comm = call->comm;
    for (int rank = 0; rank < comm->rank_count; rank++) {
        compare_terms(call, rank);
    }
    if (call->terms.type != ncclFloat32 || call->terms.operation != ncclSum) {
        violation("of all reductions, only sums of fp32 are modelled");
    }
    check_untouched(call, elements);

    float *sums = (float *)call->result + call->done;
    memcpy(sums, piece_of(comm, 0)->values, elements * sizeof *sums);
    for (int rank = 1; rank < comm->rank_count; rank++) {
        const float *values = piece_of(comm, rank)->values;
        for (size_t index = 0; index < elements; index++) {
            sums[index] += values[index];
        }
    }
    call->done += elements;
    call->has_laid_piece = false;
}

static bool play_rounds(struct call *call)
{
    while (call->done < call->terms.count) {
        const size_t left = call->terms.count - call->done;
        const size_t elements = left < PIECE_ELEMENTS ? left : PIECE_ELEMENTS;
        if (!call->has_laid_piece) {
            lay_piece(call, elements);
        }
        if (!all_have_laid_pieces(call->comm)) {
            return false;
        }
        add_pieces(call, elements);
    }
    return true;
}

/* ---- In a stream ---- */

static void end_turn(struct call *call)
{
    struct turn *turn = call->comm->turns;
    call->comm->turns = turn->next;
    free(turn);
    free(call->input);
    call->input = NULL;
    call->done = 0;
    call->has_laid_piece = false;
}

/* A communicator's collectives run in the order of their launches, whatever their streams. One that
 * has failed hangs, as does one whose peer never comes. */
static bool advance_call(void *payload)
{
    struct call *call = call_in(payload);
    struct ncclComm *comm = call->comm;
    while (comm->turns->call != call) {
        if (!milestone_advance(comm->turns->done)) {
            return false;
        }
        if (state.sticky_error) {
            return true;
        }
    }
    if (!call->input) {
        take_input(call);
    }
    if (!comm->is_aborted && (comm->status == ncclSystemError || !play_rounds(call))) {
        return false;
    }
    end_turn(call);
    if (countdown_ends(&state.controls.fail_link)) {
        comm->status = ncclSystemError;
    }
    return true;
}

static void announce_call(const void *payload, struct milestone done)
{
    struct call *call = call_in(payload);
    struct turn **end = &call->comm->turns;
    while (*end) {
        end = &(*end)->next;
    }
    *end = host_allocate(sizeof **end);
    **end = (struct turn){call, done, NULL};
}

static void release_payload(const void *payload)
{
    call_release(call_in(payload));
}

cudaError_t call_send(struct call *call)
{
    const struct payload payload = {call};
    call->references++;
    stream_submit_prelude(call->stream, &(struct task){
                                            .run = start_early,
                                            .release = release_payload,
                                            .payload = &payload,
                                            .payload_bytes = sizeof payload,
                                        });
    return stream_submit(call->stream, &(struct task){
                                           .advance = advance_call,
                                           .queued = announce_call,
                                           .release = release_payload,
                                           .payload = &payload,
                                           .payload_bytes = sizeof payload,
                                           .nanoseconds = LATENCY_NANOSECONDS +
                                                          bytes_of(call) / BYTES_PER_NANOSECOND,
                                           .collective = true,
                                       });
}
