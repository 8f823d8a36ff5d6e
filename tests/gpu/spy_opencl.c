#include "spy.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>

spy_state spy;
const char spy_backend[] = "opencl", spy_loader[] = "libOpenCL.so.1";
const bool spy_replays = false;

void spy_hide_drivers(const char *empty_folder)
{
    setenv("OCL_ICD_VENDORS", empty_folder, 1);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offsets, const size_t *all, const size_t *each,
                              cl_uint count, const cl_event *after, cl_event *event)
{
    spy.dispatches++;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offsets, all, each, count, after,
                                        event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t at,
                           size_t bytes, void *to, cl_uint count, const cl_event *after,
                           cl_event *event)
{
    spy.waits += blocking;
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocking, at, bytes, to, count, after, event);
}

cl_int clFlush(cl_command_queue queue)
{
    spy.submissions++;
    return REAL(clFlush)(queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    spy.submissions++;
    spy.waits++;
    cl_int result = REAL(clWaitForEvents)(count, events);
    return spy.lose_device ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : result;
}

cl_int clFinish(cl_command_queue queue)
{
    spy.waits++;
    return REAL(clFinish)(queue);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *error)
{
    spy.allocations++;
    *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return spy.refuse_memory ? NULL : REAL(clCreateBuffer)(context, flags, bytes, host, error);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *error)
{
    spy.compilations++;
    return REAL(clCreateProgramWithSource)(context, count, texts, lengths, error);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value,
                       size_t *bytes)
{
    cl_int result = REAL(clGetDeviceInfo)(device, name, room, value, bytes);
    if (spy.pretend_gpu && name == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return result;
}
