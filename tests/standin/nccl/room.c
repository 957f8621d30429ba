/* See room.h. */
#include "room.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_PREFIX "standin-nccl-"

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const ncclUniqueId *id)
{
    const char *folder = getenv("TMPDIR");
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%.*s", folder && *folder ? folder : P_tmpdir,
             NCCL_UNIQUE_ID_BYTES, id->internal);
    return path;
}

ncclUniqueId room_name_new(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    ncclUniqueId id = {{0}};
    snprintf(id.internal, sizeof id.internal, NAME_PREFIX "%d-%ld.%ld", getpid(), now.tv_sec,
             now.tv_nsec);
    return id;
}

struct room *room_enter(const ncclUniqueId *id)
{
    if (strncmp(id->internal, NAME_PREFIX, strlen(NAME_PREFIX)) != 0) {
        return NULL;
    }
    const int file = open(path_of(id).text, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) {
        return NULL;
    }
    void *room = ftruncate(file, sizeof(struct room)) == 0
                     ? mmap(NULL, sizeof(struct room), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
    close(file);
    return room == MAP_FAILED ? NULL : room;
}

void room_leave(struct room *room)
{
    munmap(room, sizeof *room);
}

void room_shut(const ncclUniqueId *id)
{
    unlink(path_of(id).text);
}
