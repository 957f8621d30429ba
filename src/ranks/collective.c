/* The collective calls, as exchanges between rank 0 and the others. */
#include "base/clock.h"
#include "base/memory.h"
#include "ranks/group.h"

#include <math.h>
#include <string.h>

/* Long messages go in pieces, each of which shows that the exchange is getting further. */
#define PIECE_BYTES MEBIBYTE
#define SUM_PIECE_FLOATS ((int64_t)4 << 20)

#define SPINNING_SECONDS 20e-6
#define YIELDING_SECONDS 2e-3
#define SLEEP_FRACTION (1.0 / 32) /* of the wait so far, which bounds what sleeping adds to it */
#define LONGEST_LISTENING_SLEEP 10e-3
#define LONGEST_WAITING_SLEEP 200e-6 /* MPI moves data only while it is being called */

static void rest(double started, Activity activity)
{
    double waited = clock_now() - started;
    if (waited > YIELDING_SECONDS) {
        bool listens = activity == ACTIVITY_LISTENING;
        clock_sleep(fmin(waited * SLEEP_FRACTION,
                         listens ? LONGEST_LISTENING_SLEEP : LONGEST_WAITING_SLEEP));
    } else if (waited > SPINNING_SECONDS) {
        sched_yield();
    }
}

/* The same direction and length with each of some peers. Peer p's bytes lie at p times `stride`. */
typedef struct {
    Range peers;
    Direction direction;
    char *data;
    size_t bytes;
    size_t stride;
    Activity activity;
} Exchange;

/* Tries each peer that is not yet served. Gives one that is still pending, or -1. */
static bool serve_peers(Ranks *ranks, const Exchange *piece, int *pending, Error *error)
{
    *pending = -1;
    if (!watch_hold(ranks->watch, error)) {
        return false;
    }
    for (int peer = (int)piece->peers.begin; peer < piece->peers.end; peer++) {
        if (ranks->is_served[peer]) {
            continue;
        }
        Parcel parcel = {peer, LANE_DATA, piece->direction, piece->data + peer * piece->stride,
                         (int)piece->bytes};
        Delivery delivery = ranks->transport->move(ranks->transport, parcel);
        if (delivery == DELIVERY_BROKEN) {
            watch_release(ranks->watch);
            return watch_fail(ranks->watch, peer, " has died", error);
        }
        ranks->is_served[peer] = delivery == DELIVERY_DONE;
        *pending = delivery == DELIVERY_DONE ? *pending : peer;
    }
    watch_release(ranks->watch);
    return true;
}

static bool exchange_piece(Ranks *ranks, const Exchange *piece, Error *error)
{
    watch_set_activity(ranks->watch, piece->activity);
    for (int64_t peer = piece->peers.begin; peer < piece->peers.end; peer++) {
        ranks->is_served[peer] = false;
    }
    double started = clock_now();
    for (int pending; serve_peers(ranks, piece, &pending, error); rest(started, piece->activity)) {
        if (pending < 0) {
            return true;
        }
        if (clock_now() > ranks->meeting_deadline) {
            return watch_fail(ranks->watch, pending, " does not answer at the start", error);
        }
    }
    return false;
}

static bool exchange(Ranks *ranks, Exchange whole, Error *error)
{
    for (size_t offset = 0; offset < whole.bytes; offset += PIECE_BYTES) {
        Exchange piece = whole;
        piece.data += offset;
        piece.bytes = (size_t)smaller((int64_t)(whole.bytes - offset), PIECE_BYTES);
        if (!exchange_piece(ranks, &piece, error)) {
            return false;
        }
    }
    return true;
}

static bool leads(const Ranks *ranks)
{
    return ranks->transport->own == 0;
}

static bool spread(Ranks *ranks, void *data, size_t bytes, Activity activity, Error *error)
{
    Exchange outward = {.peers = transport_peers(ranks->transport),
                        .direction = leads(ranks) ? OUTWARD : INWARD,
                        .data = data,
                        .bytes = bytes,
                        .activity = activity};
    return exchange(ranks, outward, error);
}

static bool end_call(Ranks *ranks, bool succeeded)
{
    watch_set_activity(ranks->watch, ACTIVITY_WORKING);
    return succeeded;
}

bool ranks_broadcast(Ranks *ranks, void *data, size_t bytes, Error *error)
{
    Activity activity = leads(ranks) ? ACTIVITY_WAITING : ACTIVITY_LISTENING;
    watch_begin_call(ranks->watch, activity);
    return end_call(ranks, spread(ranks, data, bytes, activity, error));
}

bool ranks_gather(Ranks *ranks, const void *own, size_t bytes, void *all, Error *error)
{
    watch_begin_call(ranks->watch, ACTIVITY_WAITING);
    char *own_part = (char *)all + ranks->transport->own * bytes;
    memmove(own_part, own, bytes);
    Exchange inward = {.peers = transport_peers(ranks->transport),
                       .direction = leads(ranks) ? INWARD : OUTWARD,
                       .data = own_part,
                       .bytes = bytes,
                       .stride = bytes,
                       .activity = ACTIVITY_WAITING};
    size_t all_bytes = ranks->transport->count * bytes;
    return end_call(ranks, exchange(ranks, inward, error) &&
                               spread(ranks, all, all_bytes, ACTIVITY_WAITING, error));
}

/* ---- Sums ---- */

static bool add_parts_of_others(Ranks *ranks, Sum sum, Error *error)
{
    if (!ranks->addend) {
        ranks->addend = memory_new(SUM_PIECE_FLOATS, sizeof(float));
    }
    for (int peer = 1; peer < ranks->transport->count; peer++) {
        Exchange inward = {.peers = {peer, peer + 1},
                           .direction = INWARD,
                           .data = (char *)ranks->addend,
                           .bytes = sum.count * sizeof(float),
                           .activity = ACTIVITY_WAITING};
        if (!exchange(ranks, inward, error)) {
            return false;
        }
        for (int i = 0; i < sum.count; i++) {
            sum.values[i] += ranks->addend[i];
        }
    }
    return true;
}

static bool send_own_part(Ranks *ranks, Sum sum, Error *error)
{
    Exchange outward = {.peers = transport_peers(ranks->transport),
                        .direction = OUTWARD,
                        .data = (char *)sum.values,
                        .bytes = sum.count * sizeof(float),
                        .activity = ACTIVITY_WAITING};
    return exchange(ranks, outward, error);
}

static bool sum_through_leader(Ranks *ranks, Error *error)
{
    for (int i = 0; i < ranks->sum_count; i++) {
        Sum sum = ranks->sums[i];
        if (!(leads(ranks) ? add_parts_of_others : send_own_part)(ranks, sum, error) ||
            !spread(ranks, sum.values, sum.count * sizeof(float), ACTIVITY_WAITING, error)) {
            return false;
        }
    }
    return true;
}

static bool fail_to_sum(Ranks *ranks, Error *error)
{
    return watch_fail(ranks->watch, ranks->transport->own, ": MPI cannot sum over the ranks",
                      error);
}

/* Returns how many are still under way, or -1. */
static int advance_sums(Ranks *ranks, Error *error)
{
    if (!watch_hold(ranks->watch, error)) {
        return -1;
    }
    int left = ranks->transport->advance_sums(ranks->transport);
    watch_release(ranks->watch);
    if (left < 0) {
        fail_to_sum(ranks, error);
    }
    return left;
}

static bool await_sums(Ranks *ranks, Error *error)
{
    double started = clock_now();
    for (int before = ranks->sum_count; before > 0;) {
        int left = advance_sums(ranks, error);
        if (left < 0) {
            /* If rank 0 has merely left, MPI must still be kept away from the values. */
            Error ignored;
            return fail_to_sum(ranks, &ignored);
        }
        if (left < before) {
            watch_set_activity(ranks->watch, ACTIVITY_WAITING);
            started = clock_now();
        } else {
            rest(started, ACTIVITY_WAITING);
        }
        before = left;
    }
    return true;
}

static bool start_piece(Ranks *ranks, Sum sum, Error *error)
{
    if ((ranks->sum_count == MAX_SUMS && !ranks_finish_sums(ranks, error)) ||
        !watch_hold(ranks->watch, error)) {
        return false;
    }
    Transport *transport = ranks->transport;
    ranks->sums[ranks->sum_count++] = sum;
    bool started = !transport->start_sum || transport->start_sum(transport, sum.values, sum.count);
    watch_release(ranks->watch);
    return started || fail_to_sum(ranks, error);
}

bool ranks_start_sum(Ranks *ranks, float *values, int64_t count, Error *error)
{
    for (int64_t first = 0; first < count; first += SUM_PIECE_FLOATS) {
        Sum piece = {values + first, (int)smaller(count - first, SUM_PIECE_FLOATS)};
        if (!start_piece(ranks, piece, error)) {
            return false;
        }
    }
    return true;
}

void ranks_advance_sums(Ranks *ranks)
{
    if (ranks->sum_count > 0 && ranks->transport->advance_sums) {
        Error kept_for_next_call;
        advance_sums(ranks, &kept_for_next_call);
    }
}

bool ranks_finish_sums(Ranks *ranks, Error *error)
{
    watch_begin_call(ranks->watch, ACTIVITY_WAITING);
    bool summed = (ranks->transport->advance_sums ? await_sums : sum_through_leader)(ranks, error);
    ranks->sum_count = 0;
    return end_call(ranks, summed);
}
