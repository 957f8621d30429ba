/* Tells of a search: to its log, to standard output, and to the screens and scripts on its control
 * socket. */
#ifndef SEARCH_HERALD_H
#define SEARCH_HERALD_H

#include "run/clients.h"
#include "run/console.h"
#include "search/plan.h"

typedef struct {
    SearchPlan *plan;
    ConsoleKind console;
    Journal log;
    Journal no_history; /* what clients are told to read: the run in the folder is not the search */
    Event *no_views[EVENT_KIND_COUNT];
    Clients clients;
    bool is_asked_to_stop; /* by a client, or by a reader who has gone */
} Herald;

/* `screen_socket` is that of the screen that spawned this process, or -1. */
void herald_open(Herald *herald, SearchPlan *plan, ConsoleKind console, int screen_socket);

/* Puts a candidate that starts or ends on the board and in the log, and fails if that is full. */
bool herald_record(Herald *herald, const CandidateEvent *candidate, Error *error);

/* For screens alone: how the search, or a candidate, is getting on. */
void herald_show(Herald *herald, const Event *event);

void herald_notice(Herald *herald, const Event *notice);

/* Says how it ended, releases the folder and hangs up. */
void herald_close(Herald *herald, const EndEvent *end);

#endif
