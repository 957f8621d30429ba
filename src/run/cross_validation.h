/* What `folds` asks for, before the run itself trains. Each fold is an ordinary run with `fold`
 * set, in a process of its own and a folder within this run's. */
#ifndef RUN_CROSS_VALIDATION_H
#define RUN_CROSS_VALIDATION_H

#include "run/launch.h"

/* A fold, a replay and a run that resumes from a checkpoint have no need of it. */
bool cross_validation_is_due(const Launch *launch);

/* Trains the folds that have not finished: one on each free GPU at a time, unless the run names its
 * devices. Gives a `folds` event, or NULL. */
Event *cross_validate(Launch *launch, const Progress *progress, Error *error);

/* What the run in `folder` has so far of its `count` folds. One that has not finished has no
 * samples, and nothing is summed up. */
Event *cross_validation_so_far(const char *folder, int count);
int cross_validation_count_finished(const char *folder, int count);

#endif
