#include "cpu/cpu.h"
#include "cpu/program.h"
#include "cpu/topology.h"

#include <stdlib.h>

static int32_t choose_tier(const cpu_tier **tier, omni_message *why)
{
    const char *limit = secure_getenv("OMNI_CPU_TIER");
    *tier = cpu_choose_tier(limit);
    return *tier ? OMNI_PLUGIN_OK
                 : refuse(why, OMNI_PLUGIN_FAILED, "OMNI_CPU_TIER is \"%.32s\", not one of:%s", limit,
                          cpu_tier_names);
}

static uint32_t default_threads(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : cpu_usable_cores("", &allowed);
}

static int32_t device_info(const omni_host *host, uint32_t index, omni_device_info *info,
                           omni_message *why)
{
    (void)host;
    const cpu_tier *tier;
    if (index)
        return refuse(why, OMNI_PLUGIN_FAILED, "no such device");
    if (choose_tier(&tier, why))
        return OMNI_PLUGIN_FAILED;
    snprintf(info->name.text, sizeof info->name.text, "%s", tier->name);
    info->threads = default_threads();
    info->kv_type = OMNI_CODES;
    info->has_byte_kv = 1;
    return OMNI_PLUGIN_OK;
}

static int32_t device_open(const omni_host *host, uint32_t index, uint32_t threads, void **handle,
                           omni_message *why)
{
    (void)index;
    cpu_device made = {.host = host, .threads = threads ? threads : default_threads()};
    if (choose_tier(&made.tier, why))
        return OMNI_PLUGIN_FAILED;
    cpu_device *device = host->alloc(1, sizeof *device);
    made.workers = device ? cpu_workers_create(host, made.threads) : NULL;
    if (!made.workers) {
        host->free(device);
        return no_memory(why, "the device");
    }
    *device = made;
    *handle = device;
    return OMNI_PLUGIN_OK;
}

static void device_close(void *handle)
{
    cpu_device *device = handle;
    cpu_workers_destroy(device->workers);
    device->host->free(device);
}

const omni_backend cpu_backend = {
    .size = sizeof(omni_backend),
    .abi = OMNI_PLUGIN_ABI,
    .device_info = device_info,
    .device_open = device_open,
    .device_close = device_close,
    .weights_create = cpu_weights_create,
    .weights_write = cpu_weights_write,
    .weights_destroy = cpu_weights_destroy,
    .pool_create = cpu_pool_create,
    .pool_copy = cpu_pool_copy,
    .pool_read = cpu_pool_read,
    .pool_write = cpu_pool_write,
    .pool_scales = cpu_pool_scales,
    .pool_destroy = cpu_pool_destroy,
    .program_create = cpu_program_create,
    .program_run = cpu_program_run,
    .program_destroy = cpu_program_destroy,
};
