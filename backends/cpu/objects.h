/* The objects behind the vtable. */
#ifndef CPU_OBJECTS_H
#define CPU_OBJECTS_H

#include "cpu/kernels.h"
#include "cpu/workers.h"

typedef struct {
    const omni_host *host;
    const cpu_tier *tier;
    uint32_t threads;
    cpu_workers *workers;
} cpu_device;

/* ---- weights.c ---- */

typedef struct {
    const cpu_device *device;
    uint8_t *memory;
    size_t bytes;
    cpu_matrix matrices[]; /* a vector's data is its floats, padded to whole steps */
} cpu_weights;

int32_t cpu_weights_create(void *device, const omni_weight_desc *descs, uint32_t count, void **handle,
                           omni_message *why);
int32_t cpu_weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                          omni_message *why);
void cpu_weights_destroy(void *handle);

static inline const cpu_matrix *cpu_matrix_at(const cpu_weights *weights, int32_t index)
{
    return index == OMNI_NONE ? NULL : &weights->matrices[index];
}

static inline const float *cpu_vector_at(const cpu_weights *weights, int32_t index)
{
    return index == OMNI_NONE ? NULL : (const float *)weights->matrices[index].data;
}

/* ---- pool.c ---- */

typedef struct {
    const cpu_device *device;
    const omni_pool_desc *desc;
    cpu_head head;
    uint8_t *memory[OMNI_MAX_GROUPS]; /* [page][layer][KV head] */
} cpu_pool;

int32_t cpu_pool_create(void *device, const omni_pool_desc *desc, void **handle, omni_message *why);
int32_t cpu_pool_copy(void *handle, uint32_t group, uint32_t to_page, uint32_t from_page,
                      omni_message *why);
int32_t cpu_pool_read(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                      float *keys, float *values, omni_message *why);
int32_t cpu_pool_scales(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                        float *scales, omni_message *why);
int32_t cpu_pool_write(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                       const float *keys, const float *values, const float *scales,
                       omni_message *why);
void cpu_pool_destroy(void *handle);
/* One head's share of the page that holds `slot`, in the op's layer. */
uint8_t *cpu_pool_page(const cpu_pool *pool, const omni_op *op, const omni_segment *segment,
                       uint32_t slot, uint32_t head);
/* These may change the codes. */
void cpu_pool_put_key(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale,
                      int16_t *codes);
void cpu_pool_put_value(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale,
                        int16_t *codes);

#endif
