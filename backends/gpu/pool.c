/* KV pages on the device. Core hands out low page numbers first, so memory is taken as it is used. */
#include "gpu/objects.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { LEAST_PAGES = 16 };

_Static_assert(GPU_PAGE == OMNI_PAGE_TOKENS, "the kernels use plugin.h's numbers");

static size_t head_words(const gpu_pool *pool)
{
    return GPU_HEAD_WORDS((size_t)pool->desc->head_size);
}

static size_t bank_count(const gpu_pool *pool, uint32_t group)
{
    return (size_t)pool->desc->groups[group].layers * pool->groups[group].banks_each;
}

/* The most pages that a bank of one head can have. */
static size_t page_limit(const gpu_pool *pool)
{
    return pool->device->traits.binding / WORD / head_words(pool);
}

static int32_t build(gpu_pool *pool, omni_message *why)
{
    const omni_pool_desc *desc = pool->desc;
    const omni_host *host = pool->device->host;
    if (GPU_CHUNKS(desc->head_size) > GPU_ATTEND_THREADS)
        return refuse(why, OMNI_PLUGIN_FAILED, "heads of %u elements exceed the limit of %u",
                      desc->head_size, 8 * GPU_ATTEND_THREADS);
    size_t most_banks = 0;
    for (uint32_t g = 0; g < desc->group_count; g++) {
        uint32_t heads = MAX(1, MIN(page_limit(pool) / desc->groups[g].pages, desc->kv_heads));
        uint32_t each = pool->groups[g].banks_each = divide_up(desc->kv_heads, heads);
        gpu_bank *banks = pool->groups[g].banks = host->alloc(bank_count(pool, g), sizeof *banks);
        if (!banks)
            return no_memory(why, "the KV cache");
        for (size_t i = 0; i < bank_count(pool, g); i++) {
            banks[i].first_head = i % each * heads;
            banks[i].heads = MIN(heads, desc->kv_heads - banks[i].first_head);
        }
        most_banks = MAX(most_banks, bank_count(pool, g));
    }
    pool->copies = host->alloc(most_banks, sizeof *pool->copies);
    if (!pool->copies)
        return no_memory(why, "the KV cache");
    return gpu_buffer_create(pool->device, &pool->page, desc->kv_heads * head_words(pool) * WORD,
                             true, "the KV cache", why);
}

int32_t gpu_pool_create(void *device, const omni_pool_desc *desc, void **handle, omni_message *why)
{
    gpu_device *gpu = device;
    GPU_TRY(gpu_device_check(gpu, why));
    gpu_pool *pool = gpu->host->alloc(1, sizeof *pool);
    if (!pool)
        return no_memory(why, "the KV cache");
    *pool = (gpu_pool){.device = gpu, .desc = desc};
    int32_t result = build(pool, why);
    if (result)
        gpu_pool_destroy(pool);
    else
        *handle = pool;
    return result;
}

void gpu_pool_destroy(void *handle)
{
    gpu_pool *pool = handle;
    const omni_host *host = pool->device->host;
    gpu_list_release(pool->device, pool->list);
    for (uint32_t g = 0; g < pool->desc->group_count; g++) {
        for (size_t i = 0; pool->groups[g].banks && i < bank_count(pool, g); i++)
            gpu_buffer_destroy(pool->device, &pool->groups[g].banks[i].buffer);
        host->free(pool->groups[g].banks);
    }
    gpu_buffer_destroy(pool->device, &pool->page);
    host->free(pool->copies);
    host->free(pool);
}

static int32_t grow(gpu_pool *pool, gpu_bank *bank, size_t pages, omni_message *why)
{
    size_t bytes = pages * bank->heads * head_words(pool) * WORD;
    if (bytes <= bank->buffer.bytes)
        return OMNI_PLUGIN_OK;
    gpu_buffer larger;
    GPU_TRY(gpu_buffer_create(pool->device, &larger, bytes, false, "the KV cache", why));
    gpu_command copy = gpu_copy(&larger, 0, &bank->buffer, 0, bank->buffer.bytes / WORD);
    int32_t result = copy.bytes ? gpu_run_once(pool->device, &pool->list, &copy, 1, why) : 0;
    gpu_buffer_destroy(pool->device, result ? &larger : &bank->buffer);
    if (!result)
        bank->buffer = larger;
    pool->moves++;
    return result;
}

/* What growing to so many pages takes at its peak, with one layer held twice. */
static uint64_t growth_bytes(const gpu_pool *pool, uint32_t group, uint64_t pages)
{
    uint64_t held = pool->groups[group].pages, layers = pool->desc->groups[group].layers;
    return ((pages - held) * layers + held) * pool->desc->kv_heads * head_words(pool) * WORD;
}

int32_t gpu_pool_reserve(gpu_pool *pool, uint32_t group, uint32_t pages, omni_message *why)
{
    if (pages <= pool->groups[group].pages)
        return OMNI_PLUGIN_OK;
    if (pages > page_limit(pool))
        return refuse(why, OMNI_PLUGIN_NO_MEMORY,
                      "the device's buffers hold the KV of only %zu tokens",
                      page_limit(pool) * GPU_PAGE);
    size_t wanted = MAX(LEAST_PAGES, power_of_two_from(pages));
    wanted = MIN(wanted, MIN(page_limit(pool), pool->desc->groups[group].pages));
    /* Near the end of the memory, the steps get smaller. */
    while (gpu_device_fits(pool->device, growth_bytes(pool, group, wanted), "the KV cache", why)) {
        if (wanted == pages)
            return OMNI_PLUGIN_NO_MEMORY;
        wanted = (wanted + pages) / 2;
    }
    for (size_t i = 0; i < bank_count(pool, group); i++)
        GPU_TRY(grow(pool, &pool->groups[group].banks[i], wanted, why));
    pool->groups[group].pages = wanted;
    return OMNI_PLUGIN_OK;
}

int32_t gpu_pool_copy(void *handle, uint32_t group, uint32_t to_page, uint32_t from_page,
                      omni_message *why)
{
    gpu_pool *pool = handle;
    GPU_TRY(gpu_device_check(pool->device, why));
    GPU_TRY(gpu_pool_reserve(pool, group, MAX(to_page, from_page) + 1, why));
    for (size_t i = 0; i < bank_count(pool, group); i++) {
        const gpu_bank *bank = &pool->groups[group].banks[i];
        size_t words = bank->heads * head_words(pool);
        pool->copies[i] =
            gpu_copy(&bank->buffer, to_page * words, &bank->buffer, from_page * words, words);
    }
    return gpu_run_once(pool->device, &pool->list, pool->copies, bank_count(pool, group), why);
}

/* Copies one layer of a page between the device and `pool->page`. */
static int32_t move_page(gpu_pool *pool, uint32_t group, uint32_t layer, uint32_t page,
                         bool to_device, omni_message *why)
{
    GPU_TRY(gpu_device_check(pool->device, why));
    GPU_TRY(gpu_pool_reserve(pool, group, page + 1, why));
    for (size_t i = 0; i < pool->groups[group].banks_each; i++) {
        const gpu_bank *bank = &gpu_banks(pool, group, layer)[i];
        size_t words = bank->heads * head_words(pool), at = bank->first_head * head_words(pool);
        pool->copies[i] = to_device ? gpu_copy(&bank->buffer, page * words, &pool->page, at, words)
                                    : gpu_copy(&pool->page, at, &bank->buffer, page * words, words);
    }
    return gpu_run_once(pool->device, &pool->list, pool->copies, pool->groups[group].banks_each, why);
}

/* A vector of K or V in `pool->page`: its scale, and its chunks `stride` codes apart. */
typedef struct {
    float *scale;
    int16_t *codes;
    size_t stride;
} stored;

static stored find_vector(const gpu_pool *pool, size_t head, size_t slot, bool is_value)
{
    size_t size = pool->desc->head_size;
    float *words = (float *)pool->page.mapped + head * head_words(pool);
    if (is_value)
        return (stored){words + GPU_PAGE + slot,
                        (int16_t *)(words + GPU_VALUES_AT(size) + 4 * slot * GPU_CHUNKS(size)), 8};
    return (stored){words + slot, (int16_t *)(words + (size_t)GPU_KEYS_AT + 4 * slot),
                    (size_t)8 * GPU_PAGE};
}

static int16_t *code_at(stored vector, size_t i)
{
    return &vector.codes[i / 8 * vector.stride + i % 8];
}

int32_t gpu_pool_read(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                      float *keys, float *values, omni_message *why)
{
    gpu_pool *pool = handle;
    size_t heads = pool->desc->kv_heads, size = pool->desc->head_size;
    GPU_TRY(move_page(pool, group, layer, page, false, why));
    for (size_t n = 0; n < 2 * heads * slots; n++) {
        stored vector = find_vector(pool, n / 2 % heads, n / 2 / heads, n % 2);
        float *out = (n % 2 ? values : keys) + n / 2 * size;
        for (size_t i = 0; i < size; i++)
            out[i] = *vector.scale * (float)*code_at(vector, i);
    }
    return OMNI_PLUGIN_OK;
}

int32_t gpu_pool_scales(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                        float *scales, omni_message *why)
{
    gpu_pool *pool = handle;
    size_t heads = pool->desc->kv_heads;
    GPU_TRY(move_page(pool, group, layer, page, false, why));
    for (size_t is_value = 0; is_value < 2; is_value++)
        for (size_t slot = 0; slot < slots; slot++)
            for (size_t head = 0; head < heads; head++)
                *scales++ = *find_vector(pool, head, slot, is_value).scale;
    return OMNI_PLUGIN_OK;
}

/* A vector's peak decides its scale, as in the kernels, so what they stored comes back unchanged. */
int32_t gpu_pool_write(void *handle, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                       const float *keys, const float *values, const float *scales, omni_message *why)
{
    (void)scales;
    gpu_pool *pool = handle;
    size_t heads = pool->desc->kv_heads, size = pool->desc->head_size;
    GPU_TRY(gpu_device_check(pool->device, why));
    memset(pool->page.mapped, 0, pool->page.bytes);
    for (size_t n = 0; n < 2 * heads * slots; n++) {
        stored vector = find_vector(pool, n / 2 % heads, n / 2 / heads, n % 2);
        const float *in = (n % 2 ? values : keys) + n / 2 * size;
        float peak = FLT_MIN * 0x1p14f;
        for (size_t i = 0; i < size; i++)
            peak = fmaxf(peak, fabsf(in[i]));
        *vector.scale = ldexpf(1, ilogbf(peak) - 14);
        for (size_t i = 0; i < size; i++)
            *code_at(vector, i) =
                (int16_t)fmaxf(-INT16_MAX, fminf(rintf(in[i] / *vector.scale), INT16_MAX));
    }
    return move_page(pool, group, layer, page, true, why);
}
