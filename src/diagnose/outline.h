/* What can be said of a run before it starts. Either call may take seconds. */
#ifndef DIAGNOSE_OUTLINE_H
#define DIAGNOSE_OUTLINE_H

#include "train/settings.h"

/* The `gpus` record: `names`, or `why_none`. */
json_t *outline_gpus(void);

/* The `outline` record: `input`, `target`, `classes`, `train_samples`, `val_samples`, `params`,
 * `flops`, `memory_bytes` and `report`; or `problem`, its brief `reason`, and `not_fetched`. */
json_t *outline_job(const char *model, const char *dataset, const Settings *flags);

#endif
