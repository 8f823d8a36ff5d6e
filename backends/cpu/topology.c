#include "cpu/topology.h"

#include "common/common.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* Number `index` on a file's first line, or -1. */
static long read_number(const char *folder, const char *name, int index)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return -1;
    char line[64];
    char *at = fgets(line, sizeof line, file), *end;
    fclose(file);
    long number = -1;
    for (int i = 0; at && i <= index; i++, at = end) {
        number = strtol(at, &end, 10);
        if (end == at)
            return -1;
    }
    return number;
}

static long physical_cores(const char *root, const cpu_set_t *allowed)
{
    cpu_set_t cores; /* each under the number of its first thread */
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, allowed))
            continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                 cpu);
        long first = read_number(root, name, 0);
        CPU_SET(first < 0 ? cpu : first, &cores);
    }
    return CPU_COUNT(&cores);
}

/* The tightest quota of a cgroup and its ancestors, in whole cores. A container sees its own cgroup
 * at the top of the hierarchy, whatever path it is given. */
static long tightest_quota(const char *root, bool unified, const char *cgroup)
{
    char folder[PATH_MAX];
    int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, unified ? "" : "/cpu");
    if (top >= PATH_MAX)
        return LONG_MAX;
    snprintf(folder + top, sizeof folder - top, "%s", cgroup);
    long cores = LONG_MAX;
    for (;;) {
        long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
        long period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
        if (quota > 0 && period > 0)
            cores = MIN(cores, quota / period);
        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return cores;
        *slash = 0;
    }
}

uint32_t cpu_usable_cores(const char *root, const cpu_set_t *allowed)
{
    long cores = physical_cores(root, allowed);
    FILE *file = open_in(root, "proc/self/cgroup");
    /* Each line is "id:controllers:path", with no controllers in the unified hierarchy. */
    for (char line[1024]; file && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        bool unified = cgroup && !*controllers, limits_cpu = unified;
        while (cgroup && controllers)
            limits_cpu |= strcmp(strsep(&controllers, ","), "cpu") == 0;
        long quota = limits_cpu ? tightest_quota(root, unified, cgroup) : LONG_MAX;
        cores = MIN(cores, quota);
    }
    if (file)
        fclose(file);
    return MAX(cores, 1);
}
