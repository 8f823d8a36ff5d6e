/* Lets test_call_fails also fail each call into a backend, and each that opens or writes a file. */
#include "support/support.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The backend: a test's process loads only one ---- */

static omni_backend real, proxy;

/* Failures of both kinds, in turn. */
static int32_t refuse(omni_message *why)
{
    snprintf(why->text, sizeof why->text, "made to fail");
    return test_call_count() % 2 ? OMNI_PLUGIN_FAILED : OMNI_PLUGIN_NO_MEMORY;
}

#define UNWRAP(...) __VA_ARGS__
#define SLOT(name, parameters, arguments)                                          \
    static int32_t name(UNWRAP parameters, omni_message *why)                      \
    {                                                                              \
        return test_call_fails() ? refuse(why) : real.name(UNWRAP arguments, why); \
    }

SLOT(device_info, (const omni_host *host, uint32_t index, omni_device_info *info),
     (host, index, info))
SLOT(device_open, (const omni_host *host, uint32_t index, uint32_t threads, void **made),
     (host, index, threads, made))
SLOT(weights_create, (void *device, const omni_weight_desc *descs, uint32_t count, void **made),
     (device, descs, count, made))
SLOT(weights_write, (void *weights, uint32_t index, const omni_weight_chunk *chunk),
     (weights, index, chunk))
SLOT(pool_create, (void *device, const omni_pool_desc *desc, void **made), (device, desc, made))
SLOT(pool_copy, (void *pool, uint32_t group, uint32_t to, uint32_t from), (pool, group, to, from))
SLOT(program_create,
     (void *device, const omni_program_desc *desc, void *weights, void *pool, void **made),
     (device, desc, weights, pool, made))

#define PLACE void *pool, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots
SLOT(pool_read, (PLACE, float *keys, float *values), (pool, group, layer, page, slots, keys, values))
SLOT(pool_scales, (PLACE, float *scales), (pool, group, layer, page, slots, scales))
SLOT(pool_write, (PLACE, const float *keys, const float *values, const float *scales),
     (pool, group, layer, page, slots, keys, values, scales))

/* It fails at the worst time, when it has written to the pages and spoilt the logits. */
static int32_t program_run(void *program, const omni_step *step, omni_message *why)
{
    int32_t result = real.program_run(program, step, why);
    if (result || !test_call_fails())
        return result;
    if (step->logits && step->output_count)
        step->logits[0] = 1e9f;
    return refuse(why);
}

static const omni_backend *proxy_entry(void)
{
    return &proxy;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
__typeof__(dlsym) __real_dlsym, __wrap_dlsym;

void *__wrap_dlsym(void *library, const char *name)
{
    const omni_backend *(*entry)(void) = __real_dlsym(library, name);
    if (!entry || strcmp(name, "omni_plugin_entry") != 0)
        return entry;
    proxy = real = *entry();
    proxy.device_info = device_info;
    proxy.device_open = device_open;
    proxy.weights_create = weights_create;
    proxy.weights_write = weights_write;
    proxy.pool_create = pool_create;
    proxy.pool_copy = pool_copy;
    proxy.pool_read = pool_read;
    proxy.pool_scales = real.pool_scales ? pool_scales : NULL;
    proxy.pool_write = pool_write;
    proxy.program_create = program_create;
    proxy.program_run = program_run;
    return proxy_entry;
}

/* ---- Files ---- */

#define WRAP(type, name, parameters, arguments, number, failure) \
    type __real_##name parameters;                               \
    type __wrap_##name parameters;                               \
    type __wrap_##name parameters                                \
    {                                                            \
        if (!test_call_fails())                                  \
            return __real_##name arguments;                      \
        errno = number;                                          \
        return failure;                                          \
    }

WRAP(int, open64, (const char *path, int flags, int mode), (path, flags, mode), EMFILE, -1)
WRAP(int, mkostemp64, (char *path, int flags), (path, flags), EMFILE, -1)
WRAP(DIR *, opendir, (const char *path), (path), EMFILE, NULL)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), ENOSPC, -1)
WRAP(ssize_t, write, (int fd, const void *data, size_t bytes), (fd, data, bytes), ENOSPC, -1)
WRAP(ssize_t, pwrite64, (int fd, const void *data, size_t bytes, off_t at), (fd, data, bytes, at),
     ENOSPC, -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), ENOSPC, -1)

/* These two are left out when they do not fail, since thousands of runs would wait for the disk. */
__typeof__(fsync) __wrap_fsync, __wrap_fdatasync;

int __wrap_fsync(int fd)
{
    (void)fd;
    errno = EIO;
    return test_call_fails() ? -1 : 0;
}

int __wrap_fdatasync(int fd)
{
    return __wrap_fsync(fd);
}
// NOLINTEND(bugprone-reserved-identifier)
