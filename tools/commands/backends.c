#include "args.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_plugin(json_object *plugin)
{
    const char *name = member_text(plugin, "name"), *reason = member_text(plugin, "error");
    json_object *devices = json_object_object_get(plugin, "devices");
    size_t count = devices ? json_object_array_length(devices) : 0;
    OWNED char *prefix = format("backend %s: ", name);
    if (reason && strncmp(reason, prefix, strlen(prefix)) == 0)
        reason += strlen(prefix);
    if (!count)
        printf("%-14s unavailable: %s\n", name, reason ? reason : "no devices");
    for (size_t i = 0; i < count; i++) {
        OWNED char *choice = format("%s:%zu", name, i);
        json_object *device = json_object_array_get_idx(devices, i);
        uint64_t memory = json_object_get_uint64(json_object_object_get(device, "memory_bytes"));
        bool gpu = json_object_get_boolean(json_object_object_get(device, "gpu"));
        printf("%-14s %s", choice, member_text(device, "name"));
        if (memory)
            printf(" (%s, %.1f GiB)", gpu ? "GPU" : "not used by auto", (double)memory / (1 << 30));
        putchar('\n');
    }
}

static int backends(const args *line)
{
    omni_runtime *runtime;
    omni_buffer *text;
    CHECK(omni_runtime_create(line->options, &runtime, &error));
    CHECK(omni_runtime_describe(runtime, &text, &error));
    json_object *plugins = take_json(text);
    if (args_text(line, "json"))
        print_json(plugins);
    else
        for (size_t i = 0; i < json_object_array_length(plugins); i++)
            print_plugin(json_object_array_get_idx(plugins, i));
    if (!json_object_array_length(plugins))
        note("no plugins were found; --plugin-dir or OMNI_PLUGIN_PATH names their folder");
    json_object_put(plugins);
    omni_runtime_release(runtime);
    return EXIT_SUCCESS;
}

const command backends_command = {
    .name = "backends",
    .usage = "[OPTIONS]",
    .summary = "List the backends with their devices, or why one is unavailable",
    .model = NO_MODEL,
    .flags = (const flag[]){{"json", 0, NULL, "Print a JSON array, with each plugin's path"}, {0}},
    .options = "runtime",
    .run = backends,
};
