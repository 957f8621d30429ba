/* Joining and leaving. */
#include "ranks/ranks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/version.h"
#include "ranks/group.h"
#include "ranks/launcher.h"
#include "ranks/sockets.h"

#include <math.h>
#include <stdio.h>

#define MEETING_SECONDS 60.0

/* The first thing that ranks exchange. Its form must never change. */
typedef struct {
    char version[64];
    char host[64];
} Greeting;

static bool compare_versions(Ranks *ranks, const Member *self, Error *error)
{
    Greeting own = {0};
    TEXT_FORMAT(own.version, "%s (interface %d)", NNTUI_VERSION, TRANSPORT_INTERFACE);
    TEXT_COPY(own.host, self->host);
    Greeting *all = memory_new((size_t)ranks_count(ranks), sizeof *all);
    bool agree = ranks_gather(ranks, &own, sizeof own, all, error);
    for (int rank = 1; agree && rank < ranks_count(ranks); rank++) {
        agree = text_equal(all[rank].version, all[0].version) ||
                error_input(error,
                            "rank %d on %s is nntui %s, but rank 0 on %s is %s; install the same "
                            "on every host",
                            rank, all[rank].host, all[rank].version, all[0].host, all[0].version);
    }
    free(all);
    return agree;
}

static bool meet(Ranks *ranks, Error *error)
{
    int count = ranks_count(ranks);
    if (count > MAX_RANKS) {
        return error_input(error, "a run has at most %d ranks, not %d", MAX_RANKS, count);
    }
    Member self = member_describe_self();
    Member *members = memory_new((size_t)count, sizeof *members);
    bool met = compare_versions(ranks, &self, error) &&
               ranks_gather(ranks, &self, sizeof self, members, error) &&
               watch_start(ranks->watch, members, error);
    for (int rank = 0; met && rank < count; rank++) {
        ranks->places[rank] = member_place(members, count, rank);
    }
    free(members);
    return met;
}

static void free_ranks(Ranks *ranks)
{
    free(ranks->places);
    free(ranks->is_served);
    free(ranks->addend);
    free(ranks);
}

/* If it fails, the transport is still the caller's. */
static Ranks *form(Transport *transport, Error *error)
{
    Ranks *ranks = NEW(Ranks);
    ranks->transport = transport;
    ranks->watch = watch_new(transport);
    ranks->places = memory_new((size_t)transport->count, sizeof(RankPlace));
    ranks->is_served = memory_new((size_t)transport->count, sizeof(bool));
    ranks->meeting_deadline = clock_now() + MEETING_SECONDS;
    if (!meet(ranks, error)) {
        watch_discard(ranks->watch);
        free_ranks(ranks);
        return NULL;
    }
    ranks->meeting_deadline = INFINITY;
    return ranks;
}

bool ranks_join(Ranks **ranks, Error *error)
{
    *ranks = NULL;
    Transport *transport = sockets_inherit();
    if (!transport && !launcher_join(&transport, error)) {
        return false;
    }
    if (!transport) {
        return true;
    }
    *ranks = form(transport, error);

    /* All ranks refuse together. After any other failure, this process's exit ends the rest. */
    if (!*ranks && error->kind == ERROR_INPUT) {
        transport->close(transport);
    }
    return *ranks != NULL;
}

Ranks *ranks_spawn(int count, Error *error)
{
    Transport *transport = sockets_spawn(count, error);
    Ranks *ranks = transport ? form(transport, error) : NULL;
    if (transport && !ranks) {
        transport->abort(transport, STATUS_FAILED);
    }
    return ranks;
}

void ranks_leave(Ranks *ranks, int status)
{
    if (!ranks) {
        return;
    }
    if (ranks->sum_count > 0) {
        Error ignored;
        watch_fail(ranks->watch, ranks_own(ranks), " has left in the middle of a step", &ignored);
    }
    fflush(stdout);
    watch_leave(ranks->watch, status);
    free_ranks(ranks);
}

int ranks_count(const Ranks *ranks)
{
    return ranks ? ranks->transport->count : 1;
}

int ranks_own(const Ranks *ranks)
{
    return ranks ? ranks->transport->own : 0;
}

const RankPlace *ranks_place(const Ranks *ranks, int rank)
{
    return &ranks->places[rank];
}

void ranks_set_timeout(Ranks *ranks, double seconds)
{
    watch_set_timeout(ranks->watch, seconds);
}

void ranks_give_up(Ranks *ranks, const Error *cause)
{
    /* Rank 0's leaving is no failure. */
    if (cause->kind == ERROR_CANCELLED && ranks_own(ranks) > 0 && ranks->sum_count == 0) {
        return;
    }
    Passage what;
    TEXT_FORMAT(what.text, ": %s", cause->text);
    Error ignored;
    watch_fail(ranks->watch, ranks_own(ranks), what.text, &ignored);
}

void ranks_begin_wait(Ranks *ranks)
{
    watch_set_activity(ranks->watch, ACTIVITY_WAITING);
}

void ranks_end_wait(Ranks *ranks)
{
    watch_set_activity(ranks->watch, ACTIVITY_WORKING);
}

bool ranks_are_well(Ranks *ranks, Error *error)
{
    return watch_check(ranks->watch, error);
}
