/* Finding runs, and telling whether they are alive. */
#ifndef RUN_REGISTRY_H
#define RUN_REGISTRY_H

#include "run/folder.h"

typedef struct {
    Path path;
    char name[256];
    char state[16]; /* running, paused, crashed, or the reason it ended */
    char host[256];
    bool alive;
    bool elsewhere; /* alive on another host */
    json_t *description;
    json_t *status;
} RunInfo;

/* `run` is a name or a folder. NULL picks the latest live run, or failing that the latest. */
bool run_find(RunInfo *info, const char *run, Error *error);
void run_info_free(RunInfo *info);

/* Oldest first. */
int runs_list(RunInfo **runs);
void runs_free(RunInfo *runs, int count);

#endif
