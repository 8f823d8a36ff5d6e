#include "base/system.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The default stack may be small, with musl or by the host's choice. */
enum { HUGE_PAGE = 2 << 20, LEAST_STACK = 1 << 20 };

void *om_alloc(size_t count, size_t size)
{
    return count && size ? calloc(count, size) : calloc(1, 1);
}

void *om_realloc(void *memory, size_t count, size_t size)
{
    return count && size ? reallocarray(memory, count, size) : realloc(memory, 1);
}

void om_free(void *memory)
{
    free(memory);
}

static size_t mapped_size(size_t bytes)
{
    return (bytes / HUGE_PAGE + 1) * HUGE_PAGE;
}

/* Aligned to huge pages, which spare a stream of weights its TLB misses. */
void *om_map(size_t bytes)
{
    if (bytes > SIZE_MAX / 2)
        return NULL;
    size_t size = mapped_size(bytes);
    char *wide = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + size, HUGE_PAGE - lead);
    if (bytes >= HUGE_PAGE)
        madvise(wide + lead, size, MADV_HUGEPAGE);
    return wide + lead;
}

void om_unmap(void *memory, size_t bytes)
{
    if (memory)
        munmap(memory, mapped_size(bytes));
}

ssize_t om_pread(int fd, void *buffer, size_t bytes, uint64_t offset)
{
    return pread(fd, buffer, bytes, (off_t)offset);
}

struct omni_thread {
    pthread_t id;
    void (*run)(void *);
    void *argument;
};

static void *thread_main(void *self)
{
    omni_thread *thread = self;
    thread->run(thread->argument);
    return NULL;
}

omni_thread *om_thread_start(void (*run)(void *), void *argument)
{
    omni_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    thread->run = run;
    thread->argument = argument;
    pthread_attr_t attributes;
    size_t stack;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &stack);
    pthread_attr_setstacksize(&attributes, stack > LEAST_STACK ? stack : LEAST_STACK);
    /* The host's signals are for the host's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&thread->id, &attributes, thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (failed) {
        free(thread);
        return NULL;
    }
    return thread;
}

void om_thread_join(omni_thread *thread)
{
    pthread_join(thread->id, NULL);
    free(thread);
}

void om_thread_forget(omni_thread *thread)
{
    free(thread);
}
