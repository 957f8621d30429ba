/* The whole life of a rank other than 0. It has no folder, screen or output: it opens the job, and
 * then does as rank 0's engine orders. */
#ifndef RUN_FOLLOWER_H
#define RUN_FOLLOWER_H

#include "run/launch.h"

/* The request is from its own arguments, which count unless rank 0 goes on from a stored run.
 * Returns the exit status. */
int follower_run(Ranks *ranks, const LaunchRequest *request);

#endif
