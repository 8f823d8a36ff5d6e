#include "gpu/gpu.h"

#include "gpu/program.h"

const omni_backend gpu_backend = {
    .size = sizeof(omni_backend),
    .abi = OMNI_PLUGIN_ABI,
    .device_info = gpu_device_info,
    .device_open = gpu_device_open,
    .device_close = gpu_device_close,
    .weights_create = gpu_weights_create,
    .weights_write = gpu_weights_write,
    .weights_destroy = gpu_weights_destroy,
    .pool_create = gpu_pool_create,
    .pool_copy = gpu_pool_copy,
    .pool_read = gpu_pool_read,
    .pool_destroy = gpu_pool_destroy,
    .program_create = gpu_program_create,
    .program_run = gpu_program_run,
    .program_destroy = gpu_program_destroy,
    .pool_write = gpu_pool_write,
    .pool_scales = gpu_pool_scales,
};
