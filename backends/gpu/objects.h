/* Devices, weights and KV pools. Places in buffers are counted in words, as the kernels count them.
 */
#ifndef BACKENDS_GPU_OBJECTS_H
#define BACKENDS_GPU_OBJECTS_H

#include "gpu/driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#define WORD sizeof(uint32_t)

/* ---- device.c ---- */

typedef struct gpu_kernel {
    struct gpu_kernel *next;
    gpu_variant variant;
    void *handle;
} gpu_kernel;

typedef struct {
    const omni_host *host;
    gpu_driver *driver;
    gpu_traits traits;
    pid_t process;
    _Atomic(uint64_t) used, serials; /* bytes of device memory; weights made so far */
    atomic_bool lost;
    pthread_mutex_t lock; /* guards `kernels` */
    gpu_kernel *kernels;
} gpu_device;

int32_t gpu_device_info(const omni_host *host, uint32_t index, omni_device_info *info,
                        omni_message *why);
int32_t gpu_device_open(const omni_host *host, uint32_t index, uint32_t threads, void **handle,
                        omni_message *why);
void gpu_device_close(void *handle);
/* Fails in the child of a fork, and once the device is lost. Every slot that works starts here. */
int32_t gpu_device_check(const gpu_device *device, omni_message *why);

/* Fails unless so many more bytes fit on the device. `what` names them in the reason. */
int32_t gpu_device_fits(const gpu_device *device, uint64_t bytes, const char *what,
                        omni_message *why);
int32_t gpu_buffer_create(gpu_device *device, gpu_buffer *buffer, size_t bytes, bool on_host,
                          const char *what, omni_message *why);
void gpu_buffer_destroy(gpu_device *device, gpu_buffer *buffer);

int32_t gpu_run(gpu_device *device, gpu_list *list, omni_message *why);
/* Records the commands into `*list`, and runs them. */
int32_t gpu_run_once(gpu_device *device, gpu_list **list, const gpu_command *commands, size_t count,
                     omni_message *why);
void gpu_list_release(gpu_device *device, gpu_list *list);

/* ---- kernel_cache.c ---- */

/* Finds the kernel in memory or on disk, or compiles it. It lives as long as the device. */
int32_t gpu_kernel_get(gpu_device *device, const gpu_variant *variant, void **kernel,
                       omni_message *why);

/* ---- pack.c ---- */

/* A variant with only the constants of the format set. */
gpu_variant gpu_format_variant(const omni_format *format);
size_t gpu_panel_words(const omni_weight_desc *desc);
/* Packs the panel that starts at row `first` of the chunk into zeroed words. Returns a power of two,
 * as its exponent, that no magnitude reaches; f32 and f16 are not measured. */
int gpu_pack_panel(const omni_weight_desc *desc, const omni_weight_chunk *chunk, uint32_t first,
                   uint32_t *panel);

/* ---- weights.c ---- */

/* A range of the rows of every matrix in a stack, which fits in one binding. */
typedef struct {
    const gpu_buffer *buffer;
    uint32_t at, first_row, rows;
} gpu_piece;

typedef struct {
    gpu_piece *pieces; /* all but the last are equally tall */
    uint32_t piece_count, panel_words;
    int exponent; /* the greatest from gpu_pack_panel */
} gpu_weight;

typedef struct {
    gpu_device *device;
    const omni_weight_desc *descs;
    uint64_t serial; /* unlike its address, never used again */
    gpu_piece *pieces;
    gpu_buffer *buffers; /* the first holds all vectors */
    uint32_t buffer_count;

    pthread_mutex_t lock; /* guards the upload, which ends with the last row */
    uint64_t rows_left;
    gpu_buffer staging;
    size_t staged, copy_count;
    gpu_command *copies;
    gpu_list *list;

    gpu_weight each[];
} gpu_weights;

int32_t gpu_weights_create(void *device, const omni_weight_desc *descs, uint32_t count, void **handle,
                           omni_message *why);
int32_t gpu_weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                          omni_message *why);
void gpu_weights_destroy(void *handle);

/* ---- pool.c ---- */

/* A bank is a range of one layer's KV heads, as [page][head]. It grows with the pages in use. */
typedef struct {
    gpu_buffer buffer;
    uint32_t first_head, heads;
} gpu_bank;

typedef struct {
    gpu_device *device;
    const omni_pool_desc *desc;
    struct {
        gpu_bank *banks;            /* [layer][bank] */
        uint32_t banks_each, pages; /* for each layer; that every bank has room for */
    } groups[OMNI_MAX_GROUPS];
    uint64_t moves;  /* changes when a buffer is replaced */
    gpu_buffer page; /* on the host: one page of one layer */
    gpu_command *copies;
    gpu_list *list;
} gpu_pool;

int32_t gpu_pool_create(void *device, const omni_pool_desc *desc, void **handle, omni_message *why);
/* Makes room for the pages below `pages`. */
int32_t gpu_pool_reserve(gpu_pool *pool, uint32_t group, uint32_t pages, omni_message *why);
int32_t gpu_pool_copy(void *handle, uint32_t group, uint32_t to_page, uint32_t from_page,
                      omni_message *why);
int32_t gpu_pool_read(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                      float *keys, float *values, omni_message *why);
int32_t gpu_pool_write(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                       const float *keys, const float *values, const float *scales,
                       omni_message *why);
int32_t gpu_pool_scales(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                        float *scales, omni_message *why);
void gpu_pool_destroy(void *handle);

static inline gpu_bank *gpu_banks(const gpu_pool *pool, uint32_t group, uint32_t layer)
{
    return pool->groups[group].banks + (size_t)layer * pool->groups[group].banks_each;
}

static inline gpu_command gpu_copy(const gpu_buffer *to, size_t to_at, const gpu_buffer *from,
                                   size_t from_at, size_t words)
{
    return (gpu_command){.to = to,
                         .from = from,
                         .to_at = to_at * WORD,
                         .from_at = from_at * WORD,
                         .bytes = words * WORD};
}

static inline uint32_t power_of_two_from(uint32_t least)
{
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

#endif
