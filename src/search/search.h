/* A search: candidates train side by side until the budget is spent or all have been tried, and the
 * best so far is always the run in the search's folder. */
#ifndef SEARCH_SEARCH_H
#define SEARCH_SEARCH_H

#include "run/console.h"
#include "search/plan.h"

/* Runs it to its end, and returns the process's exit status. `screen_socket` is that of the screen
 * that spawned this process, or -1. */
int search_run(SearchPlan *plan, ConsoleKind console, int screen_socket);

#endif
