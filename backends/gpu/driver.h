/* What a GPU API provides to the planner. A plugin links one implementation of these functions, which
 * may be called from any thread. A list has one caller at a time. */
#ifndef BACKENDS_GPU_DRIVER_H
#define BACKENDS_GPU_DRIVER_H

#include "common/common.h"

typedef uint32_t uint;
#define STRUCT(name)          \
    typedef struct name name; \
    struct name
#include "gpu/kernels/layout.h"

/* The files of kernels/, and a driver's own kernel for matrix units. */
#define GPU_KERNELS(X) \
    X(embed)           \
    X(norm)            \
    X(gemv)            \
    X(gemm)            \
    X(store)           \
    X(attend)          \
    X(merge)           \
    X(shares)          \
    X(route)           \
    X(sort)            \
    X(combine)         \
    X(top)
#define GPU_KIND(name) gpu_kernel_##name,
enum { GPU_KERNELS(GPU_KIND) gpu_kernel_matrix };

/* All that one compiled kernel depends on. */
typedef struct {
#define GPU_FIELD(id, name) uint32_t name;
    GPU_CONSTANTS(GPU_FIELD)
    uint32_t kind, integer_dot;
} gpu_variant;

typedef struct {
    const void *data;
    size_t bytes;
} gpu_bytes;

typedef struct {
    omni_message name;
    bool is_gpu;
    uint64_t memory;             /* that is free */
    uint64_t binding;            /* the largest buffer that a kernel can be given */
    uint32_t threads, workspace; /* the most in a workgroup, and its bytes of shared memory */
    bool has_dot, fast_dot;      /* dot products of packed bytes */
    /* A matrix unit for f16 with sums in f32, and the threads that work it; or zeros. */
    uint32_t unit_rows, unit_outputs, unit_depth, unit_threads;
    uint32_t loop_limit; /* if not 0, a thread's loops stop silently after so many turns in all */
    uint64_t identity;   /* changes when compiled kernels become invalid */
} gpu_traits;

typedef struct {
    void *handle, *memory; /* the driver's; `handle` is NULL while there is no buffer */
    void *mapped;          /* of a buffer on the host, which only copies can use */
    size_t bytes;
} gpu_buffer;

enum { GPU_DATA, GPU_VECTORS, GPU_SCRATCH, GPU_BINDINGS };

typedef union {
    gpu_embed embed;
    gpu_norm norm;
    gpu_product product;
    gpu_attention attention;
    gpu_routing routing;
    gpu_top top;
} gpu_parameters;

/* A dispatch, or without a kernel a copy. Each sees all that the commands before it wrote. */
typedef struct {
    bool submits; /* the commands up to this one go to the device as one piece of work */
    uint32_t groups[3], threads, parameter_bytes;
    void *kernel;
    const gpu_buffer *buffers[GPU_BINDINGS];
    gpu_parameters parameters;

    const gpu_buffer *to, *from;
    size_t to_at, from_at, bytes;
} gpu_command;

typedef struct gpu_driver gpu_driver;
typedef struct gpu_list gpu_list;

extern const char gpu_driver_name[];

/* Real GPUs come first. It fails past the last device, and for index 0 says why there is none. */
int32_t gpu_driver_describe(const omni_host *host, uint32_t index, gpu_traits *traits,
                            omni_message *why);
/* What it leaves in `*driver` must be closed, even after a failure. */
int32_t gpu_driver_open(const omni_host *host, uint32_t index, gpu_traits *traits,
                        gpu_driver **driver, omni_message *why);
void gpu_driver_close(gpu_driver *driver);

/* Fills in a buffer whose `bytes` are set. After a failure it must still be freed. */
int32_t gpu_driver_allocate(gpu_driver *driver, gpu_buffer *buffer, bool on_host, omni_message *why);
void gpu_driver_free(gpu_driver *driver, gpu_buffer *buffer);

gpu_bytes gpu_driver_source(const gpu_variant *variant);
/* With `compiled->data`, starts from what an earlier call left there. Without, may leave such bytes,
 * for the host's `free`. */
int32_t gpu_driver_compile(gpu_driver *driver, const gpu_variant *variant, gpu_bytes *compiled,
                           void **kernel, omni_message *why);
void gpu_driver_discard(gpu_driver *driver, void *kernel);

/* Replaces the commands of `*list`, which is made if it is NULL. */
int32_t gpu_list_record(gpu_driver *driver, gpu_list **list, const gpu_command *commands,
                        size_t count, omni_message *why);
/* Runs the commands, as often as it is called, and waits once for their end. */
int32_t gpu_list_run(gpu_driver *driver, gpu_list *list, omni_message *why);
void gpu_list_destroy(gpu_driver *driver, gpu_list *list);

/* Returns from the caller if `call` fails. */
#define GPU_TRY(call)                 \
    do {                              \
        int32_t gpu_result_ = (call); \
        if (gpu_result_)              \
            return gpu_result_;       \
    } while (0)

#endif
