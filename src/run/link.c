#include "run/link.h"

#include "base/clock.h"
#include "base/own_program.h"
#include "run/control.h"
#include "run/journal.h"
#include "run/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CHILD_SOCKET = 3,
    LONGEST_EVENT = 32 << 20,
    LOG_BYTES_PER_TURN = 256 << 10,
    EVENTS_PER_TURN = 500,
};

#define FOLLOW_SECONDS 1.0

static Link *link_new(void)
{
    Link *link = NEW(Link);
    link->history = history_new();
    link->channel.socket = -1;
    link->log_limit = -1;
    return link;
}

pid_t link_spawn(const char *const *words, int socket, Error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (socket >= 0) {
        posix_spawn_file_actions_adddup2(&actions, socket, CHILD_SOCKET);
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
            posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
        }
    }

    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (socket >= 0 ? POSIX_SPAWN_SETSID : 0));

    pid_t child = 0;
    int failure = posix_spawn(&child, own_program().text, &actions, &attributes,
                              (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (failure) {
        error_set(error, ERROR_FAILED, "cannot start a process: %s", strerror(failure));
    }
    return failure ? 0 : child;
}

Link *link_start(const char *const *words, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
        error_set(error, ERROR_FAILED, "cannot make a socket: %s", strerror(errno));
        return NULL;
    }
    pid_t child = link_spawn(words, ends[1], error);
    close(ends[1]);
    if (!child) {
        close(ends[0]);
        return NULL;
    }
    Link *link = link_new();
    link->child = child;
    link->is_own = true;
    link->stops_if_left_paused = true;
    channel_open(&link->channel, ends[0], LONGEST_EVENT);
    return link;
}

Link *link_open(const char *run, bool log_only, Error *error)
{
    RunInfo info;
    if (!run_find(&info, run, error)) {
        return NULL;
    }
    Link *link = link_new();
    link->folder = info.path;

    Error why_not;
    bool connects = info.alive && !info.elsewhere && !log_only;
    int socket = connects ? control_connect(info.path.text, &why_not) : -1;
    if (socket >= 0) {
        channel_open(&link->channel, socket, LONGEST_EVENT);
        channel_send_request(&link->channel, &(Request){.command = "watch"});
    } else {
        link->is_behind = true;
        TEXT_COPY(link->host, info.alive ? info.host : "");
    }
    if (connects && socket < 0) {
        TEXT_COPY(link->refusal.text, why_not.text);
    }
    run_info_free(&info);
    return link;
}

static void reap(Link *link)
{
    if (link->child && waitpid(link->child, NULL, WNOHANG) != 0) {
        link->child = 0;
    }
}

void link_close(Link *link)
{
    if (!link) {
        return;
    }
    if (link->channel.socket >= 0) {
        channel_close(&link->channel);
    }
    reap(link);
    history_free(link->history);
    board_free(&link->board);
    free(link);
}

bool link_is_live(const Link *link)
{
    return link && link->channel.socket >= 0;
}

void link_command(Link *link, const char *command)
{
    if (link_is_live(link)) {
        link->sent++;
        channel_send_request(&link->channel, &(Request){.command = command});
    }
}

void link_set(Link *link, const char *key, const char *value)
{
    if (link_is_live(link)) {
        link->sent++;
        Request request = {"set", key, record_make_lines(value)};
        channel_send_request(&link->channel, &request);
        json_decref(request.value);
    }
}

static void take_logged(void *history, const Event *event)
{
    history_add(history, event);
}

static void take_stored_view(void *history, const Event *view)
{
    if (view->kind != EVENT_DIVERGED) {
        history_add(history, view);
    }
}

static void note_crash(Link *link)
{
    EndEvent end = {.reason = "crashed", .text = "the run's process ended without a word"};
    history_add(link->history, &(Event){EVENT_END, .end = end});
}

static void read_log(Link *link)
{
    int64_t before = link->log_offset;
    int64_t limit = before + LOG_BYTES_PER_TURN;
    Path log = path_join(link->folder.text, RUN_EVENTS);
    journal_read(log.text, &link->log_offset,
                 link->log_limit < 0 ? limit : smaller(limit, link->log_limit), take_logged,
                 link->history);
    link->is_behind = link->log_offset > before;
    if (link->is_behind || link_is_live(link)) {
        return;
    }
    views_read(path_join(link->folder.text, RUN_VIEWS).text, take_stored_view, link->history);
    board_read(&link->board, link->folder.text);
    link->next_look_at = clock_now() + FOLLOW_SECONDS;
    if (!*link->host && !link->history->latest.has[EVENT_END]) {
        note_crash(link);
    }
}

static void look_again(Link *link)
{
    RunInfo info;
    Error ignored;
    if (run_find(&info, link->folder.text, &ignored)) {
        TEXT_COPY(link->host, info.alive ? info.host : "");
        run_info_free(&info);
    }
    link->is_behind = true;
}

static void take_sent(Link *link, const Event *event)
{
    if (event->kind == EVENT_HELLO) {
        link->folder = path_format("%s", event->hello.run_dir);
        link->log_limit = event->hello.log_bytes;
        link->stops_if_left_paused = event->hello.has_no_terminal;
        link->is_behind = true;
        board_read(&link->board, link->folder.text);
    } else if (event->kind == EVENT_REPLY) {
        link->answered++;
        latest_forget(&link->history->latest, EVENT_PROGRESS);
        if (!event->reply.ok) {
            TEXT_COPY(link->refusal.text, event->reply.text);
        }
    } else if (!board_add(&link->board, event)) {
        link->heard_the_end |= event->kind == EVENT_END;
        history_add(link->history, event);
    }
}

static bool read_channel(Link *link)
{
    channel_flush(&link->channel);
    int count = 0;
    Event *event = NULL;
    while (!link->is_behind && (event = channel_receive_event(&link->channel))) {
        take_sent(link, event);
        event_free(event);
        /* Events may be left in the channel's buffer, where poll() does not see them. */
        link->is_behind |= ++count == EVENTS_PER_TURN;
    }
    if (link->is_behind || !link->channel.ended) {
        return count > 0;
    }
    channel_close(&link->channel);
    link->channel.socket = -1;
    link->answered = link->sent;
    bool was_turned_away = link->log_limit < 0 && *link->refusal.text;
    if (was_turned_away) {
        look_again(link);
    } else if (!link->heard_the_end) {
        note_crash(link);
    }
    return true;
}

bool link_pump(Link *link)
{
    if (*link->host && !link->is_behind && clock_now() >= link->next_look_at) {
        look_again(link);
    }
    bool was_behind = link->is_behind;
    if (was_behind) {
        read_log(link);
    }
    if (!link_is_live(link)) {
        reap(link);
        return was_behind;
    }
    return (!link->is_behind && read_channel(link)) || was_behind;
}

double link_seconds_to_wait(const Link *link)
{
    if (link->is_behind) {
        return 0;
    }
    bool awaits_exit = link->child && !link_is_live(link);
    return *link->host || awaits_exit ? FOLLOW_SECONDS : INFINITY;
}
