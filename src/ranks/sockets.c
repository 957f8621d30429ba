#include "ranks/sockets.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/own_program.h"
#include "ranks/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child's rank, the count of ranks, rank 0's process, and its end of each lane. */
#define INHERITANCE_VARIABLE "NNTUI_SPAWNED_RANK"
#define INHERITANCE_FORMAT "%d,%d,%d,%d,%d"
#define INHERITANCE_FIELDS 5

#define EXIT_SECONDS 10.0 /* for children that are ending, or have been killed */
#define REAPING_INTERVAL 0.002

typedef struct {
    int socket;
    int moved[DIRECTION_COUNT]; /* bytes of the pending parcel */
} Line;

typedef struct {
    pid_t process; /* 0 if there is none, or no longer */
    Line lines[LANE_COUNT];
} Relative;

typedef struct {
    Transport transport;
    Relative *relatives; /* by rank */
} Family;

static Delivery move(Transport *transport, Parcel parcel)
{
    Line *line = &((Family *)transport)->relatives[parcel.peer].lines[parcel.lane];
    int *moved = &line->moved[parcel.direction];
    while (*moved < parcel.bytes) {
        char *rest = (char *)parcel.data + *moved;
        size_t wanted = (size_t)(parcel.bytes - *moved);
        ssize_t bytes = parcel.direction == OUTWARD ? send(line->socket, rest, wanted, MSG_NOSIGNAL)
                                                    : recv(line->socket, rest, wanted, 0);
        if (bytes <= 0) {
            return bytes < 0 && errno == EAGAIN ? DELIVERY_PENDING : DELIVERY_BROKEN;
        }
        *moved += (int)bytes;
    }
    *moved = 0;
    return DELIVERY_DONE;
}

static void reap_children(Family *family)
{
    double deadline = clock_now() + EXIT_SECONDS;
    for (int rank = 1; rank < family->transport.count; rank++) {
        pid_t *child = &family->relatives[rank].process;
        while (*child && clock_now() < deadline) {
            if (waitpid(*child, NULL, WNOHANG) != 0) {
                *child = 0;
            } else {
                clock_sleep(REAPING_INTERVAL);
            }
        }
    }
}

static void kill_children(Family *family)
{
    for (int rank = 1; rank < family->transport.count; rank++) {
        if (family->relatives[rank].process) {
            kill(family->relatives[rank].process, SIGKILL);
        }
    }
    reap_children(family);
}

static void close_lines(const Relative *relative)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (relative->lines[lane].socket >= 0) {
            close(relative->lines[lane].socket);
        }
    }
}

static void free_family(Family *family)
{
    for (int rank = 0; rank < family->transport.count; rank++) {
        close_lines(&family->relatives[rank]);
    }
    free(family->relatives);
    free(family);
}

static void close_family(Transport *transport)
{
    Family *family = (Family *)transport;
    reap_children(family);
    kill_children(family);
    free_family(family);
}

/* A child ends rank 0, whereupon the other children end themselves. */
static void abort_family(Transport *transport, int status)
{
    (void)status;
    Family *family = (Family *)transport;
    if (transport->own > 0 && getppid() == family->relatives[0].process) {
        kill(getppid(), SIGKILL);
    }
    kill_children(family);
    free_family(family);
}

static Relative unconnected(void)
{
    return (Relative){.lines = {{.socket = -1}, {.socket = -1}}};
}

static Family *new_family(int own, int count)
{
    Family *family = NEW(Family);
    family->transport = (Transport){
        .own = own, .count = count, .move = move, .close = close_family, .abort = abort_family};
    family->relatives = memory_new((size_t)count, sizeof(Relative));
    for (int rank = 0; rank < count; rank++) {
        family->relatives[rank] = unconnected();
    }
    return family;
}

/* This process's arguments, followed by NULL. */
static Listing own_arguments(void)
{
    Listing words = {0};
    FILE *stream = fopen("/proc/self/cmdline", "re");
    char *word = NULL;
    size_t capacity = 0;
    while (stream && getdelim(&word, &capacity, '\0', stream) > 0) {
        *APPEND(words.names, words.count) = memory_copy_text(word);
    }
    *APPEND(words.names, words.count) = NULL;
    free(word);
    if (stream) {
        fclose(stream);
    }
    return words;
}

static char **environment_with(char *entry)
{
    size_t count = 0;
    while (environ[count]) {
        count++;
    }
    char **entries = memory_new(count + 2, sizeof *entries);
    entries[0] = entry;
    memcpy(entries + 1, environ, count * sizeof *entries);
    return entries;
}

/* Children stay in rank 0's process group, so that Ctrl-Z stops them with it. What a library prints
 * in them must not get into the run's output. Returns an error number. */
static int start_process(pid_t *child, const Relative *ends, char **environment)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        int socket = ends->lines[lane].socket;
        posix_spawn_file_actions_adddup2(&actions, socket, socket); /* keeps it open */
    }

    sigset_t held = signals_of_followers();
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &held);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    Listing words = own_arguments();
    int failure =
        posix_spawn(child, own_program().text, &actions, &attributes, words.names, environment);
    listing_free(&words);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Returns an error number. */
static int connect_lines(Relative *near, Relative *far)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) {
            return errno;
        }
        near->lines[lane].socket = ends[0];
        far->lines[lane].socket = ends[1];
    }
    return 0;
}

static bool start_child(Family *family, int rank, Error *error)
{
    Relative *child = &family->relatives[rank];
    Relative ends = unconnected();
    int failure = connect_lines(child, &ends);
    if (!failure) {
        Label entry =
            text_label(INHERITANCE_VARIABLE "=" INHERITANCE_FORMAT, rank, family->transport.count,
                       getpid(), ends.lines[LANE_DATA].socket, ends.lines[LANE_WATCH].socket);
        char **environment = environment_with(entry.text);
        failure = start_process(&child->process, &ends, environment);
        free(environment);
    }
    close_lines(&ends);
    return !failure || error_failed(error, "cannot start rank %d: %s", rank, strerror(failure));
}

Transport *sockets_spawn(int count, Error *error)
{
    Family *family = new_family(0, count);
    for (int rank = 1; rank < count; rank++) {
        if (!start_child(family, rank, error)) {
            abort_family(&family->transport, 0);
            return NULL;
        }
    }
    return &family->transport;
}

Transport *sockets_inherit(void)
{
    int own = 0;
    int count = 0;
    Relative parent = unconnected();
    int fields =
        sscanf(text_or_empty(getenv(INHERITANCE_VARIABLE)), INHERITANCE_FORMAT, &own, &count,
               &parent.process, &parent.lines[LANE_DATA].socket, &parent.lines[LANE_WATCH].socket);
    if (fields != INHERITANCE_FIELDS || own < 1 || own >= count) {
        return NULL;
    }
    unsetenv(INHERITANCE_VARIABLE);
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        fcntl(parent.lines[lane].socket, F_SETFD, FD_CLOEXEC);
    }

    /* The watchdog ends a child whose parent has died, so a stopped one must be woken for that.
     * This signal also comes when just the spawning thread ends, and then does no harm. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);

    Family *family = new_family(own, count);
    family->relatives[0] = parent;
    return &family->transport;
}
