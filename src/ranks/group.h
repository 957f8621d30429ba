/* What the files of this folder know of Ranks. A plug-in has its own copy of their code, so there
 * is no state outside it. */
#ifndef RANKS_GROUP_H
#define RANKS_GROUP_H

#include "ranks/watch.h"

typedef struct {
    float *values;
    int count;
} Sum;

struct Ranks {
    Transport *transport;
    Watch *watch;
    RankPlace *places;
    double meeting_deadline; /* for waits before the watchdog starts; infinite from then on */
    bool *is_served;         /* by rank, during one exchange */

    Sum sums[MAX_SUMS]; /* that have been started since the last were finished */
    int sum_count;
    float *addend; /* on rank 0, if the sums go through it */
};

#endif
