/* The processes of one run, and how their hosts talk: through MPI under a launcher, or through
 * socket pairs when nntui has started them itself. Rank 0 leads.
 *
 * One thread at a time makes these calls, and every rank makes the collective ones in one order.
 * None waits for ever. Once a rank has died, hung or given up, every call fails on every rank with
 * an ERROR_FAILED that names that rank and its host. Once rank 0 has left, they fail on the others
 * with ERROR_CANCELLED. */
#ifndef RANKS_RANKS_H
#define RANKS_RANKS_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_RANKS = 4096,
    MAX_HOST_NAME = 64,
};

typedef struct Ranks Ranks;

typedef struct {
    char host[MAX_HOST_NAME];
    int local_rank; /* among those on its host */
    int local_count;
    int cores; /* that are its own: those it may use, divided among the ranks that share them */
    bool is_pinned; /* to one core, although its host has more for each rank */
} RankPlace;

/* Joins the ranks that a launcher, or ranks_spawn(), has started this process among. `ranks` is
 * left NULL if it is alone. Call it before any thread starts, with the run's signals blocked: a
 * signal to any other rank is passed on to rank 0. */
bool ranks_join(Ranks **ranks, Error *error);

/* Makes this process rank 0, and starts the others as this program with the same arguments. */
Ranks *ranks_spawn(int count, Error *error);

/* Takes NULL too. On rank 0 it leaves no process behind. After a failure under a launcher it may
 * end the process, with this status, so it comes last. */
void ranks_leave(Ranks *ranks, int status);

/* These two take NULL, for a process by itself. */
int ranks_count(const Ranks *ranks);
int ranks_own(const Ranks *ranks);

const RankPlace *ranks_place(const Ranks *ranks, int rank);

/* How long ranks wait for one that is alive, but does not come. Set it alike on all. */
void ranks_set_timeout(Ranks *ranks, double seconds);

/* For a rank that cannot go on: gives the others the cause. */
void ranks_give_up(Ranks *ranks, const Error *cause);

/* ---- Collective ---- */

/* From rank 0, which waits for no one while the message is small and the others keep up. They wait
 * for it as long as it lives, and in time asleep, since its run may be paused. */
bool ranks_broadcast(Ranks *ranks, void *data, size_t bytes, Error *error);

/* Every rank gets every rank's `bytes`, in their order. */
bool ranks_gather(Ranks *ranks, const void *own, size_t bytes, void *all, Error *error);

/* Sums floats over the ranks, in place, and alike on all. Many sums may be under way at once.
 * ranks_advance_sums() moves them along, and never waits. */
bool ranks_start_sum(Ranks *ranks, float *values, int64_t count, Error *error);
void ranks_advance_sums(Ranks *ranks);
bool ranks_finish_sums(Ranks *ranks, Error *error);

/* ---- For a back end that waits for the others by itself, as in NCCL ---- */

/* Between these two, it calls ranks_are_well() often, and gives up once that fails. */
void ranks_begin_wait(Ranks *ranks);
void ranks_end_wait(Ranks *ranks);
bool ranks_are_well(Ranks *ranks, Error *error);

#endif
