/* Stands between the library and base/system.h, by the linker's --wrap. */
#include "support.h"

#include <errno.h>

static atomic_long calls, failing;

void test_fail_call(long n)
{
    calls = 0;
    failing = n;
}

long test_call_count(void)
{
    return calls;
}

#define WRAP(type, name, parameters, arguments, failure) \
    type __real_##name parameters;                       \
    type __wrap_##name parameters;                       \
    type __wrap_##name parameters                        \
    {                                                    \
        if (++calls != failing)                          \
            return __real_##name arguments;              \
        errno = EIO;                                     \
        return failure;                                  \
    }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
WRAP(void *, om_alloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, om_realloc, (void *memory, size_t count, size_t size), (memory, count, size), NULL)
WRAP(void *, om_map, (size_t bytes), (bytes), NULL)
WRAP(ssize_t, om_pread, (int fd, void *to, size_t bytes, uint64_t at), (fd, to, bytes, at), -1)
WRAP(omni_thread *, om_thread_start, (void (*run)(void *), void *argument), (run, argument), NULL)
// NOLINTEND(bugprone-reserved-identifier)
