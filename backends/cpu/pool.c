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
    head->word_codes = desc->bits == 8 ? 4 : 2;
    head->values_at = head->keys_at + divide_up(head->size, head->word_codes) * PAGE * 4;
    head->bytes =
        head->values_at + round_up(head->size, cpu->tier->panel) * PAGE * 4 / head->word_codes;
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

/* A slot's first word of elements. The next is a panel's width further on. */
static uint32_t *key_words(const cpu_pool *pool, uint8_t *page, size_t at)
{
    size_t lane = at % pool->device->tier->panel;
    return (uint32_t *)(page + pool->head.keys_at) +
           (at - lane) * divide_up(pool->head.size, pool->head.word_codes) + lane;
}

/* A panel of elements from `first`, each in a word with those of the neighbouring slots. */
static uint32_t *value_words(const cpu_pool *pool, uint8_t *page, size_t at, size_t first)
{
    size_t count = pool->head.word_codes;
    return (uint32_t *)(page + pool->head.values_at) + first * (PAGE / count) +
           at / count * pool->device->tier->panel;
}

/* The lowest bit of code `index` in its word. */
static unsigned place_in_word(const cpu_head *head, size_t index)
{
    return head->word_codes == 2 ? index % 2 * 16 : (size_t)paired((int)(index % 4)) * 8;
}

static float code_in_word(const cpu_head *head, uint32_t word, size_t index)
{
    word >>= place_in_word(head, index);
    return head->word_codes == 2 ? (float)(int16_t)word : (float)(int8_t)word;
}

/* Brings the codes within a byte if the cache is of 8 bits, and returns what that does to the scale.
 */
static float narrow(const cpu_head *head, int16_t *codes)
{
    int16_t peak = 127;
    for (size_t i = 0; head->word_codes == 4 && i < head->padded; i++)
        peak = (int16_t)MAX(peak, MAX(codes[i], (int16_t)-codes[i]));
    for (size_t i = 0; peak > 127 && i < head->padded; i++)
        codes[i] = (int16_t)((int32_t)((float)codes[i] * (127.0f / (float)peak) + 128.5f) - 128);
    return (float)peak / 127;
}

void cpu_pool_put_key(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale, int16_t *codes)
{
    const cpu_head head = pool->head;
    size_t width = pool->device->tier->panel, at = slot % PAGE;
    ((float *)page)[at] = scale * narrow(&head, codes);
    uint32_t *keys = key_words(pool, page, at);
    for (size_t i = 0; i < head.size; i += head.word_codes, keys += width) {
        uint32_t pairs[2];
        memcpy(&pairs[0], codes + i, 4);
        if (head.word_codes == 4) {
            memcpy(&pairs[1], codes + i + 2, 4);
            pairs[0] = (pairs[0] & 0x00ff00ff) | (pairs[1] & 0x00ff00ff) << 8;
        }
        *keys = pairs[0];
    }
}

void cpu_pool_put_value(const cpu_pool *pool, uint8_t *page, uint32_t slot, float scale,
                        int16_t *codes)
{
    size_t width = pool->device->tier->panel, at = slot % PAGE;
    ((float *)page)[PAGE + at] = scale * narrow(&pool->head, codes);
    uint32_t place = place_in_word(&pool->head, at),
             own = (pool->head.word_codes == 2 ? 0xffffU : 0xffU) << place;
    for (size_t first = 0; first < pool->head.size; first += width) {
        uint32_t *restrict words = value_words(pool, page, at, first);
        for (size_t i = 0; i < width; i++)
            words[i] = (words[i] & ~own) | ((uint32_t)codes[first + i] << place & own);
    }
}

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
            const uint32_t *words = key_words(pool, own, at);
            for (size_t i = 0; i < size; i++)
                keys[i] = key_scale *
                          code_in_word(&pool->head, words[i / pool->head.word_codes * width], i);
            for (size_t first = 0; first < size; first += width) {
                words = value_words(pool, own, at, first);
                for (size_t i = 0; i < MIN(width, size - first); i++)
                    values[first + i] = value_scale * code_in_word(&pool->head, words[i], at);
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
