/* Plugins and their devices. */
#ifndef OM_LOADER_RUNTIME_H
#define OM_LOADER_RUNTIME_H

#include "base/base.h"

/* An open device. It lives as long as its runtime. */
typedef struct om_device {
    const omni_backend *backend;
    const char *backend_name;
    omni_device_info info; /* with `threads` as opened */
    void *handle;
} om_device;

omni_runtime *om_runtime_retain(omni_runtime *runtime);
/* Finds and opens the device that a "backend" option names. `auto` takes a GPU only if `bytes` fit.
 */
omni_status om_runtime_device(omni_runtime *runtime, const char *backend, uint64_t bytes,
                              const om_device **device, omni_error **error);
/* Turns what a vtable slot returned into a status, and an error that names the backend. */
omni_status om_device_check(const om_device *device, int32_t result, const omni_message *why,
                            omni_error **error);

#endif
