#include "engine/schedule.h"

/* OneCycleLR's defaults. */
#define ONE_CYCLE_RISE 0.3
#define ONE_CYCLE_START (1.0 / 25)
#define ONE_CYCLE_END (ONE_CYCLE_START / 1e4)

/* Shares come from divisions, so a boundary that is met exactly may be missed by a rounding. */
#define ROUNDING 1e-12

static double cosine_between(double from, double to, double share)
{
    return to + (from - to) * (1 + cos(M_PI * fmin(fmax(share, 0), 1))) / 2;
}

static double one_cycle(double rise, double done, double stride)
{
    double peak = rise - stride;
    if (done < peak) {
        return cosine_between(ONE_CYCLE_START, 1, done / peak);
    }
    return rise < 1 ? cosine_between(1, ONE_CYCLE_END, (done - peak) / (1 - rise)) : 1;
}

double schedule_factor(Schedule schedule, double warmup, double done, double stride)
{
    if (schedule == SCHEDULE_ONE_CYCLE) {
        return one_cycle(warmup > 0 ? warmup : ONE_CYCLE_RISE, done, stride);
    }

    double rising = done + ROUNDING < warmup ? fmin((done + stride) / warmup, 1) : 1;
    if (schedule == SCHEDULE_COSINE && warmup < 1) {
        return rising * cosine_between(1, 0, (done - warmup) / (1 - warmup));
    }
    if (schedule == SCHEDULE_STEP) {
        return rising * pow(0.1, (done + ROUNDING >= 0.5) + (done + ROUNDING >= 0.75));
    }
    return rising;
}
