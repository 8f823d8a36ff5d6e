/* The CPU backend's threads, and how many it chooses. */
#include "support/support.h"

#include "cpu/topology.h"
#include "cpu/workers.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *root, const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(test_format("%s/%.*s", root, (int)(slash - path), path), 0700);
    test_write(root, path, text, strlen(text));
}

/* 8 cores with two threads each, of which the first `allowed` threads may be used. */
static uint32_t cores_with(const char *root, int allowed)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < allowed; cpu++) {
        CPU_SET(cpu, &set);
        put(root, test_format("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu),
            test_format("%d,%d\n", cpu % 8, cpu % 8 + 8));
    }
    return cpu_usable_cores(root, &set);
}

START_TEST(least_of_cores_affinity_and_quota)
{
    const char *root = test_folder();
    ck_assert_uint_eq(cores_with(root, 16), 8);
    ck_assert_uint_eq(cores_with(root, 3), 3);
    put(root, "proc/self/cgroup", "0::/outer/inner\n");
    put(root, "sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    ck_assert_uint_eq(cores_with(root, 16), 8);
    put(root, "sys/fs/cgroup/outer/cpu.max", "400000 100000\n");
    ck_assert_uint_eq(cores_with(root, 16), 4);
    ck_assert_uint_eq(cores_with(root, 3), 3);
    put(root, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    ck_assert_uint_eq(cores_with(root, 16), 1);
}

START_TEST(quota_of_the_older_cgroups)
{
    const char *root = test_folder();
    put(root, "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    ck_assert_uint_eq(cores_with(root, 16), 8);
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    ck_assert_uint_eq(cores_with(root, 16), 4);
}

static void count_task(const void *job, uint32_t task, uint32_t worker)
{
    (void)worker;
    ((uint32_t *)job)[task]++;
}

START_TEST(every_task_runs_once)
{
    const omni_host host = {sizeof host, om_alloc,        om_free,        om_map,
                            om_unmap,    om_thread_start, om_thread_join, om_thread_forget};
    cpu_workers *workers = cpu_workers_create(&host, 1 + 3 * _i);
    uint64_t seed = _i;
    for (int step = 0; step < 20; step++) {
        ck_assert(cpu_workers_begin(workers));
        uint32_t runs[50] = {0}, wanted[50] = {0};
        for (int job = 0; job < 500; job++) {
            uint32_t count = test_random(&seed) % 50;
            cpu_workers_run(workers, count_task, runs, count);
            while (count)
                wanted[--count]++;
        }
        ck_assert_mem_eq(runs, wanted, sizeof runs);
        cpu_workers_end(workers);
        usleep(step % 4 ? 0 : 10000); /* long enough for them to sleep */
    }
    cpu_workers_destroy(workers);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, least_of_cores_affinity_and_quota);
    tcase_add_test(tests, quota_of_the_older_cgroups);
    tcase_add_loop_test(tests, every_task_runs_once, 0, 3);
}
