/* What a rank knows of the others from their notes, and what it concludes.
 *
 * Notes pass between rank 0 and each other rank, ten times a second. Each holds the sender's whole
 * state. Times are by the watchdog's clock, which stands while its process is stopped. */
#ifndef RANKS_ROSTER_H
#define RANKS_ROSTER_H

#include "base/numbers.h"
#include "base/text.h"
#include "ranks/places.h"
#include "ranks/signals.h"

typedef enum {
    ACTIVITY_WORKING,
    ACTIVITY_WAITING,   /* for other ranks, up to the timeout */
    ACTIVITY_LISTENING, /* to rank 0, for as long as that lives */
} Activity;

typedef enum {
    STAGE_PRESENT,
    STAGE_LEFT,   /* it makes no more calls */
    STAGE_CLOSED, /* all have left, and this is its last note */
    STAGE_FAILED, /* its last note too */
} Stage;

typedef struct {
    Stage stage;
    Activity activity;
    double seconds; /* in that activity, without getting any further */
    int64_t calls;  /* collective ones that it has begun */
    SignalCounts signals;
    Passage failure;
} Note;

typedef struct {
    Note note; /* the latest */
    double heard_at;
    char host[MAX_HOST_NAME]; /* empty until the ranks have met */
    pid_t process;            /* 0 unless it is in sight */
} Entry;

typedef struct {
    Entry *entries; /* by rank, with this rank's own */
    int own;
    Range peers;
    double now;
    double timeout;
} Roster;

typedef struct {
    int rank; /* that is to blame; -1 if all is well */
    Passage text;
} Verdict;

Roster roster_new(int own, int count, Range peers);
void roster_free(Roster *roster);

/* `members` has all ranks. */
void roster_introduce(Roster *roster, const Member *members);

/* "rank 2 on node7", followed by the rest. */
Verdict roster_blame(const Roster *roster, int rank, const char *format, ...) PRINTF_LIKE(3);

/* Looks for a peer that has died or fallen silent; and, on rank 0, for a rank that keeps others
 * waiting. */
Verdict roster_judge(const Roster *roster);

/* Whether a rank on this host has ended. */
bool roster_sees_gone(const Roster *roster, int rank);

bool roster_peers_have_reached(const Roster *roster, Stage stage);

#endif
