#include "targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TARGETS = 16 };

rig_target rig_targets[MOST_TARGETS];
int rig_target_count;

/* Rounding both sides to f16 costs up to 2^-11 each. */
static const rig_target gpu_paths[] = {
    {.setting = "dot=0,matrix=0", .sign = ""},
    {.setting = "dot=0,matrix=0", .sign = "", .generated = true},
    {.setting = "dot=1,matrix=0", .sign = "integer dot", .only_products = true},
    {.setting = "dot=1,matrix=0", .sign = "integer dot", .only_products = true, .generated = true},
    {.setting = "dot=0", .sign = "matrix units", .only_products = true, .in_halves = true},
};

/* A GPU is slow to open, so its targets keep their runtimes, and the suite runs without forking. */
omni_runtime *rig_runtime(const rig_target *target, uint32_t threads)
{
    static omni_runtime *kept[MOST_TARGETS];
    omni_runtime *made = NULL, **runtime = &made;
    if (target) {
        setenv(target->variable, target->setting, 1);
        const rig_target *first = rig_targets;
        while (strcmp(first->setting, target->setting) != 0)
            first++;
        runtime = target->on_device ? &kept[first - rig_targets] : runtime;
    }
    omni_options *options = NULL;
    if (!*runtime && (omni_options_create(&options, NULL) ||
                      omni_options_set_int(options, "threads", threads, NULL) ||
                      omni_runtime_create(options, runtime, NULL)))
        abort();
    omni_options_release(options);
    return made ? made : om_runtime_retain(*runtime);
}

static void add(rig_target target)
{
    rig_targets[rig_target_count] = target;
    omni_runtime *runtime = rig_runtime(&rig_targets[rig_target_count], 1);
    const om_device *device;
    omni_error *error = NULL;
    if (om_runtime_device(runtime, target.backend, 0, &device, &error)) {
        printf("%s\n", omni_error_message(error));
        exit(EXIT_FAILURE);
    }
    const char *name = device->info.name.text;
    rig_targets[rig_target_count].emulated = target.on_device && !device->info.is_gpu;
    /* A tier that this CPU lacks runs as the best one below it. */
    if (target.on_device ? strstr(name, target.sign) != NULL : strcmp(name, target.sign) == 0)
        rig_target_count++;
    else if (!target.generated)
        printf("SKIP: %s has no %s here\n", target.backend, target.sign);
    omni_runtime_release(runtime);
}

void rig_find_targets(void)
{
    const char *backend = getenv("OMNI_TEST_BACKEND");
    for (size_t i = 0; !backend && i < test_tier_count(); i++)
        add((rig_target){"cpu", "OMNI_CPU_TIER", test_tier(i), test_tier(i), .rounding = 1e-5});
    for (size_t i = 0; backend && i < OM_COUNT(gpu_paths); i++) {
        rig_target target = gpu_paths[i];
        target.backend = backend;
        target.variable = "OMNI_GPU";
        target.on_device = true;
        target.rounding = target.in_halves ? 0x1p-10 : 1e-5;
        add(target);
    }
    if (backend)
        setenv("CK_FORK", "no", 1);
}
