/* What can be said of a run before it starts. Either call may take seconds. */
#ifndef DIAGNOSE_OUTLINE_H
#define DIAGNOSE_OUTLINE_H

#include "base/progress.h"
#include "engine/settings.h"
#include "events/event.h"

/* The `gpus` and `outline` events. */
Event *outline_gpus(void);
Event *outline_job(const char *model, const char *dataset, const Settings *flags,
                   Progress progress);

#endif
