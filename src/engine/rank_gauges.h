/* A GPU's gauges as plain values, which can go from one rank to another. */
#ifndef ENGINE_RANK_GAUGES_H
#define ENGINE_RANK_GAUGES_H

#include "backend/nvml.h"

enum {
    LONGEST_THROTTLE_REASON = 24
};

typedef struct {
    bool are_known;
    GpuEvent numbers; /* it points to nothing */
    int throttle_count;
    char throttled_by[NVML_THROTTLE_REASONS][LONGEST_THROTTLE_REASON];
} RankGauges;

/* `nvml` may be NULL. */
RankGauges rank_gauges_read(const Nvml *nvml);

/* On the heap, and owning its texts; NULL unless they are known. */
GpuEvent *rank_gauges_describe(const RankGauges *gauges);

#endif
