/* A signal to any rank is meant for the run, and so for rank 0. */
#ifndef RANKS_SIGNALS_H
#define RANKS_SIGNALS_H

#include <signal.h>
#include <stdint.h>

enum {
    PASSED_SIGNALS = 5,
};

/* How many of each a rank has had. */
typedef struct {
    uint32_t of[PASSED_SIGNALS];
} SignalCounts;

/* Until when each counts as a copy of the last. Zeroed at first. */
typedef struct {
    double until[PASSED_SIGNALS];
} SignalEchoes;

/* Those that the other ranks keep blocked. */
sigset_t signals_of_followers(void);

/* Takes those that are pending for this process. */
void signals_take(SignalCounts *counts);

/* Sends this process those that are new in a rank's counts. One that a launcher has sent to many
 * ranks is sent once. */
void signals_raise(SignalEchoes *echoes, const SignalCounts *before, const SignalCounts *after,
                   double now);

#endif
