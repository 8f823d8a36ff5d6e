/* Compiled kernels, in memory and under XDG_CACHE_HOME. A file is the hash of its bytes and then the
 * bytes, so a driver never sees a damaged one. Any trouble with a file only costs a compilation. */
#include "gpu/objects.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

enum { LARGEST_FILE = 64 << 20 };

typedef struct {
    char text[PATH_MAX];
    uint64_t key;
} cache_path;

static bool find_path(const gpu_device *device, const gpu_variant *variant, cache_path *path)
{
    gpu_bytes source = gpu_driver_source(variant);
    path->key = XXH3_64bits_withSeed(source.data, source.bytes, device->traits.identity);
    path->key = XXH3_64bits_withSeed(variant, sizeof *variant, path->key);
    const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || *base != '/') {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    return base && *base == '/' &&
           snprintf(path->text, sizeof path->text, "%s%s/omni/%s/%016" PRIx64, base, below,
                    gpu_driver_name, path->key) < (int)sizeof path->text;
}

static gpu_bytes load(const omni_host *host, const cache_path *path)
{
    int file = open(path->text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (gpu_bytes){0};
    uint64_t hash;
    struct stat status;
    bool sized =
        !fstat(file, &status) && status.st_size > (off_t)sizeof hash && status.st_size < LARGEST_FILE;
    size_t bytes = sized ? status.st_size - sizeof hash : 0;
    void *data = sized ? host->alloc(bytes, 1) : NULL;
    bool sound =
        data &&
        readv(file, (struct iovec[]){{&hash, sizeof hash}, {data, bytes}}, 2) == status.st_size &&
        hash == XXH3_64bits_withSeed(data, bytes, path->key);
    close(file);
    if (sound)
        return (gpu_bytes){data, bytes};
    host->free(data);
    return (gpu_bytes){0};
}

static void save(const cache_path *path, gpu_bytes compiled)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path->text);
    for (char *slash = draft; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(draft, S_IRWXU);
    }
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    uint64_t hash = XXH3_64bits_withSeed(compiled.data, compiled.bytes, path->key);
    struct iovec parts[] = {{&hash, sizeof hash}, {(void *)compiled.data, compiled.bytes}};
    bool whole = writev(file, parts, 2) == (ssize_t)(sizeof hash + compiled.bytes);
    if (close(file) || !whole || rename(draft, path->text))
        unlink(draft);
}

static int32_t compile(const gpu_device *device, gpu_kernel *kernel, omni_message *why)
{
    cache_path path;
    bool cached = find_path(device, &kernel->variant, &path);
    gpu_bytes compiled = cached ? load(device->host, &path) : (gpu_bytes){0};
    if (compiled.data) {
        int32_t refused =
            gpu_driver_compile(device->driver, &kernel->variant, &compiled, &kernel->handle, why);
        device->host->free((void *)compiled.data);
        if (!refused)
            return OMNI_PLUGIN_OK;
        compiled = (gpu_bytes){0};
    }
    GPU_TRY(gpu_driver_compile(device->driver, &kernel->variant, &compiled, &kernel->handle, why));
    if (cached && compiled.data)
        save(&path, compiled);
    device->host->free((void *)compiled.data);
    return OMNI_PLUGIN_OK;
}

static int32_t find_or_add(gpu_device *device, const gpu_variant *variant, void **handle,
                           omni_message *why)
{
    gpu_kernel *kernel = device->kernels;
    while (kernel && memcmp(&kernel->variant, variant, sizeof *variant) != 0)
        kernel = kernel->next;
    if (!kernel) {
        kernel = device->host->alloc(1, sizeof *kernel);
        if (!kernel)
            return no_memory(why, "a kernel");
        *kernel = (gpu_kernel){.next = device->kernels, .variant = *variant};
        int32_t result = compile(device, kernel, why);
        if (result) {
            device->host->free(kernel);
            return result;
        }
        device->kernels = kernel;
    }
    *handle = kernel->handle;
    return OMNI_PLUGIN_OK;
}

int32_t gpu_kernel_get(gpu_device *device, const gpu_variant *variant, void **kernel,
                       omni_message *why)
{
    pthread_mutex_lock(&device->lock);
    int32_t result = find_or_add(device, variant, kernel, why);
    pthread_mutex_unlock(&device->lock);
    return result;
}
