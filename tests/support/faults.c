/* Stands between the library and base/system.h, by the linker's --wrap. The counters are relaxed, so
 * that they hide no race from ThreadSanitizer. */
#include "support.h"

#include <errno.h>
#include <limits.h>

static atomic_long calls, first_failing, last_failing, live;

static long add(atomic_long *counter, long amount)
{
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

static void fail_calls(long first, long last)
{
    last_failing = 0;
    calls = 0;
    first_failing = first;
    last_failing = last;
}

void test_fail_call(long n)
{
    fail_calls(n, n);
}

void test_fail_from(long n)
{
    fail_calls(n, LONG_MAX);
}

long test_call_count(void)
{
    return calls;
}

bool test_call_fails(void)
{
    long number = add(&calls, 1);
    return number >= add(&first_failing, 0) && number <= add(&last_failing, 0);
}

long test_live_count(void)
{
    return live;
}

/* `is_new` says whether a success adds to what is held. */
#define TAKES(type, name, parameters, arguments, is_new)                  \
    __typeof__(name) __real_##name, __wrap_##name;                        \
    type __wrap_##name parameters                                         \
    {                                                                     \
        void *taken = test_call_fails() ? NULL : __real_##name arguments; \
        add(&live, taken && (is_new));                                    \
        return taken;                                                     \
    }

#define RETURNS(name, parameters, arguments)       \
    __typeof__(name) __real_##name, __wrap_##name; \
    void __wrap_##name parameters                  \
    {                                              \
        add(&live, held ? -1 : 0);                 \
        __real_##name arguments;                   \
    }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
TAKES(void *, om_alloc, (size_t count, size_t size), (count, size), true)
TAKES(void *, om_realloc, (void *memory, size_t count, size_t size), (memory, count, size), !memory)
TAKES(void *, om_map, (size_t bytes), (bytes), true)
TAKES(omni_thread *, om_thread_start, (void (*run)(void *), void *argument), (run, argument), true)
RETURNS(om_free, (void *held), (held))
RETURNS(om_unmap, (void *held, size_t bytes), (held, bytes))
RETURNS(om_thread_join, (omni_thread * held), (held))
RETURNS(om_thread_forget, (omni_thread * held), (held))

__typeof__(om_pread) __real_om_pread, __wrap_om_pread;

ssize_t __wrap_om_pread(int fd, void *buffer, size_t bytes, uint64_t offset)
{
    if (!test_call_fails())
        return __real_om_pread(fd, buffer, bytes, offset);
    errno = EIO;
    return -1;
}
// NOLINTEND(bugprone-reserved-identifier)
