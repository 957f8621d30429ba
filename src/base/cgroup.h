/* Limits that a container, a job scheduler or systemd has put on this process.
 *
 * A limit may be on the process's own control group or on any above it, in version 1 or 2. `root`
 * stands before /proc and /sys, and is "" outside tests. */
#ifndef BASE_CGROUP_H
#define BASE_CGROUP_H

/* Both are infinite where there is no limit. */
double cgroup_cores(const char *root);
double cgroup_free_bytes(const char *root); /* cached files count as free */

#endif
