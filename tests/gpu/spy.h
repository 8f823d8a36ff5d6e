/* Stands between a plugin and its GPU API, to count calls and to lie. The test program exports
 * functions of the API's names, which the plugin finds before the loader's. */
#ifndef TESTS_GPU_SPY_H
#define TESTS_GPU_SPY_H

#include <dlfcn.h>
#include <stdbool.h>

typedef struct {
    long dispatches; /* that were recorded or enqueued */
    long submissions, waits, allocations;
    long compilations; /* that started from no cached bytes */
    bool lose_device, refuse_memory, pretend_gpu;
} spy_state;

extern spy_state spy;
extern const char spy_backend[], spy_loader[];
extern const bool spy_replays; /* dispatches are recorded once, and not for each step */

/* Makes the loader, once it starts, find no driver. */
void spy_hide_drivers(const char *empty_folder);

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen(spy_loader, RTLD_LAZY | RTLD_NOLOAD), #name))

#endif
