/* Finding runs, and telling whether they are alive. */
#ifndef RUN_REGISTRY_H
#define RUN_REGISTRY_H

#include "run/folder.h"
#include "run/stored.h"

typedef struct {
    Path path;
    char name[256];
    char state[16]; /* running, paused, crashed, unreadable, or the reason it ended */
    char host[256];
    double created;
    bool alive;
    bool elsewhere; /* alive on another host */
    bool is_unfinished_search;
    Phrase why_unreadable;
    RunDescription *description; /* NULL if it is unreadable, which only runs_list() allows */
    StoredStatus status;         /* all of its fields are missing if its file is */
} RunInfo;

/* `run` is a name or a folder. NULL picks the latest live run, or failing that the latest. */
bool run_find(RunInfo *info, const char *run, Error *error);
void run_info_free(RunInfo *info);

/* The same, but gives a run that was started or resumed a moment ago the time to come alive. */
bool run_await(RunInfo *info, const char *run, Error *error);

/* Oldest first. */
int runs_list(RunInfo **runs);
void runs_free(RunInfo *runs, int count);

#endif
