/* A job on a device, in this thread, for the commands that measure and do not make a run. */
#ifndef CLI_WORKBENCH_H
#define CLI_WORKBENCH_H

#include "cli/cli.h"
#include "engine/engine.h"

/* Opens MODEL [DATASET], calls `work`, cleans up, and returns the exit status. */
int workbench_run(const Arguments *arguments,
                  bool (*work)(const Arguments *arguments, Engine *engine, Error *error));

/* The profile of the engine's settings; writes the trace if --trace was given. */
Event *workbench_profile(const Arguments *arguments, Engine *engine, double seconds, Error *error);

#endif
