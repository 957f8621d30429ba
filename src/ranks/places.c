#include "ranks/places.h"

#include "base/cgroup.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <omp.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define ROUNDING 1e-6 /* so that three thirds of a core are a core */

/* With OMP_PROC_BIND, OpenMP has bound this thread to the first of its places already. */
static void add_openmp_places(cpu_set_t *cores)
{
    for (int place = 0; place < omp_get_num_places(); place++) {
        int count = omp_get_place_num_procs(place);
        int *numbers = memory_new((size_t)count, sizeof *numbers);
        omp_get_place_proc_ids(place, numbers);
        for (int i = 0; i < count; i++) {
            CPU_SET(numbers[i], cores);
        }
        free(numbers);
    }
}

Member member_describe_self(void)
{
    Member member = {0};
    struct utsname system;
    uname(&system);
    TEXT_COPY(member.host, system.nodename);

    struct stat status;
    member.process = getpid();
    member.process_namespace = stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;

    sched_getaffinity(0, sizeof member.allowed_cores, &member.allowed_cores);
    add_openmp_places(&member.allowed_cores);
    member.host_cores = (int)sysconf(_SC_NPROCESSORS_ONLN);
    member.quota = cgroup_cores("");
    return member;
}

bool member_is_in_sight(const Member *own, const Member *other)
{
    return text_equal(own->host, other->host) && own->process_namespace != 0 &&
           own->process_namespace == other->process_namespace;
}

/* `users` counts, for each core, the host's ranks that may run on it. */
static double share_of_cores(const Member *member, const int *users)
{
    double cores = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        cores += CPU_ISSET(core, &member->allowed_cores) ? 1.0 / users[core] : 0;
    }
    return cores;
}

RankPlace member_place(const Member *members, int count, int rank)
{
    const Member *member = &members[rank];
    RankPlace place = {0};
    TEXT_COPY(place.host, member->host);
    int users[CPU_SETSIZE] = {0};
    for (int other = 0; other < count; other++) {
        if (!text_equal(members[other].host, member->host)) {
            continue;
        }
        place.local_rank += other < rank;
        place.local_count++;
        for (int core = 0; core < CPU_SETSIZE; core++) {
            users[core] += CPU_ISSET(core, &members[other].allowed_cores) != 0;
        }
    }

    double quota = round(member->quota) / place.local_count;
    place.cores = (int)fmax(1, fmin(share_of_cores(member, users), quota) + ROUNDING);
    place.is_pinned = CPU_COUNT(&member->allowed_cores) == 1 &&
                      fmin((double)member->host_cores / place.local_count, quota) >= 2;
    return place;
}
