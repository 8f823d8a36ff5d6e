/* What the parts of the OpenCL driver share. */
#ifndef BACKENDS_OPENCL_OBJECTS_H
#define BACKENDS_OPENCL_OBJECTS_H

#include "gpu/driver.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>

/* How a device spells a dot product of packed bytes, as prelude.kernel counts. */
enum { NO_DOT, STANDARD_DOT, PTX_DOT };

struct gpu_driver {
    const omni_host *host;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    int dot;
    pthread_mutex_t lock; /* a kernel's arguments are shared by all who enqueue it */
};

/* Turns an error code into a slot's result, with a reason that names the call. */
int32_t opencl_check(cl_int error, const char *call, omni_message *why);
#define CL_TRY(function, ...) GPU_TRY(opencl_check(function(__VA_ARGS__), #function, why))

bool opencl_dot_compiles(const gpu_driver *driver);

#endif
