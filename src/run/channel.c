#include "run/channel.h"

#include "base/memory.h"
#include "base/text.h"
#include "run/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    READ_BYTES = 16384,
    PENDING_CONNECTIONS = 32
};

static size_t queued(const ByteQueue *queue)
{
    return queue->end - queue->start;
}

/* Returns room for `bytes` more at the end. */
static char *make_room(ByteQueue *queue, size_t bytes)
{
    size_t used = queued(queue);
    if (!queue->data || queue->end + bytes > queue->capacity) {
        size_t capacity = 2 * (used + bytes);
        char *data = memory_new(capacity, 1);
        if (queue->data) {
            memcpy(data, queue->data + queue->start, used);
        }
        free(queue->data);
        *queue = (ByteQueue){data, 0, used, capacity};
    }
    return queue->data + queue->end;
}

static void consume(ByteQueue *queue, size_t bytes)
{
    queue->start += bytes;
    if (queue->start == queue->end) {
        queue->start = queue->end = 0;
    }
}

void channel_open(Channel *channel, int socket, size_t longest_line)
{
    *channel = (Channel){.socket = socket, .longest_line = longest_line};
}

void channel_close(Channel *channel)
{
    if (channel->socket >= 0) {
        close(channel->socket);
    }
    free(channel->incoming.data);
    free(channel->outgoing.data);
    *channel = (Channel){.socket = -1, .ended = true};
}

void channel_flush(Channel *channel)
{
    ByteQueue *queue = &channel->outgoing;
    while (queued(queue) > 0) {
        ssize_t sent = send(channel->socket, queue->data + queue->start, queued(queue),
                            MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
            return;
        }
        consume(queue, sent < 0 ? queued(queue) : (size_t)sent);
    }
}

void channel_send(Channel *channel, const json_t *record)
{
    char *line = record_line(record);
    size_t length = strlen(line) + 1;
    line[length - 1] = '\n';
    memcpy(make_room(&channel->outgoing, length), line, length);
    channel->outgoing.end += length;
    free(line);
    channel_flush(channel);
}

size_t channel_backlog(const Channel *channel)
{
    return queued(&channel->outgoing);
}

json_t *channel_receive(Channel *channel)
{
    ByteQueue *queue = &channel->incoming;
    for (;;) {
        const char *start = queue->data ? queue->data + queue->start : NULL;
        const char *line_end = start ? memchr(start, '\n', queued(queue)) : NULL;
        if (line_end) {
            json_t *record = json_loadb(start, (size_t)(line_end - start), 0, NULL);
            consume(queue, (size_t)(line_end + 1 - start));
            return record ? record : json_object();
        }
        channel->ended |= queued(queue) > channel->longest_line;
        if (channel->ended) {
            return NULL;
        }

        ssize_t count =
            recv(channel->socket, make_room(queue, READ_BYTES), READ_BYTES, MSG_DONTWAIT);
        if (count <= 0) {
            channel->ended = count == 0 || (errno != EAGAIN && errno != EINTR);
            return NULL;
        }
        queue->end += (size_t)count;
    }
}

void channel_wait(Channel *channel, double seconds)
{
    struct pollfd watched = {channel->socket, channel_backlog(channel) ? POLLOUT : POLLIN, 0};
    poll(&watched, 1, (int)(seconds * 1000));
    channel_flush(channel);
}

/* A socket's address holds about a hundred bytes, so the folder is named by a descriptor. */
static int open_socket(const char *run_folder, bool listens)
{
    int folder = open(run_folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return -1;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/" RUN_SOCKET, folder);
    const struct sockaddr *generic = (const struct sockaddr *)&address;

    int endpoint = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ready = endpoint >= 0;
    if (ready && listens) {
        unlink(address.sun_path);
        ready = bind(endpoint, generic, sizeof address) == 0 &&
                chmod(address.sun_path, 0600) == 0 && listen(endpoint, PENDING_CONNECTIONS) == 0;
    } else if (ready) {
        ready = connect(endpoint, generic, sizeof address) == 0;
    }

    int cause = errno;
    close(folder);
    if (!ready && endpoint >= 0) {
        close(endpoint);
    }
    errno = cause;
    return ready ? endpoint : -1;
}

int control_listen(const char *run_folder, Error *error)
{
    int listener = open_socket(run_folder, true);
    if (listener < 0) {
        error_set(error, ERROR_FAILED,
                  "attach, set and stop will not reach this run: no socket in %s: %m", run_folder);
    }
    return listener;
}

int control_accept(int listener)
{
    int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    if (client >= 0 &&
        (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())) {
        close(client);
        return -1;
    }
    return client;
}

int control_connect(const char *run_folder, Error *error)
{
    int client = open_socket(run_folder, false);
    if (client < 0) {
        error_set(error, ERROR_INPUT, "cannot reach the run in %s: %m", run_folder);
    }
    return client;
}
