/* Runs of one job go side by side, one in each lane: a free GPU, or a share of the cores. */
#ifndef SEARCH_LANES_H
#define SEARCH_LANES_H

#include "search/survey.h"

typedef struct {
    int count;
    int threads; /* of each */
    GpuList gpus;
} Lanes;

/* For at most `runs` runs within `budget` seconds, either of which may be infinite. */
Lanes lanes_plan(const Survey *survey, double budget, double runs);

/* Sets a run's device and threads. */
bool lanes_assign(const Lanes *lanes, int lane, Settings *flags, Error *error);

Label lanes_describe(const Lanes *lanes);

#endif
