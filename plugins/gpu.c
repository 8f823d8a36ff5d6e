#include "gpu/gpu.h"

const omni_backend *omni_plugin_entry(void)
{
    return &gpu_backend;
}
