/* Uses fewer threads while other programs hold some of the cores.
 *
 * Threads meet many times in a step, so one that has lost its core stops them all, and two threads
 * beside a busy neighbour can be far slower than one. When the team gets clearly less processor
 * time than it asked for, a smaller one is tried, and kept for as long as it is faster. */
#ifndef BACKEND_CPU_CROWDING_H
#define BACKEND_CPU_CROWDING_H

#include <stdbool.h>

typedef struct {
    int limit; /* on threads; 0 for none */

    /* Private. */
    bool on_trial;
    bool is_crowded; /* in the last window */
    int limit_before;
    int windows_waited; /* between the last trial and the next */
    double cost_before; /* seconds for each sample */
    double seconds_until_trial;
    double seconds;
    double processor_seconds;
    double samples;
} Crowding;

/* Takes note of one training step by a program planned for `team` threads. */
void crowding_observe(Crowding *crowding, int team, int samples, double seconds,
                      double processor_seconds);

#endif
