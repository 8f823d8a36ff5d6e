/* Kernels: embedded source, built with the variant's constants as macros. */
#include "opencl/objects.h"

#define DECLARE(name) extern const gpu_bytes gpu_source_##name;
GPU_KERNELS(DECLARE)
extern const gpu_bytes gpu_source_probe;

gpu_bytes gpu_driver_source(const gpu_variant *variant)
{
#define SOURCE(name) &gpu_source_##name,
    static const gpu_bytes *const sources[] = {GPU_KERNELS(SOURCE)};
    return *sources[variant->kind];
}

static int32_t explain(const gpu_driver *driver, cl_program program, omni_message *why)
{
    size_t bytes = 0;
    clGetProgramBuildInfo(program, driver->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = driver->host->alloc(bytes + 1, 1);
    if (log)
        clGetProgramBuildInfo(program, driver->device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    int32_t result =
        refuse(why, OMNI_PLUGIN_FAILED, "a kernel did not compile: %.200s", log ? log : "");
    driver->host->free(log);
    return result;
}

/* Leaves a program to release, unless it is NULL, even after a failure. */
static int32_t build(const gpu_driver *driver, const gpu_variant *variant, gpu_bytes code,
                     bool binary, cl_program *program, omni_message *why)
{
    int dot = variant->integer_dot ? driver->dot : NO_DOT;
    char options[1024];
#define OPTION(id, name) " -D" #name "=%uU"
#define VALUE(id, name) , variant->name
    snprintf(options, sizeof options, "-w -cl-std=%s -DINTEGER_DOT=%d" GPU_CONSTANTS(OPTION),
             dot == STANDARD_DOT ? "CL3.0" : "CL1.2", dot GPU_CONSTANTS(VALUE));
    cl_int error;
    const unsigned char *bytes = code.data;
    const char *text = code.data;
    *program = binary ? clCreateProgramWithBinary(driver->context, 1, &driver->device, &code.bytes,
                                                  &bytes, NULL, &error)
                      : clCreateProgramWithSource(driver->context, 1, &text, &code.bytes, &error);
    GPU_TRY(opencl_check(error, "clCreateProgram", why));
    error = clBuildProgram(*program, 1, &driver->device, options, NULL, NULL);
    return error == CL_BUILD_PROGRAM_FAILURE ? explain(driver, *program, why)
                                             : opencl_check(error, "clBuildProgram", why);
}

bool opencl_dot_compiles(const gpu_driver *driver)
{
    cl_program program;
    bool compiles = !build(driver, &(gpu_variant){.integer_dot = 1}, gpu_source_probe, false,
                           &program, &(omni_message){0});
    if (program)
        clReleaseProgram(program);
    return compiles;
}

static gpu_bytes binary_of(const gpu_driver *driver, cl_program program)
{
    size_t bytes = 0;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    void *data = bytes ? driver->host->alloc(bytes, 1) : NULL;
    if (data && !clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL))
        return (gpu_bytes){data, bytes};
    driver->host->free(data);
    return (gpu_bytes){0};
}

/* A kernel that needs many registers may be allowed fewer threads than the device's most. Enqueueing
 * it would fail in the same way as for a device that is lost. */
static int32_t create_kernel(const gpu_driver *driver, cl_program program, size_t threads,
                             void **kernel, omni_message *why)
{
    cl_int error;
    cl_kernel made = clCreateKernel(program, "entry", &error);
    GPU_TRY(opencl_check(error, "clCreateKernel", why));
    size_t most = threads;
    clGetKernelWorkGroupInfo(made, driver->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                             NULL);
    if (most < threads) {
        clReleaseKernel(made);
        return refuse(why, OMNI_PLUGIN_FAILED,
                      "a kernel needs %zu threads, and the device gives it %zu", threads, most);
    }
    *kernel = made;
    return OMNI_PLUGIN_OK;
}

int32_t gpu_driver_compile(gpu_driver *driver, const gpu_variant *variant, gpu_bytes *compiled,
                           void **kernel, omni_message *why)
{
    bool binary = compiled->data != NULL;
    cl_program program;
    int32_t result = build(driver, variant, binary ? *compiled : gpu_driver_source(variant), binary,
                           &program, why);
    if (!result)
        result = create_kernel(driver, program, variant->THREADS, kernel, why);
    if (!result && !binary)
        *compiled = binary_of(driver, program);
    if (program)
        clReleaseProgram(program);
    return result;
}

void gpu_driver_discard(gpu_driver *driver, void *kernel)
{
    (void)driver;
    clReleaseKernel(kernel);
}
