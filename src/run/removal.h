/* Deleting a run. Only what a run keeps is deleted, and its folder only if that leaves it empty. */
#ifndef RUN_REMOVAL_H
#define RUN_REMOVAL_H

#include "run/registry.h"

/* As run_find(), but it also finds one that the list of runs calls unreadable, and refuses one that
 * is live. */
bool run_find_removable(RunInfo *info, const char *run, Error *error);

bool run_check_idle(const RunInfo *run, Error *error);

/* The folder stays, without being a run, if it holds anything else. */
bool run_remove(const RunInfo *run, Error *error);

/* What killed processes have left of their attempts to write this file. */
void remove_drafts(const char *path);

#endif
