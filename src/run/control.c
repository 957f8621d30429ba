#include "run/control.h"

#include "run/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    PENDING_CONNECTIONS = 32
};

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
