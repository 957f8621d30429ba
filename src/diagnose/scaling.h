/* What holds back a run on several ranks, judged from a series of its `ranks` events. */
#ifndef DIAGNOSE_SCALING_H
#define DIAGNOSE_SCALING_H

#include "engine/settings.h"
#include "events/event.h"

/* The rank with most work of its own, which the others wait for; 0 if none has taken a step. */
int scaling_slowest(const RanksEvent *report);

/* Names a rank that is slower than the others by more than its share of the batch and the noise
 * between reports explain; or "". It takes three reports. */
Phrase scaling_straggler(const EventList *reports);

/* Says that the batch is too small for so many ranks, and what would help; or "". */
Phrase scaling_small_batch(const EventList *reports, const Settings *settings,
                           int64_t train_samples);

/* "throttled by heat", "2 other processes on its GPU", both, or "". `gpu` may be NULL. */
Phrase scaling_troubles(const GpuEvent *gpu);

#endif
