/* The life of a cache: its limits, its program and who may use it. */
#include "api/options.h"
#include "cache/internal.h"

#include <string.h>

omni_status om_cache_limits_for(const om_description *model, const omni_options *options,
                                om_cache_limits *limits, omni_error **error)
{
    uint32_t context = om_option_int(options, OM_OPT_CONTEXT);
    uint32_t capacity = om_option_int(options, OM_OPT_CACHE_TOKENS);
    uint32_t chunk = om_option_int(options, OM_OPT_CHUNK);
    if (!context)
        context = model->context;
    if (context > model->context && model->position_embedding != OMNI_NONE)
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "option context: this model has embeddings for only %u positions",
                       model->context);
    if (!capacity)
        capacity = context;
    capacity = (capacity + OMNI_PAGE_TOKENS - 1) / OMNI_PAGE_TOKENS * OMNI_PAGE_TOKENS;
    *limits = (om_cache_limits){context, capacity, OM_MIN(chunk, capacity),
                                strcmp(om_option_text(options, OM_OPT_KV), "q8") == 0};
    return OMNI_OK;
}

static omni_status allocate(omni_cache *cache, omni_error **error)
{
    const om_description *model = &cache->model->description;
    size_t rows = cache->limits.chunk;
    cache->parts = om_alloc(rows, sizeof *cache->parts);
    cache->segments = om_alloc(rows, sizeof *cache->segments);
    cache->tokens = om_alloc(rows, sizeof *cache->tokens);
    cache->positions = om_alloc(rows, sizeof *cache->positions);
    cache->output_rows = om_alloc(rows, sizeof *cache->output_rows);
    cache->ropes = om_alloc(rows * model->rope_count * model->rope_size, sizeof *cache->ropes);
    cache->generated = om_alloc(rows, sizeof *cache->generated);
    cache->taps = om_alloc(om_tap(model, OM_TAP_KINDS, 0), sizeof *cache->taps);
    bool ok = cache->generated && cache->taps && cache->parts && cache->segments && cache->tokens &&
              cache->positions && cache->output_rows && cache->ropes;
    omni_pool_desc *pool = &cache->graph.pool;
    for (uint32_t g = 0; g < pool->group_count; g++) {
        pool->groups[g].pages = cache->limits.capacity / OMNI_PAGE_TOKENS;
        ok &= om_page_pool_init(&cache->pages[g], pool->groups[g].pages);
    }
    return ok ? OMNI_OK : om_no_memory(error);
}

static omni_status build(omni_cache *cache, const omni_options *options, omni_error **error)
{
    const omni_model *model = cache->model;
    OM_TRY(om_cache_limits_for(&model->description, options, &cache->limits, error));
    OM_TRY(om_graph_record(&model->description, &cache->graph, error));
    OM_TRY(allocate(cache, error));
    cache->graph.program.max_rows = cache->limits.chunk;

    const om_device *device = model->device;
    cache->graph.pool.bits = cache->limits.byte_kv ? 8 : 0;
    if (cache->limits.byte_kv && !device->info.has_byte_kv)
        return om_fail(error, OMNI_ERROR_BACKEND, "option kv: the %s backend has no 8-bit cache",
                       device->backend_name);
    omni_message why = {0};
    int32_t result =
        device->backend->pool_create(device->handle, &cache->graph.pool, &cache->pool, &why);
    if (!result)
        result = device->backend->program_create(device->handle, &cache->graph.program,
                                                 model->weights, cache->pool, &cache->program, &why);
    return om_device_check(device, result, &why, error);
}

omni_status omni_cache_create(omni_model *model, const omni_options *options, omni_cache **cache,
                              omni_error **error)
{
    OM_REQUIRE(model);
    OM_REQUIRE(cache);
    omni_cache *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->refs = 1;
    made->model = model;
    om_retain(&model->refs);
    omni_status status = build(made, options, error);
    if (status)
        omni_cache_release(made);
    else
        *cache = made;
    return status;
}

omni_status om_cache_add_rough(omni_cache *cache, void *weights, uint32_t rows, omni_error **error)
{
    if (cache->rough_program)
        return OMNI_OK;
    const om_device *device = cache->model->device;
    cache->rough_desc = cache->graph.program;
    cache->rough_desc.max_rows = rows;
    omni_message why = {0};
    int32_t result = device->backend->program_create(device->handle, &cache->rough_desc, weights,
                                                     cache->pool, &cache->rough_program, &why);
    return om_device_check(device, result, &why, error);
}

static void collect_released(omni_cache *cache)
{
    for (omni_session *session = atomic_exchange(&cache->released, NULL), *next; session;
         session = next) {
        next = session->next_released;
        om_session_free(session);
    }
}

omni_status om_cache_enter(omni_cache *cache, omni_error **error)
{
    if (atomic_exchange_explicit(&cache->busy, true, memory_order_acquire))
        return om_fail(error, OMNI_ERROR_BUSY, "the KV cache is in use by another call");
    collect_released(cache);
    return OMNI_OK;
}

omni_status om_cache_leave(omni_cache *cache, omni_status status)
{
    atomic_store_explicit(&cache->busy, false, memory_order_release);
    return status;
}

void omni_cache_release(omni_cache *cache)
{
    if (!cache || !om_unref(&cache->refs))
        return;
    collect_released(cache);
    const omni_backend *backend = cache->model->device->backend;
    if (cache->program)
        backend->program_destroy(cache->program);
    if (cache->rough_program)
        backend->program_destroy(cache->rough_program);
    if (cache->pool)
        backend->pool_destroy(cache->pool);
    for (size_t g = 0; g < OMNI_MAX_GROUPS; g++)
        om_page_pool_free(&cache->pages[g]);
    om_graph_free(&cache->graph);
    om_free(cache->parts);
    om_free(cache->segments);
    om_free(cache->tokens);
    om_free(cache->positions);
    om_free(cache->output_rows);
    om_free(cache->generated);
    om_free(cache->taps);
    om_free(cache->ropes);
    om_free(cache->embeddings);
    om_free(cache->logits);
    omni_model_release(cache->model);
    om_free(cache);
}
