/* The factor that a schedule and warm-up put on the learning rate. */
#ifndef ENGINE_SCHEDULE_H
#define ENGINE_SCHEDULE_H

#include "engine/settings.h"

/* `done` is the share of the run before this step, and `stride` the share that one step covers. */
double schedule_factor(Schedule schedule, double warmup, double done, double stride);

#endif
