#include "run/clients.h"

#include "base/clock.h"
#include "run/control.h"

#include <unistd.h>

enum {
    LONGEST_COMMAND = 4096,
    /* No merged event covers more than one part in this many of the run so far, so that even a
     * run of a few moments has a curve. */
    EARLY_POINTS = 100,
    /* Past this backlog a client gets steps and epochs merged, and no passing views. */
    CONGESTED_BYTES = 64 * 1024,
    HOPELESS_BYTES = 64 * 1024 * 1024,
};

#define STEP_SECONDS 0.1
#define EPOCH_SECONDS 0.05
#define FAREWELL_SECONDS 1.0

bool clients_open(Clients *clients, ClientsPlan plan, Error *error)
{
    const char *folder = plan.folder->path.text;
    *clients = (Clients){.plan = plan, .listener = *folder ? control_listen(folder, error) : -1};
    return !*folder || clients->listener >= 0;
}

void clients_stop_listening(Clients *clients)
{
    if (clients->listener >= 0) {
        close(clients->listener);
        clients->listener = -1;
    }
}

void clients_close(Clients *clients)
{
    double deadline = clock_now() + FAREWELL_SECONDS;
    for (; clients->count > 0; clients->count--) {
        Client *client = &clients->connected[clients->count - 1];
        while (channel_backlog(&client->channel) > 0 && clock_now() < deadline) {
            channel_wait(&client->channel, 0.05);
        }
        channel_close(&client->channel);
        event_free(client->unsent_epoch);
    }
}

static bool is_congested(const Client *client)
{
    return channel_backlog(&client->channel) > CONGESTED_BYTES;
}

static void send_merged(Client *client, double now)
{
    if (client->unsent.count > 0) {
        Event steps = tally_event(&client->unsent);
        channel_send_event(&client->channel, &steps);
        client->unsent.count = 0;
        client->next_send_at = now + STEP_SECONDS;
    }
    if (client->unsent_epoch) {
        channel_send_event(&client->channel, client->unsent_epoch);
        event_keep(&client->unsent_epoch, NULL);
        client->next_epoch_at = now + EPOCH_SECONDS;
    }
}

static int count_screens(const Clients *clients)
{
    int count = 0;
    for (int i = 0; i < clients->count; i++) {
        count += clients->connected[i].watches;
    }
    return count;
}

static bool send_command(const Clients *clients, const Command *command)
{
    return clients->plan.send(clients->plan.receiver, command);
}

static void start_watching(Clients *clients, Client *client)
{
    journal_flush(clients->plan.journal);
    HelloEvent hello = {
        .run_dir = clients->plan.folder->path.text,
        .log_bytes = clients->plan.journal->bytes,
        .has_no_terminal = clients->plan.spawned_by_screen || clients->terminal_is_gone,
    };
    channel_send_event(&client->channel, &(Event){EVENT_HELLO, .hello = hello});

    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        if (clients->plan.views[kind]) {
            channel_send_event(&client->channel, clients->plan.views[kind]);
        }
    }
    client->watches = true;
    send_command(clients, &(Command){.kind = COMMAND_WATCH});
}

static void refuse(Channel *channel, const char *why)
{
    channel_send_event(channel, &(Event){EVENT_REPLY, .reply = {.ok = false, .text = why}});
}

/* NULL if there was no room for it. */
static Client *join(Clients *clients, int socket)
{
    if (clients->count == MAX_CLIENTS) {
        Channel channel;
        channel_open(&channel, socket, 0);
        refuse(&channel,
               text_label("%d screens and scripts are connected to this run already", MAX_CLIENTS)
                   .text);
        channel_close(&channel);
        return NULL;
    }
    Client *client = &clients->connected[clients->count++];
    *client = (Client){.number = ++clients->last_number};
    channel_open(&client->channel, socket, LONGEST_COMMAND);
    return client;
}

void clients_join_screen(Clients *clients, int socket)
{
    Client *client = join(clients, socket);
    if (client) {
        start_watching(clients, client);
    }
}

int clients_list_sockets(const Clients *clients, struct pollfd sockets[MAX_CLIENT_SOCKETS])
{
    sockets[0] = (struct pollfd){clients->listener, POLLIN, 0};
    for (int i = 0; i < clients->count; i++) {
        sockets[1 + i] = (struct pollfd){clients->connected[i].channel.socket, POLLIN, 0};
    }
    return 1 + clients->count;
}

static void take_request(Clients *clients, Client *client, const Request *request)
{
    if (text_equal(request->command, "watch")) {
        if (!client->watches && count_screens(clients) == MAX_SCREENS) {
            refuse(&client->channel,
                   text_label("%d screens are attached already, so this one follows the log",
                              MAX_SCREENS)
                       .text);
            client->channel.ended = true;
        } else if (!client->watches) {
            start_watching(clients, client);
        }
        return;
    }

    Command command = {.request = client->number};
    Error error;
    bool accepted =
        request_parse(clients->plan.diagnostics, request, &command, &error) &&
        (send_command(clients, &command) || error_input(&error, "too many commands are waiting"));
    if (!accepted) {
        refuse(&client->channel, error.text);
    }
}

static void drop(Clients *clients, Client *client)
{
    bool watched = client->watches;
    channel_close(&client->channel);
    event_free(client->unsent_epoch);
    *client = clients->connected[--clients->count];

    if (watched && count_screens(clients) == 0) {
        send_command(clients, &(Command){.kind = COMMAND_UNWATCH});
        clients->terminal_is_gone |= clients->plan.spawned_by_screen;
        clients->has_new_departure = true;
    }
}

void clients_serve(Clients *clients, bool readable, double now)
{
    int socket = readable && clients->listener >= 0 ? control_accept(clients->listener) : -1;
    if (socket >= 0) {
        join(clients, socket);
    }

    for (int i = clients->count - 1; i >= 0; i--) {
        Client *client = &clients->connected[i];
        for (Request *request; readable && (request = channel_receive_request(&client->channel));
             schema_free(&request_schema, request)) {
            take_request(clients, client, request);
        }
        channel_flush(&client->channel);
        if (client->channel.ended || channel_backlog(&client->channel) > HOPELESS_BYTES) {
            drop(clients, client);
        } else if (now >= client->next_send_at && !is_congested(client)) {
            send_merged(client, now);
        }
    }
}

void clients_add_steps(Clients *clients, const StepTally *steps, double now)
{
    for (int i = 0; i < clients->count; i++) {
        Client *client = &clients->connected[i];
        if (!client->watches) {
            continue;
        }
        tally_add(&client->unsent, steps);
        if (client->unsent.count * EARLY_POINTS > steps->step && !is_congested(client)) {
            send_merged(client, now);
        }
    }
}

static void add_scores(Client *client, const Event *event, double now)
{
    if (scores_replace(event, client->unsent_epoch)) {
        event_keep(&client->unsent_epoch, event);
    }
    bool early = ++client->scores <= EARLY_POINTS;
    if ((early || now >= client->next_epoch_at) && !is_congested(client)) {
        send_merged(client, now);
    }
}

void clients_add(Clients *clients, const Event *event, bool is_passing, double now)
{
    for (int i = 0; i < clients->count; i++) {
        Client *client = &clients->connected[i];
        bool wanted = event->kind == EVENT_REPLY
                          ? event->reply.request.value == client->number
                          : event->kind == EVENT_END ||
                                (client->watches && !(is_passing && is_congested(client)));
        if (!wanted) {
            continue;
        }
        if (event_scores(event)) {
            add_scores(client, event, now);
        } else {
            send_merged(client, now);
            channel_send_event(&client->channel, event);
        }
    }
}

void clients_lose_terminal(Clients *clients)
{
    clients->terminal_is_gone = true;
    clients->has_new_departure = true;
}

bool clients_have_deserted(const Clients *clients)
{
    return clients->has_new_departure && clients->terminal_is_gone && count_screens(clients) == 0;
}

void clients_forget_departure(Clients *clients)
{
    clients->has_new_departure = false;
}
