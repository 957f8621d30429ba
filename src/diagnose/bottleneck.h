/* What bounds a step, judged from measurements that were already taken. */
#ifndef DIAGNOSE_BOTTLENECK_H
#define DIAGNOSE_BOTTLENECK_H

#include "events/event.h"

typedef struct {
    /* "validation", "a throttled device", "a shared device", "communication", "data", "overhead",
     * "memory traffic" or "arithmetic" */
    const char *bound;
    Phrase evidence;
} Bottleneck;

/* `validation_share` is of an epoch, or NaN. `gpu` and `ceilings` may be NULL. */
Bottleneck bottleneck_find(const ProfileEvent *profile, double validation_share,
                           const GpuEvent *gpu, const CeilingsEvent *ceilings);

#endif
