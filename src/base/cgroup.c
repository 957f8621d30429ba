#include "base/cgroup.h"

#include "base/file.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Reads a limit from one group's folder. Anything but a number from 0 up means that it has none. */
typedef double (*ReadLimit)(const char *folder);

static double number_in(const char *folder, const char *name, const char *label)
{
    return file_find_number(path_join(folder, name).text, label);
}

static double cores_in_version_1(const char *folder)
{
    return number_in(folder, "cpu.cfs_quota_us", "") / number_in(folder, "cpu.cfs_period_us", "");
}

static double cores_in_version_2(const char *folder)
{
    Phrase line = file_find_line(path_join(folder, "cpu.max").text, "");
    char *period = NULL;
    double quota = strtod(line.text, &period);
    return quota / strtod(period, NULL);
}

static double bytes_left(double limit, double used)
{
    return used > limit ? 0 : limit - used;
}

static double bytes_in_version_1(const char *folder)
{
    return bytes_left(number_in(folder, "memory.limit_in_bytes", ""),
                      number_in(folder, "memory.stat", "total_rss "));
}

static double bytes_in_version_2(const char *folder)
{
    return bytes_left(number_in(folder, "memory.max", ""),
                      number_in(folder, "memory.stat", "anon "));
}

/* A container sees its own group at the mount point, whatever the group is called. */
static double tightest_above(Path mount, const char *group, ReadLimit read_limit)
{
    Path folder = path_format("%s%s", mount.text, group);
    double tightest = INFINITY;
    while (strlen(folder.text) >= strlen(mount.text)) {
        double limit = read_limit(folder.text);
        tightest = limit >= 0 ? fmin(tightest, limit) : tightest;
        *strrchr(folder.text, '/') = '\0';
    }
    return tightest;
}

/* Lines are NUMBER:CONTROLLERS:GROUP, and version 2's has no controllers. */
static double tightest_limit(const char *root, const char *controller, ReadLimit version_1,
                             ReadLimit version_2)
{
    FILE *groups = fopen(path_format("%s/proc/self/cgroup", root).text, "re");
    if (!groups) {
        return INFINITY;
    }
    double tightest = INFINITY;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && !*controllers) {
            Path mount = path_format("%s/sys/fs/cgroup", root);
            tightest = fmin(tightest, tightest_above(mount, group, version_2));
        } else if (group && strstr(text_label(",%s,", controllers).text,
                                   text_label(",%s,", controller).text)) {
            Path mount = path_format("%s/sys/fs/cgroup/%s", root, controller);
            tightest = fmin(tightest, tightest_above(mount, group, version_1));
        }
    }
    fclose(groups);
    return tightest;
}

double cgroup_cores(const char *root)
{
    return tightest_limit(root, "cpu", cores_in_version_1, cores_in_version_2);
}

double cgroup_free_bytes(const char *root)
{
    return tightest_limit(root, "memory", bytes_in_version_1, bytes_in_version_2);
}
