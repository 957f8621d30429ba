/* A GPU's gauges as plain values, which can go from one rank to another. */
#ifndef ENGINE_RANK_GAUGES_H
#define ENGINE_RANK_GAUGES_H

#include "backend/nvml.h"

typedef struct {
    bool are_known;
} RankGauges;

/* `nvml` may be NULL. */
static inline RankGauges rank_gauges_read(const Nvml *nvml)
{
    return (RankGauges){nvml != NULL};
}

#endif
