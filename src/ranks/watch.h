/* The watchdog: a thread that trades notes with the peers, and sees to it that a failed run ends.
 *
 * It owns the transport. Once the run has failed, that is used only to abort: MPI may still have
 * requests on memory that callers have freed, and any call would let it write there. */
#ifndef RANKS_WATCH_H
#define RANKS_WATCH_H

#include "ranks/roster.h"
#include "ranks/transport.h"

typedef struct Watch Watch;

/* Sends nothing until it is started. */
Watch *watch_new(Transport *transport);
bool watch_start(Watch *watch, const Member *members, Error *error);

/* Frees it, and closes or aborts the transport. After a failure only rank 0 may return. */
void watch_leave(Watch *watch, int status);

/* Frees one that never started, and leaves the transport to the caller. */
void watch_discard(Watch *watch);

void watch_set_timeout(Watch *watch, double seconds);

/* The transport is used between these. The first fails, and holds nothing, if the run has failed or
 * a rank that the present call needs has left. */
bool watch_hold(Watch *watch, Error *error);
void watch_release(Watch *watch);

/* Like watch_hold(), but it only looks, and for any call to come. */
bool watch_check(Watch *watch, Error *error);

void watch_begin_call(Watch *watch, Activity activity);

/* Also for the same activity again, when it has got further. */
void watch_set_activity(Watch *watch, Activity activity);

/* Fails the run, unless the peers' notes give an earlier cause. `what` follows the rank's name.
 * Gives the run's failure, and returns false. */
bool watch_fail(Watch *watch, int rank, const char *what, Error *error);

#endif
