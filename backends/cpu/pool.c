/* KV pages, laid out as kernels.h describes. */
#include "cpu/objects.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { PAGE = OMNI_PAGE_TOKENS };

static size_t page_bytes(const cpu_pool *pool, uint32_t group)
{
    return pool->head.bytes * pool->desc->kv_heads * pool->desc->groups[group].layers;
}

static size_t group_bytes(const cpu_pool *pool, uint32_t group)
{
    return page_bytes(pool, group) * pool->desc->groups[group].pages;
}

int32_t cpu_pool_create(void *device, const omni_pool_desc *desc, void **handle, omni_message *why)
{
    const cpu_device *cpu = device;
    cpu_pool *pool = cpu->host->alloc(1, sizeof *pool);
    if (!pool)
        return no_memory(why, "the KV cache");
    *pool = (cpu_pool){.device = cpu, .desc = desc};
    cpu_head *head = &pool->head;
    head->size = desc->head_size;
    head->padded = round_up(head->size, STEP);
    head->keys_at = sizeof(float) * 2 * PAGE;
    head->values_at = head->keys_at + round_up(head->size, 2) * PAGE * sizeof(int16_t);
    head->bytes = head->values_at + round_up(head->size, cpu->tier->panel) * PAGE * sizeof(int16_t);
    for (uint32_t g = 0; g < desc->group_count; g++) {
        pool->memory[g] = cpu->host->map(group_bytes(pool, g));
        if (!pool->memory[g]) {
            size_t mebibytes = group_bytes(pool, g) >> 20;
            cpu_pool_destroy(pool);
            return refuse(why, OMNI_PLUGIN_NO_MEMORY,
                          "cannot reserve %zu MiB for the KV cache; lower context or cache_tokens",
                          mebibytes);
        }
    }
    *handle = pool;
    return OMNI_PLUGIN_OK;
}

void cpu_pool_destroy(void *handle)
{
    cpu_pool *pool = handle;
    for (uint32_t g = 0; g < pool->desc->group_count; g++)
        pool->device->host->unmap(pool->memory[g], group_bytes(pool, g));
    pool->device->host->free(pool);
}

int32_t cpu_pool_copy(void *handle, uint32_t group, uint32_t to_page, uint32_t from_page,
                      omni_message *why)
{
    (void)why;
    cpu_pool *pool = handle;
    size_t bytes = page_bytes(pool, group);
    memcpy(pool->memory[group] + to_page * bytes, pool->memory[group] + from_page * bytes, bytes);
    return OMNI_PLUGIN_OK;
}

static uint8_t *head_page(const cpu_pool *pool, uint32_t group, size_t layer, size_t page,
                          size_t head)
{
    return pool->memory[group] + page * page_bytes(pool, group) +
           (layer * pool->desc->kv_heads + head) * pool->head.bytes;
}

uint8_t *cpu_pool_page(const cpu_pool *pool, const omni_op *op, const omni_segment *segment,
                       uint32_t slot, uint32_t head)
{
    return head_page(pool, op->group, op->layer, segment->pages[op->group][slot / PAGE], head);
}

/* A slot's first pair of elements. The next is a panel's width further on. */
static uint32_t *key_pairs(const cpu_pool *pool, uint8_t *page, size_t at)
{
    size_t lane = at % pool->device->tier->panel;
    return (uint32_t *)(page + pool->head.keys_at) + (at - lane) * divide_up(pool->head.size, 2) +
           lane;
}

/* A panel of elements from `first`, each beside that of the neighbouring slot. */
static uint32_t *value_pairs(const cpu_pool *pool, uint8_t *page, size_t at, size_t first)
{
    return (uint32_t *)(page + pool->head.values_at) + first * (PAGE / 2) +
           at / 2 * pool->device->tier->panel;
}

void cpu_pool_put_key(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale,
                      const int16_t *codes)
{
    size_t width = pool->device->tier->panel, pairs = divide_up(pool->head.size, 2), at = slot % PAGE;
    ((float *)page)[at] = scale;
    uint32_t *keys = key_pairs(pool, page, at);
    for (size_t pair = 0; pair < pairs; pair++)
        memcpy(keys + pair * width, codes + 2 * pair, 4);
}

void cpu_pool_put_value(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale,
                        const int16_t *codes)
{
    size_t width = pool->device->tier->panel, at = slot % PAGE;
    ((float *)page)[PAGE + at] = scale;
    /* An even slot clears its odd neighbour, which nothing has been stored in yet. */
    for (size_t first = 0; first < pool->head.size; first += width) {
        uint32_t *restrict pairs = value_pairs(pool, page, at, first);
        for (size_t i = 0; i < width; i++) {
            uint32_t code = (uint16_t)codes[first + i];
            pairs[i] = at % 2 ? (pairs[i] & 0xffff) | code << 16 : code;
        }
    }
}

/* ---- To and from the host ---- */

int32_t cpu_pool_read(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                      float *keys, float *values, omni_message *why)
{
    (void)why;
    const cpu_pool *pool = handle;
    size_t width = pool->device->tier->panel, size = pool->head.size;
    for (size_t at = 0; at < slots; at++)
        for (size_t head = 0; head < pool->desc->kv_heads; head++, keys += size, values += size) {
            uint8_t *own = head_page(pool, group, layer, page, head);
            float key_scale = ((const float *)own)[at], value_scale = ((const float *)own)[PAGE + at];
            const uint32_t *pairs = key_pairs(pool, own, at);
            for (size_t i = 0; i < size; i++)
                keys[i] = key_scale * (float)(int16_t)(pairs[i / 2 * width] >> i % 2 * 16);
            for (size_t first = 0; first < size; first += width) {
                pairs = value_pairs(pool, own, at, first);
                for (size_t i = 0; i < MIN(width, size - first); i++)
                    values[first + i] = value_scale * (float)(int16_t)(pairs[i] >> at % 2 * 16);
            }
        }
    return OMNI_PLUGIN_OK;
}

int32_t cpu_pool_scales(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                        float *scales, omni_message *why)
{
    (void)why;
    const cpu_pool *pool = handle;
    for (size_t which = 0; which < 2; which++)
        for (size_t at = 0; at < slots; at++)
            for (size_t head = 0; head < pool->desc->kv_heads; head++)
                *scales++ = ((float *)head_page(pool, group, layer, page, head))[which * PAGE + at];
    return OMNI_PLUGIN_OK;
}

/* Finds a head's codes, and returns their scale. That is the given one, which makes them exact,
 * unless their L2 norm would then be too large for the kernels. */
static float encode(size_t size, const float *in, const float *given, int16_t *codes)
{
    double squares = 0;
    for (size_t i = 0; i < size; i++)
        squares += (double)in[i] * in[i];
    double length = sqrt(squares), slack = sqrt((double)size) / 2 + 1;
    bool fits = given && length <= *given * (INT16_MAX + slack);
    float scale = fits ? *given : (float)(length / INT16_MAX);
    float inverse = scale >= FLT_MIN ? 1 / scale : 0;
    for (size_t i = 0; i < size; i++) {
        float code = in[i] * inverse;
        int32_t rounded = (int32_t)(code + copysignf(0.5f, code));
        codes[i] = (int16_t)MAX(MIN(rounded, INT16_MAX), -INT16_MAX);
    }
    return scale;
}

int32_t cpu_pool_write(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                       const float *keys, const float *values, const float *scales, omni_message *why)
{
    const cpu_pool *pool = handle;
    size_t size = pool->head.size, heads = pool->desc->kv_heads, count = slots * heads;
    int16_t *codes = pool->device->host->alloc(pool->head.padded, sizeof *codes);
    if (!codes)
        return no_memory(why, "the KV cache");
    for (size_t i = 0; i < count; i++) {
        uint8_t *own = head_page(pool, group, layer, page, i % heads);
        float scale = encode(size, keys + i * size, scales ? scales + i : NULL, codes);
        cpu_pool_put_key(pool, own, i / heads, scale, codes);
        scale = encode(size, values + i * size, scales ? scales + count + i : NULL, codes);
        cpu_pool_put_value(pool, own, i / heads, scale, codes);
    }
    pool->device->host->free(codes);
    return OMNI_PLUGIN_OK;
}
