/* The hub's side of the control socket: screens that watch, and scripts that steer.
 *
 * A client sends {"command": ...} lines. After "watch" it gets `hello`, which says how much of the
 * log to read for itself, and then every event from that point on. */
#ifndef RUN_CLIENTS_H
#define RUN_CLIENTS_H

#include "run/channel.h"
#include "run/folder.h"
#include "run/journal.h"
#include "run/request.h"

#include <poll.h>

enum {
    MAX_SCREENS = 32,
    MAX_CLIENTS = 2 * MAX_SCREENS,        /* so that screens never keep `set` and `stop` out */
    MAX_CLIENT_SOCKETS = MAX_CLIENTS + 1, /* with the listener */
};

typedef struct {
    Channel channel;
    int64_t number; /* which its commands carry, to find it for the reply */
    bool watches;
    StepTally unsent;
    Event *unsent_epoch; /* or validation */
    int64_t scores;      /* how many of either have come for it */
    double next_send_at;
    double next_epoch_at;
} Client;

/* All of it must outlive the clients. */
typedef struct {
    const RunFolder *folder; /* whose path may be "" */
    Journal *journal;        /* flushed for each new screen */
    Event *const *views;     /* one for each kind, or NULL; sent to each new screen */
    const NamedDiagnostic *diagnostics;
    bool spawned_by_screen; /* the run has no terminal of its own */

    /* Passes a command on, unless too many are waiting. */
    bool (*send)(void *receiver, const Command *command);
    void *receiver;
} ClientsPlan;

typedef struct {
    ClientsPlan plan;
    int listener; /* or -1 */
    Client connected[MAX_CLIENTS];
    int count;
    int64_t last_number;
    bool terminal_is_gone;
    bool has_new_departure; /* of the terminal or the last screen */
} Clients;

/* Fails if it cannot listen in the folder. Clients can still be joined then. */
bool clients_open(Clients *clients, ClientsPlan plan, Error *error);
void clients_stop_listening(Clients *clients);

/* Gives every client a moment to take what is left, then hangs up. */
void clients_close(Clients *clients);

/* Takes ownership of the socket of a screen that watches from the start. */
void clients_join_screen(Clients *clients, int socket);

/* Fills in what to wait on, and returns how many there are. */
int clients_list_sockets(const Clients *clients, struct pollfd sockets[MAX_CLIENT_SOCKETS]);

/* Sends what is due and, if `readable`, takes new connections and passes commands on. */
void clients_serve(Clients *clients, bool readable, double now);

void clients_add_steps(Clients *clients, const StepTally *steps, double now);

/* A passing event is soon outdated, and a client that is behind goes without it. */
void clients_add(Clients *clients, const Event *event, bool is_passing, double now);

void clients_lose_terminal(Clients *clients);

/* Whether a departure has left the run with neither a terminal nor a screen. It holds until the
 * departure is forgotten. */
bool clients_have_deserted(const Clients *clients);
void clients_forget_departure(Clients *clients);

#endif
