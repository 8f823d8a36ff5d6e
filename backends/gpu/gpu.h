/* The backend over whichever driver is linked with it. */
#ifndef BACKENDS_GPU_H
#define BACKENDS_GPU_H

#include <omni/plugin.h>

extern const omni_backend gpu_backend;

#endif
