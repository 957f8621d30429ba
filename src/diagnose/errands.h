/* What a screen can ask a live run to measure between two steps. Each leaves the run exactly as it
 * found it, and returns a record named after it. */
#ifndef DIAGNOSE_ERRANDS_H
#define DIAGNOSE_ERRANDS_H

#include "train/events.h"

Errand errand_ceilings;
Errand errand_doctor;
Errand errand_batch_sweep;
Errand errand_lr_sweep;

#endif
