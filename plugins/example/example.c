/* The smallest plugin that loads. It lists one device, and refuses to hold a model. docs/plugins.md
 * says what to fill in, and in which order. Build it, outside the libomni tree, with
 *
 *     cc -shared -fPIC example.c $(pkg-config --cflags omni-plugin) -o omni-example.so
 */
#include <omni/plugin.h>

#include <stdio.h>

static int32_t refuse(omni_message *why, const char *reason)
{
    snprintf(why->text, sizeof why->text, "%s", reason);
    return OMNI_PLUGIN_FAILED;
}

static int32_t device_info(const omni_host *host, uint32_t index, omni_device_info *info,
                           omni_message *why)
{
    (void)host;
    *info = (omni_device_info){.name = {"an example"}, .threads = 1, .kv_type = OMNI_F32};
    return index == 0 ? OMNI_PLUGIN_OK : refuse(why, "there is one device");
}

/* A device is whatever the backend wants back in later calls. Here the host's table is enough. */
static int32_t device_open(const omni_host *host, uint32_t index, uint32_t threads, void **device,
                           omni_message *why)
{
    (void)index, (void)threads, (void)why;
    *device = (void *)host;
    return OMNI_PLUGIN_OK;
}

static void device_close(void *device)
{
    (void)device;
}

static int32_t weights_create(void *device, const omni_weight_desc *descs, uint32_t count,
                              void **weights, omni_message *why)
{
    (void)device, (void)descs, (void)count, (void)weights;
    return refuse(why, "the example cannot hold weights");
}

/* The host reaches the other slots only through weights. */
const omni_backend *omni_plugin_entry(void)
{
    static const omni_backend backend = {
        .size = sizeof backend,
        .abi = OMNI_PLUGIN_ABI,
        .device_info = device_info,
        .device_open = device_open,
        .device_close = device_close,
        .weights_create = weights_create,
    };
    return &backend;
}
