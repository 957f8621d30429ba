/* Where each rank runs, from what each says of itself. */
#ifndef RANKS_PLACES_H
#define RANKS_PLACES_H

#include "ranks/ranks.h"

#include <sched.h>
#include <sys/types.h>

typedef struct {
    char host[MAX_HOST_NAME];
    ino_t process_namespace;
    pid_t process;
    int host_cores;
    cpu_set_t allowed_cores;
    double quota; /* of its control group, in cores; ranks on one host are taken to share it */
} Member;

Member member_describe_self(void);

/* Whether `own` sees the other's process under the number that the other gives. */
bool member_is_in_sight(const Member *own, const Member *other);

RankPlace member_place(const Member *members, int count, int rank);

#endif
