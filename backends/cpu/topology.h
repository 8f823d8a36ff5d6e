#ifndef CPU_TOPOLOGY_H
#define CPU_TOPOLOGY_H

#include <sched.h>
#include <stdint.h>

/* The least of the physical cores among `allowed` and the cgroup's CPU quota. `root` goes before
 * /proc and /sys, and is empty outside the tests. */
uint32_t cpu_usable_cores(const char *root, const cpu_set_t *allowed);

#endif
