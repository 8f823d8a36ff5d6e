/* A device: what it can do, its memory, and whether it may still be used. */
#include "gpu/objects.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LEAST_THREADS = 256, LEAST_WORKSPACE = 32 << 10, LOADING_THREADS = 8 };

/* OMNI_GPU, as "binding=65536,matrix=0", lowers limits and chooses among the paths that exist. */
static int32_t apply_environment(gpu_traits *traits, omni_message *why)
{
    for (const char *at = secure_getenv("OMNI_GPU"); at && *at; at += *at == ',') {
        size_t length = strcspn(at, "=,");
        char *end = NULL;
        uint64_t value = at[length] == '=' ? strtoull(at + length + 1, &end, 10) : 0;
        bool valid = end && end > at + length + 1 && (!*end || *end == ',');
        if (valid && strncmp(at, "binding=", length + 1) == 0)
            traits->binding = MIN(traits->binding, value);
        else if (valid && strncmp(at, "memory=", length + 1) == 0)
            traits->memory = MIN(traits->memory, value);
        else if (valid && strncmp(at, "dot=", length + 1) == 0)
            traits->fast_dot = value && traits->has_dot;
        else if (valid && strncmp(at, "matrix=", length + 1) == 0)
            traits->unit_threads = value ? traits->unit_threads : 0;
        else
            return refuse(why, OMNI_PLUGIN_FAILED,
                          "OMNI_GPU: \"%.40s\" is not binding=N, memory=N, dot=0|1 or matrix=0|1",
                          at);
        at = end;
    }
    /* Kernels count bytes in 32 bits, and some drivers take the top one for a sign. */
    traits->binding = MIN(traits->binding, (uint64_t)1 << 30);
    return OMNI_PLUGIN_OK;
}

static bool large_enough(const gpu_traits *traits)
{
    return traits->threads >= LEAST_THREADS && traits->workspace >= LEAST_WORKSPACE;
}

int32_t gpu_device_info(const omni_host *host, uint32_t index, omni_device_info *info,
                        omni_message *why)
{
    gpu_traits traits = {0};
    GPU_TRY(gpu_driver_describe(host, index, &traits, why));
    GPU_TRY(apply_environment(&traits, why));
    *info = (omni_device_info){
        .threads = (uint32_t)MAX(1, MIN(sysconf(_SC_NPROCESSORS_ONLN), LOADING_THREADS)),
        .max_top_count = GPU_MAX_TOP,
        .is_gpu = traits.is_gpu && large_enough(&traits),
        .memory = traits.memory,
        .marks_matter = 1,
        .kv_type = OMNI_CODES,
    };
    snprintf(info->name.text, sizeof info->name.text, "%.200s%s%s", traits.name.text,
             traits.fast_dot ? ", integer dot" : "", traits.unit_threads ? ", matrix units" : "");
    return OMNI_PLUGIN_OK;
}

int32_t gpu_device_open(const omni_host *host, uint32_t index, uint32_t threads, void **handle,
                        omni_message *why)
{
    (void)threads;
    gpu_device *device = host->alloc(1, sizeof *device);
    if (!device)
        return no_memory(why, "the device");
    device->host = host;
    device->process = getpid();
    pthread_mutex_init(&device->lock, NULL);
    int32_t result = gpu_driver_open(host, index, &device->traits, &device->driver, why);
    if (!result)
        result = apply_environment(&device->traits, why);
    if (!result && !large_enough(&device->traits))
        result = refuse(why, OMNI_PLUGIN_FAILED,
                        "%.100s lacks workgroups of %d threads with %d KiB of shared memory",
                        device->traits.name.text, LEAST_THREADS, LEAST_WORKSPACE >> 10);
    if (result)
        gpu_device_close(device);
    else
        *handle = device;
    return result;
}

/* A driver's threads and locks do not survive a fork, so the child leaves its objects alone. */
static bool owned(const gpu_device *device)
{
    return device->process == getpid();
}

void gpu_device_close(void *handle)
{
    gpu_device *device = handle;
    for (gpu_kernel *kernel = device->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        if (owned(device))
            gpu_driver_discard(device->driver, kernel->handle);
        device->host->free(kernel);
    }
    if (device->driver && owned(device))
        gpu_driver_close(device->driver);
    device->host->free(device);
}

int32_t gpu_device_check(const gpu_device *device, omni_message *why)
{
    if (!owned(device))
        return refuse(why, OMNI_PLUGIN_FAILED,
                      "the device was opened before a fork, and only the parent can use it");
    if (device->lost)
        return refuse(why, OMNI_PLUGIN_FAILED,
                      "the device was lost; load the model again in a new runtime");
    return OMNI_PLUGIN_OK;
}

int32_t gpu_device_fits(const gpu_device *device, uint64_t bytes, const char *what, omni_message *why)
{
    uint64_t used = device->used, left = device->traits.memory - MIN(used, device->traits.memory);
    if (bytes <= left)
        return OMNI_PLUGIN_OK;
    return refuse(why, OMNI_PLUGIN_NO_MEMORY,
                  "out of device memory for %s: %zu MiB are needed, and %" PRIu64 " MiB are free",
                  what, divide_up(bytes, 1 << 20), left >> 20);
}

int32_t gpu_buffer_create(gpu_device *device, gpu_buffer *buffer, size_t bytes, bool on_host,
                          const char *what, omni_message *why)
{
    *buffer = (gpu_buffer){0};
    if (!on_host)
        GPU_TRY(gpu_device_fits(device, bytes, what, why));
    buffer->bytes = bytes;
    omni_message reason = {0};
    int32_t result = gpu_driver_allocate(device->driver, buffer, on_host, &reason);
    if (result) {
        gpu_driver_free(device->driver, buffer);
        *buffer = (gpu_buffer){0};
        return refuse(why, result, "%zu MiB for %s: %.150s", divide_up(bytes, 1 << 20), what,
                      reason.text);
    }
    device->used += on_host ? 0 : bytes;
    return OMNI_PLUGIN_OK;
}

void gpu_buffer_destroy(gpu_device *device, gpu_buffer *buffer)
{
    device->used -= buffer->mapped ? 0 : buffer->bytes;
    if (buffer->handle && owned(device))
        gpu_driver_free(device->driver, buffer);
    *buffer = (gpu_buffer){0};
}

int32_t gpu_run(gpu_device *device, gpu_list *list, omni_message *why)
{
    int32_t result = gpu_list_run(device->driver, list, why);
    if (result == OMNI_PLUGIN_FAILED)
        device->lost = true;
    return result;
}

int32_t gpu_run_once(gpu_device *device, gpu_list **list, const gpu_command *commands, size_t count,
                     omni_message *why)
{
    GPU_TRY(gpu_list_record(device->driver, list, commands, count, why));
    return gpu_run(device, *list, why);
}

void gpu_list_release(gpu_device *device, gpu_list *list)
{
    if (list && owned(device))
        gpu_list_destroy(device->driver, list);
}
