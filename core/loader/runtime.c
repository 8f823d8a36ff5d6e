#include "loader/runtime.h"

#include "api/options.h"
#include "base/json.h"
#include "loader/search.h"

#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 16 };
/* The table as it was in 1.0. Check a plugin's size before reading any later slot. */
enum { FIRST_TABLE_SIZE = offsetof(omni_backend, pool_scales) + sizeof(void (*)(void)) };

/* Those of Mesa and most others, NVIDIA, WSL and Mali. */
#define GPU_NODES "/dev/{dri/renderD*,nvidia[0-9]*,dxg,mali[0-9]*}"

typedef struct plugin {
    struct plugin *next;
    char *name, *path;
    void *library;
    const omni_backend *backend;
    om_device devices[MAX_DEVICES]; /* open once `backend` is set */
} plugin;

struct omni_runtime {
    om_refs refs;
    om_bytes folders;
    uint32_t threads;
    om_log log;
    pthread_mutex_t lock; /* guards `plugins` and the opening of their devices */
    plugin *plugins;
};

static const omni_host host = {
    .size = sizeof host,
    .alloc = om_alloc,
    .free = om_free,
    .map = om_map,
    .unmap = om_unmap,
    .thread_start = om_thread_start,
    .thread_join = om_thread_join,
    .thread_forget = om_thread_forget,
};

/* ---- Plugins ---- */

static void plugin_free(plugin *self)
{
    for (om_device *device = self->devices; device < self->devices + MAX_DEVICES; device++)
        if (device->backend)
            device->backend->device_close(device->handle);
    if (self->library)
        dlclose(self->library);
    om_free(self->name);
    om_free(self->path);
    om_free(self);
}

static omni_status plugin_open(const omni_runtime *runtime, const char *name, plugin *self,
                               omni_error **error)
{
    self->name = om_format("%s", name);
    if (!self->name)
        return om_no_memory(error);
    OM_TRY(om_plugin_find(&runtime->folders, name, &self->path, error));
    self->library = dlopen(self->path, RTLD_NOW | RTLD_LOCAL);
    const omni_backend *(*entry)(void) = NULL;
    if (self->library)
        *(void **)&entry = dlsym(self->library, "omni_plugin_entry");
    if (!entry)
        return om_fail(error, OMNI_ERROR_BACKEND, "backend %s: %s", name, dlerror());
    self->backend = entry();
    if (!self->backend || self->backend->abi != OMNI_PLUGIN_ABI ||
        self->backend->size < FIRST_TABLE_SIZE)
        return om_fail(error, OMNI_ERROR_BACKEND, "backend %s: %s was not built for plugin ABI %d",
                       name, self->path, OMNI_PLUGIN_ABI);
    return OMNI_OK;
}

static omni_status plugin_get(omni_runtime *runtime, const char *name, plugin **found,
                              omni_error **error)
{
    for (*found = runtime->plugins; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0)
            return OMNI_OK;
    plugin *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    omni_status status = plugin_open(runtime, name, made, error);
    if (status) {
        plugin_free(made);
        return status;
    }
    made->next = runtime->plugins;
    *found = runtime->plugins = made;
    return OMNI_OK;
}

/* ---- Devices ---- */

omni_status om_device_check(const om_device *device, int32_t result, const omni_message *why,
                            omni_error **error)
{
    if (result == OMNI_PLUGIN_OK)
        return OMNI_OK;
    bool memory = result == OMNI_PLUGIN_NO_MEMORY;
    return om_fail(error, memory ? OMNI_ERROR_MEMORY : OMNI_ERROR_BACKEND, "backend %s: %.*s",
                   device->backend_name, OMNI_MESSAGE_SIZE, why->text);
}

static omni_status device_describe(const plugin *self, uint32_t index, om_device *device,
                                   omni_error **error)
{
    *device = (om_device){.backend = self->backend, .backend_name = self->name};
    omni_message why = {0};
    int32_t result = self->backend->device_info(&host, index, &device->info, &why);
    return om_device_check(device, result, &why, error);
}

static omni_status open_index(const omni_runtime *runtime, plugin *self, uint32_t index,
                              om_device device, const om_device **opened, omni_error **error)
{
    if (!self->devices[index].backend) {
        omni_message why = {0};
        int32_t result =
            self->backend->device_open(&host, index, runtime->threads, &device.handle, &why);
        OM_TRY(om_device_check(&device, result, &why, error));
        if (runtime->threads)
            device.info.threads = runtime->threads;
        self->devices[index] = device;
    }
    *opened = &self->devices[index];
    return OMNI_OK;
}

static int lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Not strcasestr, for which NVIDIA and nvidia differ in a Turkish locale. */
static bool has_part(const char *name, const char *part)
{
    for (size_t same = 0; part[same];) {
        if (!name[same])
            return false;
        bool equal = lower(name[same]) == lower(part[same]);
        same = equal ? same + 1 : 0;
        name += !equal;
    }
    return true;
}

/* `wanted` is an index, or a part of a device's name. */
static omni_status device_open(omni_runtime *runtime, const char *name, const char *wanted,
                               const om_device **opened, omni_error **error)
{
    plugin *self;
    OM_TRY(plugin_get(runtime, name, &self, error));
    om_device device;
    OM_TRY(device_describe(self, 0, &device, error));
    char *end;
    unsigned long number = strtoul(wanted, &end, 10);
    uint32_t index = 0;
    while (*end ? !has_part(device.info.name.text, wanted) : index != number)
        if (++index == MAX_DEVICES || device_describe(self, index, &device, NULL))
            return om_fail(error, OMNI_ERROR_BACKEND, "backend %s has no device \"%s\"", name,
                           wanted);
    return open_index(runtime, self, index, device, opened, error);
}

static omni_status named_device(omni_runtime *runtime, const char *backend, const om_device **device,
                                omni_error **error)
{
    size_t length = strcspn(backend, ":");
    char *name = om_format("%.*s", (int)length, backend);
    if (!name)
        return om_no_memory(error);
    omni_status status =
        device_open(runtime, name, backend + length + (backend[length] == ':'), device, error);
    om_free(name);
    return status;
}

/* The first real GPU with room that opens, or NULL. `*any` says whether the backend has one at all.
 */
static const om_device *fitting_gpu(omni_runtime *runtime, const char *name, uint64_t bytes,
                                    bool *any)
{
    plugin *self;
    om_device device;
    const om_device *opened = NULL;
    if (plugin_get(runtime, name, &self, NULL))
        return NULL;
    for (uint32_t i = 0; !opened && i < MAX_DEVICES && !device_describe(self, i, &device, NULL);
         i++) {
        *any |= device.info.is_gpu;
        if (device.info.is_gpu && bytes <= device.info.memory)
            open_index(runtime, self, i, device, &opened, NULL);
    }
    return opened;
}

/* Merely asking a software driver costs time and memory, and PoCL installs signal handlers. So none
 * is asked on a machine without a GPU, and OpenCL only where Vulkan sees none. `reference` is too
 * slow to be anyone's silent fallback. */
static omni_status best_device(omni_runtime *runtime, uint64_t bytes, const om_device **device,
                               omni_error **error)
{
    glob_t nodes;
    bool any = false, probe = !glob(GPU_NODES, GLOB_BRACE | GLOB_NOSORT, NULL, &nodes);
    globfree(&nodes);
    const om_device *gpu = probe ? fitting_gpu(runtime, "vulkan", bytes, &any) : NULL;
    if (probe && !any)
        gpu = fitting_gpu(runtime, "opencl", bytes, &any);
    if (!gpu)
        return named_device(runtime, "cpu", device, error);
    *device = gpu;
    return OMNI_OK;
}

omni_status om_runtime_device(omni_runtime *runtime, const char *backend, uint64_t bytes,
                              const om_device **device, omni_error **error)
{
    pthread_mutex_lock(&runtime->lock);
    omni_status status = strcmp(backend, "auto") == 0 ? best_device(runtime, bytes, device, error)
                                                      : named_device(runtime, backend, device, error);
    pthread_mutex_unlock(&runtime->lock);
    OM_TRY(status);
    char *line = runtime->log.write
                     ? om_format("using %s: %s", (*device)->backend_name, (*device)->info.name.text)
                     : NULL;
    if (line)
        runtime->log.write(runtime->log.user, line);
    om_free(line);
    return OMNI_OK;
}

/* ---- The handle ---- */

omni_status omni_runtime_create(const omni_options *options, omni_runtime **runtime,
                                omni_error **error)
{
    OM_REQUIRE(runtime);
    omni_runtime *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->refs = 1;
    made->threads = om_option_int(options, OM_OPT_THREADS);
    made->log = om_option_log(options);
    pthread_mutex_init(&made->lock, NULL);
    om_plugin_folders(om_option_text(options, OM_OPT_PLUGIN_DIR), &made->folders);
    if (made->folders.failed) {
        omni_runtime_release(made);
        return om_no_memory(error);
    }
    *runtime = made;
    return OMNI_OK;
}

omni_runtime *om_runtime_retain(omni_runtime *runtime)
{
    om_retain(&runtime->refs);
    return runtime;
}

void omni_runtime_release(omni_runtime *runtime)
{
    if (!runtime || !om_unref(&runtime->refs))
        return;
    while (runtime->plugins) {
        plugin *first = runtime->plugins;
        runtime->plugins = first->next;
        plugin_free(first);
    }
    pthread_mutex_destroy(&runtime->lock);
    om_bytes_free(&runtime->folders);
    om_free(runtime);
}

static void describe_plugin(omni_runtime *runtime, const char *name, om_bytes *out)
{
    omni_error *reason = NULL;
    plugin *self = NULL;
    om_device device;
    om_json_member(out, "name", name);
    om_bytes_add_text(out, ", \"devices\": [");
    if (!plugin_get(runtime, name, &self, &reason))
        for (uint32_t i = 0;
             i < MAX_DEVICES && !device_describe(self, i, &device, i ? NULL : &reason); i++) {
            om_bytes_add_text(out, i ? ", {" : "{");
            om_json_member(out, "name", device.info.name.text);
            om_bytes_printf(out, ", \"threads\": %u, \"gpu\": %s, \"memory_bytes\": %" PRIu64 "}",
                            device.info.threads, device.info.is_gpu ? "true" : "false",
                            device.info.memory);
        }
    om_bytes_add_text(out, "], ");
    om_json_member(out, "path", self ? self->path : "");
    if (reason) {
        om_bytes_add_text(out, ", ");
        om_json_member(out, "error", omni_error_message(reason));
    }
    out->failed |= omni_error_status(reason) == OMNI_ERROR_MEMORY;
    omni_error_release(reason);
}

omni_status omni_runtime_describe(omni_runtime *runtime, omni_buffer **json, omni_error **error)
{
    OM_REQUIRE(runtime);
    OM_REQUIRE(json);
    om_bytes names = {0}, out = {0};
    om_plugin_names(&runtime->folders, &names);
    om_bytes_add_text(&out, "[");
    pthread_mutex_lock(&runtime->lock);
    OM_EACH_STRING (name, &names) {
        om_bytes_add_text(&out, name == names.data ? "{" : ",\n {");
        describe_plugin(runtime, name, &out);
        om_bytes_add_text(&out, "}");
    }
    pthread_mutex_unlock(&runtime->lock);
    om_bytes_add_text(&out, "]");
    out.failed |= names.failed;
    om_bytes_free(&names);
    return om_bytes_finish(&out, 1, json, error);
}
