#include "cpu/workers.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE = 128, /* apart enough that neither sharing nor pair prefetch joins two counters */
    SPINS_PER_YIELD = 512,      /* some microseconds */
    AWAKE_NANOSECONDS = 2000000 /* outlasts the gap between two steps of a generation */
};

typedef struct {
    /* Its unclaimed tasks: the first in the low half, and the end in the high half. A claim that
     * succeeds keeps the current job alive, so a worker reads the job only after claiming. */
    _Alignas(LINE) _Atomic uint64_t share;
    cpu_workers *all;
    omni_thread *thread;
} worker;

struct cpu_workers {
    const omni_host *host;
    uint32_t count;
    _Atomic pid_t process; /* that the threads belong to; negative while that changes */
    pthread_mutex_t lock;
    fenv_t caller_environment;

    _Alignas(LINE) _Atomic uint32_t epoch; /* counts jobs */
    cpu_task *task;
    const void *job;
    atomic_int caller_cpu;
    atomic_bool quit;

    _Alignas(LINE) _Atomic uint32_t finished; /* tasks, over all jobs */
    _Alignas(LINE) _Atomic uint32_t sleepers;
    uint32_t issued;
    worker workers[];
};

static size_t workers_bytes(uint32_t count)
{
    return sizeof(cpu_workers) + count * sizeof(worker);
}

/* True each time that it has offered the core to other threads. */
static bool relax(uint32_t *spins)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* `yield` takes no time on a core that runs one thread */
#endif
    if (++*spins % SPINS_PER_YIELD)
        return false;
    sched_yield();
    return true;
}

/* The owner takes half of what is left from the front, and helpers a quarter from the back. So claims
 * are few, and each thread reads on through memory. Returns how many it took. */
static uint32_t claim(worker *from, bool own, uint32_t *first)
{
    uint64_t share = atomic_load_explicit(&from->share, memory_order_relaxed);
    while ((uint32_t)share != share >> 32) {
        uint32_t end = share >> 32, count = divide_up(end - (uint32_t)share, own ? 2 : 4);
        *first = own ? (uint32_t)share : end - count;
        if (atomic_compare_exchange_weak_explicit(
                &from->share, &share, own ? share + count : share - ((uint64_t)count << 32),
                memory_order_acquire, memory_order_relaxed))
            return count;
    }
    return 0;
}

static void work(cpu_workers *all, uint32_t self)
{
    uint32_t done = 0;
    for (uint32_t i = 0, first, count; i < all->count; i++)
        for (; (count = claim(&all->workers[(self + i) % all->count], i == 0, &first)); done += count)
            for (uint32_t task = first; task < first + count; task++)
                all->task(all->job, task, self);
    if (done)
        atomic_fetch_add_explicit(&all->finished, done, memory_order_release);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static uint32_t await_job(cpu_workers *all, uint32_t seen)
{
    int64_t idle_since = 0;
    for (uint32_t spins = 0;;) {
        uint32_t epoch = atomic_load_explicit(&all->epoch, memory_order_acquire);
        if (epoch != seen)
            return epoch;
        if (!relax(&spins))
            continue;
        if (!idle_since)
            idle_since = now();
        if (now() - idle_since > AWAKE_NANOSECONDS) {
            all->sleepers++;
            syscall(SYS_futex, &all->epoch, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            all->sleepers--;
        }
    }
}

static void announce(cpu_workers *all)
{
    all->epoch++;
    if (all->sleepers)
        syscall(SYS_futex, &all->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* The kernel tends to wake a thread on its waker's core, and can take long to part them. */
static void leave_cpu(int cpu, uint32_t threads)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) || (uint32_t)CPU_COUNT(&allowed) < threads)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static void worker_main(void *argument)
{
    worker *self = argument;
    cpu_workers *all = self->all;
    int left = -1; /* tried once for each core that the caller is seen on */
    for (uint32_t epoch = all->epoch; !all->quit; epoch = await_job(all, epoch)) {
        int cpu = atomic_load_explicit(&all->caller_cpu, memory_order_relaxed);
        if (cpu != sched_getcpu())
            left = -1;
        else if (cpu != left)
            leave_cpu(left = cpu, all->count);
        work(all, self - all->workers);
    }
}

cpu_workers *cpu_workers_create(const omni_host *host, uint32_t count)
{
    cpu_workers *all = host->map(workers_bytes(count));
    if (!all)
        return NULL;
    all->host = host;
    all->count = count;
    all->process = getpid();
    pthread_mutex_init(&all->lock, NULL);
    for (uint32_t i = 0; i < count; i++)
        all->workers[i].all = all;
    return all;
}

/* The child of a fork has none of the threads, and the lock as some other thread may have left it. */
static void adopt_process(cpu_workers *all)
{
    pid_t self = getpid();
    for (pid_t seen; (seen = all->process) != self;) {
        if (seen == -self || !atomic_compare_exchange_strong(&all->process, &seen, -self))
            continue;
        for (worker *each = all->workers; each < all->workers + all->count; each++) {
            if (each->thread)
                all->host->thread_forget(each->thread);
            each->thread = NULL;
            each->share = 0;
        }
        all->sleepers = all->finished = all->issued = 0;
        pthread_mutex_init(&all->lock, NULL);
        all->process = self;
    }
}

void cpu_workers_destroy(cpu_workers *all)
{
    adopt_process(all);
    all->quit = true;
    announce(all);
    for (worker *each = all->workers; each < all->workers + all->count; each++)
        if (each->thread)
            all->host->thread_join(each->thread);
    pthread_mutex_destroy(&all->lock);
    all->host->unmap(all, workers_bytes(all->count));
}

bool cpu_workers_begin(cpu_workers *all)
{
    adopt_process(all);
    pthread_mutex_lock(&all->lock);
    /* Every worker must round alike, whatever modes the host has set. New threads inherit this. */
    fegetenv(&all->caller_environment);
    fesetenv(FE_DFL_ENV);
    atomic_store_explicit(&all->caller_cpu, sched_getcpu(), memory_order_relaxed);
    for (worker *each = all->workers + 1; each < all->workers + all->count; each++) {
        if (!each->thread)
            each->thread = all->host->thread_start(worker_main, each);
        if (!each->thread) {
            cpu_workers_end(all);
            return false;
        }
    }
    return true;
}

void cpu_workers_end(cpu_workers *all)
{
    fesetenv(&all->caller_environment);
    pthread_mutex_unlock(&all->lock);
}

void cpu_workers_run(cpu_workers *all, cpu_task *task, const void *job, uint32_t count)
{
    if (count <= 1 || all->count == 1) {
        for (uint32_t i = 0; i < count; i++)
            task(job, i, 0);
        return;
    }
    all->task = task;
    all->job = job;
    all->issued += count;
    for (uint64_t i = 0; i < all->count; i++) {
        uint64_t first = divide_up(i * count, all->count),
                 end = divide_up((i + 1) * count, all->count);
        atomic_store_explicit(&all->workers[i].share, first | end << 32, memory_order_release);
    }
    announce(all);
    work(all, 0);
    for (uint32_t spins = 0;
         atomic_load_explicit(&all->finished, memory_order_acquire) != all->issued;)
        relax(&spins);
}
