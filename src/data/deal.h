/* Deals samples out to training and validation, or to folds, as cards are dealt: sorted by stratum
 * and otherwise shuffled, each goes to the side that is furthest below its share. A group goes
 * whole, and belongs to the stratum of its mean value or of its first class.
 *
 * A stored run is dealt again when it is opened, so nothing here may change its result. */
#ifndef DATA_DEAL_H
#define DATA_DEAL_H

#include "base/error.h"

#include <stdint.h>

typedef struct {
    uint32_t count;
    const uint32_t *groups; /* (count), numbered from 0 without gaps; or NULL */
    const float *targets;   /* to stratify by; or NULL */
    int64_t target_stride;
    bool are_classes; /* otherwise the strata are tenths of the values' order */
    uint32_t key;
    bool shuffles; /* otherwise plain folds are runs of neighbours */

    int folds; /* 0 for a single split */
    int fold;  /* from 0: the one that validates */
    double validation_share;
} Deal;

/* Lists the samples that train, and then the others, each in their own order. */
bool deal_samples(const Deal *deal, uint32_t *order, uint32_t *trained, Error *error);

#endif
