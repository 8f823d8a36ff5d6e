/* Finds and opens an OpenCL device, and makes its buffers. */
#include "opencl/objects.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 32, NVIDIA_MAJOR = 0x4000, NVIDIA_MINOR = 0x4001 };

const char gpu_driver_name[] = "opencl";

int32_t opencl_check(cl_int error, const char *call, omni_message *why)
{
    switch (error) {
    case CL_SUCCESS:
        return OMNI_PLUGIN_OK;
    case CL_OUT_OF_HOST_MEMORY:
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "%s: out of memory", call);
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE:
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "%s: out of device memory", call);
    case CL_OUT_OF_RESOURCES:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return refuse(why, OMNI_PLUGIN_FAILED, "%s: the device was lost, or ran out of resources",
                      call);
    default:
        return refuse(why, OMNI_PLUGIN_FAILED, "%s: OpenCL error %d", call, error);
    }
}

/* OpenCL's platforms start once in a process, and a child that inherits them waits forever for their
 * threads. */
static int32_t check_process(omni_message *why)
{
    static _Atomic(pid_t) starter;
    pid_t first = 0, own = getpid();
    if (atomic_compare_exchange_strong(&starter, &first, own) || first == own)
        return OMNI_PLUGIN_OK;
    return refuse(why, OMNI_PLUGIN_FAILED,
                  "OpenCL was started before a fork, and only the parent can use it");
}

static int32_t find_device(uint32_t index, cl_device_id *found, omni_message *why)
{
    GPU_TRY(check_process(why));
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) || !platform_count)
        return refuse(why, OMNI_PLUGIN_FAILED, "no OpenCL driver is installed");
    static const cl_device_type kinds[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU};
    for (size_t kind = 0; kind < 2; kind++)
        for (cl_uint i = 0; i < MIN(platform_count, MOST_PLATFORMS); i++) {
            cl_device_id devices[MOST_DEVICES];
            cl_uint count = 0;
            if (clGetDeviceIDs(platforms[i], kinds[kind], MOST_DEVICES, devices, &count))
                continue;
            count = MIN(count, MOST_DEVICES);
            if (index < count) {
                *found = devices[index];
                return OMNI_PLUGIN_OK;
            }
            index -= count;
        }
    return refuse(why, OMNI_PLUGIN_FAILED, "no OpenCL driver has a device");
}

/* A property that the device lacks is left as it was. */
#define ASK(device, name, place) clGetDeviceInfo(device, name, sizeof(place), &(place), NULL)

static int find_dot(cl_device_id device)
{
    char extensions[16384] = "", version[OMNI_MESSAGE_SIZE] = "";
    cl_uint major = 0, minor = 0;
    ASK(device, CL_DEVICE_EXTENSIONS, extensions);
    ASK(device, CL_DEVICE_VERSION, version);
    if (strstr(extensions, "cl_nv_device_attribute_query")) {
        ASK(device, NVIDIA_MAJOR, major);
        ASK(device, NVIDIA_MINOR, minor);
        return 10 * major + minor >= 61 ? PTX_DOT : NO_DOT;
    }
    return strstr(extensions, "cl_khr_integer_dot_product") && strstr(version, "OpenCL 3.")
               ? STANDARD_DOT
               : NO_DOT;
}

static void describe(cl_device_id device, gpu_traits *traits)
{
    cl_device_type type = 0;
    cl_ulong memory = 0, allocation = 0, workspace = 0;
    size_t threads = 0;
    struct {
        omni_message name, version, driver;
    } identity = {0};
    ASK(device, CL_DEVICE_TYPE, type);
    ASK(device, CL_DEVICE_GLOBAL_MEM_SIZE, memory);
    ASK(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, allocation);
    ASK(device, CL_DEVICE_LOCAL_MEM_SIZE, workspace);
    ASK(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, threads);
    ASK(device, CL_DEVICE_NAME, identity.name);
    ASK(device, CL_DEVICE_VERSION, identity.version);
    ASK(device, CL_DRIVER_VERSION, identity.driver);
    *traits = (gpu_traits){
        .name = identity.name,
        .is_gpu = type & CL_DEVICE_TYPE_GPU,
        .memory = memory,
        .binding = allocation,
        .threads = MIN(threads, UINT32_MAX),
        .workspace = MIN(workspace, UINT32_MAX),
        .has_dot = find_dot(device) != NO_DOT,
        .identity = XXH3_64bits(&identity, sizeof identity),
    };
    traits->fast_dot = traits->has_dot && traits->is_gpu;
}

int32_t gpu_driver_describe(const omni_host *host, uint32_t index, gpu_traits *traits,
                            omni_message *why)
{
    (void)host;
    cl_device_id device = NULL;
    GPU_TRY(find_device(index, &device, why));
    describe(device, traits);
    return OMNI_PLUGIN_OK;
}

int32_t gpu_driver_open(const omni_host *host, uint32_t index, gpu_traits *traits,
                        gpu_driver **opened, omni_message *why)
{
    gpu_driver *driver = *opened = host->alloc(1, sizeof *driver);
    if (!driver)
        return no_memory(why, "the device");
    driver->host = host;
    pthread_mutex_init(&driver->lock, NULL);
    GPU_TRY(find_device(index, &driver->device, why));
    describe(driver->device, traits);
    cl_int error;
    driver->context = clCreateContext(NULL, 1, &driver->device, NULL, NULL, &error);
    GPU_TRY(opencl_check(error, "clCreateContext", why));
    driver->queue = clCreateCommandQueue(driver->context, driver->device, 0, &error);
    GPU_TRY(opencl_check(error, "clCreateCommandQueue", why));
    /* Only the compiler knows whether it takes the instruction that the device claims. */
    driver->dot = find_dot(driver->device);
    if (driver->dot && !opencl_dot_compiles(driver))
        traits->has_dot = traits->fast_dot = false;
    return OMNI_PLUGIN_OK;
}

void gpu_driver_close(gpu_driver *driver)
{
    if (driver->queue)
        clReleaseCommandQueue(driver->queue);
    if (driver->context)
        clReleaseContext(driver->context);
    driver->host->free(driver);
}

/* A buffer on the host stays mapped, and serves as pinned memory for reads and writes. */
int32_t gpu_driver_allocate(gpu_driver *driver, gpu_buffer *buffer, bool on_host, omni_message *why)
{
    cl_int error;
    buffer->handle =
        clCreateBuffer(driver->context, CL_MEM_READ_WRITE | (on_host ? CL_MEM_ALLOC_HOST_PTR : 0),
                       buffer->bytes, NULL, &error);
    GPU_TRY(opencl_check(error, "clCreateBuffer", why));
    if (on_host)
        buffer->mapped =
            clEnqueueMapBuffer(driver->queue, buffer->handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               buffer->bytes, 0, NULL, NULL, &error);
    return opencl_check(error, "clEnqueueMapBuffer", why);
}

void gpu_driver_free(gpu_driver *driver, gpu_buffer *buffer)
{
    if (buffer->mapped &&
        !clEnqueueUnmapMemObject(driver->queue, buffer->handle, buffer->mapped, 0, NULL, NULL))
        clFinish(driver->queue);
    if (buffer->handle)
        clReleaseMemObject(buffer->handle);
}
