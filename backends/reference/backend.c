/* The reference backend's objects. Its device is the host table itself. */
#include "reference/reference.h"

#include <string.h>

static int32_t device_info(const omni_host *host, uint32_t index, omni_device_info *info,
                           omni_message *why)
{
    (void)host;
    *info = (omni_device_info){.name = {"scalar f32"}, .threads = 1};
    return index ? refuse(why, OMNI_PLUGIN_FAILED, "no such device") : OMNI_PLUGIN_OK;
}

static int32_t device_open(const omni_host *host, uint32_t index, uint32_t threads, void **device,
                           omni_message *why)
{
    (void)index, (void)threads, (void)why;
    *device = (void *)host;
    return OMNI_PLUGIN_OK;
}

static void device_close(void *device)
{
    (void)device;
}

static void weights_destroy(void *handle)
{
    ref_weights *weights = handle;
    for (uint32_t i = 0; i < weights->count; i++)
        weights->host->free(weights->data[i]);
    weights->host->free(weights);
}

static int32_t weights_create(void *device, const omni_weight_desc *descs, uint32_t count,
                              void **handle, omni_message *why)
{
    const omni_host *host = device;
    ref_weights *weights = host->alloc(1, sizeof *weights + count * sizeof(float *));
    if (!weights)
        return no_memory(why, "weights");
    *weights = (ref_weights){host, descs, count};
    for (uint32_t i = 0; i < count; i++) {
        size_t rows = (size_t)descs[i].stack * descs[i].rows;
        weights->data[i] = host->alloc(rows, descs[i].columns * sizeof(float));
        if (!weights->data[i]) {
            weights_destroy(weights);
            return no_memory(why, "weights");
        }
    }
    *handle = weights;
    return OMNI_PLUGIN_OK;
}

static int32_t weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                             omni_message *why)
{
    (void)why;
    ref_weights *weights = handle;
    const omni_weight_desc *desc = &weights->descs[index];
    size_t row = (size_t)chunk->matrix * desc->rows + chunk->first_row;
    ref_decode_chunk(desc, chunk, weights->data[index] + row * desc->columns);
    return OMNI_PLUGIN_OK;
}

static size_t page_floats(const omni_pool_desc *pool, uint32_t group)
{
    return (size_t)pool->groups[group].layers * 2 * OMNI_PAGE_TOKENS * pool->kv_heads *
           pool->head_size;
}

float *ref_slot(const ref_pool *pool, uint32_t group, uint32_t layer, size_t page, size_t which,
                size_t slot)
{
    size_t row = ((size_t)layer * 2 + which) * OMNI_PAGE_TOKENS + slot;
    return pool->data[group] + page * page_floats(pool->desc, group) +
           row * pool->desc->kv_heads * pool->desc->head_size;
}

static size_t group_bytes(const omni_pool_desc *pool, uint32_t group)
{
    return page_floats(pool, group) * pool->groups[group].pages * sizeof(float);
}

static void pool_destroy(void *handle)
{
    ref_pool *pool = handle;
    for (uint32_t g = 0; g < pool->desc->group_count; g++)
        pool->host->unmap(pool->data[g], group_bytes(pool->desc, g));
    pool->host->free(pool);
}

static int32_t pool_create(void *device, const omni_pool_desc *desc, void **handle, omni_message *why)
{
    const omni_host *host = device;
    ref_pool *pool = host->alloc(1, sizeof *pool);
    if (!pool)
        return no_memory(why, "the KV cache");
    *pool = (ref_pool){.host = host, .desc = desc};
    for (uint32_t g = 0; g < desc->group_count; g++) {
        pool->data[g] = host->map(group_bytes(desc, g));
        if (!pool->data[g]) {
            pool_destroy(pool);
            return no_memory(why, "the KV cache");
        }
    }
    *handle = pool;
    return OMNI_PLUGIN_OK;
}

static int32_t pool_copy(void *handle, uint32_t group, uint32_t to_page, uint32_t from_page,
                         omni_message *why)
{
    (void)why;
    ref_pool *pool = handle;
    size_t floats = page_floats(pool->desc, group);
    memcpy(pool->data[group] + to_page * floats, pool->data[group] + from_page * floats,
           floats * sizeof(float));
    return OMNI_PLUGIN_OK;
}

static int32_t pool_read(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                         float *keys, float *values, omni_message *why)
{
    (void)why;
    const ref_pool *pool = handle;
    size_t bytes = sizeof(float) * slots * pool->desc->kv_heads * pool->desc->head_size;
    memcpy(keys, ref_slot(pool, group, layer, page, KEYS, 0), bytes);
    memcpy(values, ref_slot(pool, group, layer, page, VALUES, 0), bytes);
    return OMNI_PLUGIN_OK;
}

static int32_t pool_write(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                          const float *keys, const float *values, const float *scales,
                          omni_message *why)
{
    (void)scales, (void)why;
    const ref_pool *pool = handle;
    size_t bytes = sizeof(float) * slots * pool->desc->kv_heads * pool->desc->head_size;
    memcpy(ref_slot(pool, group, layer, page, KEYS, 0), keys, bytes);
    memcpy(ref_slot(pool, group, layer, page, VALUES, 0), values, bytes);
    return OMNI_PLUGIN_OK;
}

static void program_destroy(void *handle)
{
    ref_program *program = handle;
    for (uint32_t i = 0; i < program->desc->value_count; i++)
        program->host->free(program->values[i]);
    program->host->free(program->row);
    program->host->free(program->sums[0]);
    program->host->free(program->sums[1]);
    program->host->free(program);
}

static int32_t program_create(void *device, const omni_program_desc *desc, void *weights, void *pool,
                              void **handle, omni_message *why)
{
    const omni_host *host = device;
    ref_program *program = host->alloc(1, sizeof *program + desc->value_count * sizeof(float *));
    if (!program)
        return no_memory(why, "the program");
    *program = (ref_program){.host = host, .desc = desc, .weights = weights, .pool = pool};
    size_t widest = program->pool->desc->head_size;
    for (uint32_t i = 0; i < program->weights->count; i++)
        widest = MAX(widest, program->weights->descs[i].rows);
    program->row = host->alloc(widest, sizeof(float));
    program->sums[0] = host->alloc(widest, sizeof(double));
    program->sums[1] = host->alloc(widest, sizeof(double));
    bool ok = program->row && program->sums[0] && program->sums[1];
    for (uint32_t i = 0; i < desc->value_count; i++) {
        program->values[i] = host->alloc(desc->max_rows, desc->value_widths[i] * sizeof(float));
        ok &= program->values[i] != NULL;
    }
    if (!ok) {
        program_destroy(program);
        return no_memory(why, "the program");
    }
    *handle = program;
    return OMNI_PLUGIN_OK;
}

static int32_t program_run(void *handle, const omni_step *step, omni_message *why)
{
    (void)why;
    const ref_program *program = handle;
    for (uint32_t i = 0; i < program->desc->op_count; i++)
        ref_run_op(program, &program->desc->ops[i], step);
    return OMNI_PLUGIN_OK;
}

const omni_backend reference_backend = {
    .size = sizeof(omni_backend),
    .abi = OMNI_PLUGIN_ABI,
    .device_info = device_info,
    .device_open = device_open,
    .device_close = device_close,
    .weights_create = weights_create,
    .weights_write = weights_write,
    .weights_destroy = weights_destroy,
    .pool_create = pool_create,
    .pool_copy = pool_copy,
    .pool_read = pool_read,
    .pool_write = pool_write,
    .pool_destroy = pool_destroy,
    .program_create = program_create,
    .program_run = program_run,
    .program_destroy = program_destroy,
};
