/* A client's end of a run. It fills a History from a process that it starts, from one that is
 * already going, or from a log, and never waits for any of them. */
#ifndef RUN_LINK_H
#define RUN_LINK_H

#include "run/board.h"
#include "run/channel.h"
#include "run/history.h"

#include <sys/types.h>

typedef struct {
    History *history;
    Board board; /* of the search that the run is, or came from */
    Path folder; /* "" until it is known */
    Channel channel;
    pid_t child;               /* the run's process if this link started it, else 0 */
    bool is_own;               /* this link started the run */
    bool stops_if_left_paused; /* since it has no terminal of its own */
    bool heard_the_end;        /* over the channel */
    char host[256]; /* where the run is going, if only its log can be followed; else "" */
    double next_look_at;

    bool is_behind; /* there is more of the log to read at once */
    int64_t log_offset;
    int64_t log_limit; /* negative: its end */

    int64_t sent; /* commands are answered in order */
    int64_t answered;
    Phrase refusal; /* why the last command that failed did; the reader clears it */
} Link;

/* Starts this program with `words`, which end with NULL, in a session of its own. `words` must
 * hold LINK_SOCKET_FLAG. */
#define LINK_SOCKET_FLAG "--screen-socket=3"
Link *link_start(const char *const *words, Error *error);

/* A run by name or folder. With `log_only`, a live run does not learn that it is being read. */
Link *link_open(const char *run, bool log_only, Error *error);

/* A run that is still going goes on. */
void link_close(Link *link);

/* Takes in a bounded amount of news, and returns whether there was any. */
bool link_pump(Link *link);

/* When to pump again even if the channel stays quiet; INFINITY if there is no need. */
double link_seconds_to_wait(const Link *link);

bool link_is_live(const Link *link); /* it can be steered */
void link_command(Link *link, const char *command);
void link_set(Link *link, const char *key, const char *value);

/* Starts this program with default signals. With a `socket`, which becomes descriptor 3, the
 * process has no terminal; with -1 it shares the caller's. Returns 0 on failure. */
pid_t link_spawn(const char *const *words, int socket, Error *error);

#endif
