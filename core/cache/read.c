/* Reading K and V back from a session's pages. */
#include "api/tensors.h"
#include "cache/internal.h"

#include <string.h>

static const omni_op *store_of(const om_graph *graph, uint32_t layer)
{
    const omni_op *op = graph->program.ops;
    while (op->kind != OMNI_OP_KV_STORE || layer--)
        op++;
    return op;
}

omni_status om_session_read(const omni_session *session, uint32_t layer, size_t slots, float *keys,
                            float *values, omni_error **error)
{
    const omni_cache *cache = session->cache;
    const om_device *device = cache->model->device;
    const omni_op *op = store_of(&cache->graph, layer);
    size_t size = cache->graph.pool.head_size, page_floats = (size_t)OMNI_PAGE_TOKENS * op->width;
    size_t count = session->computed,
           slot = op->window && count > op->window ? count - op->window : 0;
    float *page = om_alloc(2 * page_floats, sizeof *page), *out[2] = {keys, values};
    if (!page)
        return om_no_memory(error);
    omni_message why = {0};
    int32_t result = OMNI_PLUGIN_OK;
    while (!result && slot < count) {
        size_t start = slot - slot % OMNI_PAGE_TOKENS, end = OM_MIN(start + OMNI_PAGE_TOKENS, count);
        int32_t number = session->pages[op->group][slot / OMNI_PAGE_TOKENS];
        if (number != OMNI_NONE)
            result = device->backend->pool_read(cache->pool, op->group, op->layer, number,
                                                end - start, page, page + page_floats, &why);
        for (; number != OMNI_NONE && slot < end; slot++)
            for (size_t which = 0; which < 2; which++)
                for (size_t head = 0; out[which] && head < cache->graph.pool.kv_heads; head++)
                    memcpy(out[which] + (head * slots + slot) * size,
                           page + which * page_floats + (slot - start) * op->width + head * size,
                           size * sizeof *page);
        slot = end;
    }
    om_free(page);
    return om_device_check(device, result, &why, error);
}

static omni_status read_layer(omni_session *session, uint32_t layer, omni_tensors *results,
                              omni_error **error)
{
    const om_description *model = &session->cache->model->description;
    if (layer >= model->layer_count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "no layer %u: the model has %u", layer,
                       model->layer_count);
    OM_TRY(om_cache_catch_up(session->cache, &(om_feed){.session = session, .length = SIZE_MAX}, 1,
                             NULL, error));
    const int64_t *shape = OM_SHAPE(model->kv_heads, session->count, model->head_size);
    float *keys, *values;
    OM_TRY(om_tensors_add(results, "keys", shape, &keys, error));
    OM_TRY(om_tensors_add(results, "values", shape, &values, error));
    OM_TRY(om_session_read(session, layer, session->count, keys, values, error));
    return om_tensors_check(results, error);
}

omni_status omni_session_read_kv(omni_session *session, uint32_t layer, omni_tensors **results,
                                 omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(results);
    OM_TRY(om_cache_enter(session->cache, error));
    omni_tensors *made = om_tensors_create();
    omni_status status = made ? read_layer(session, layer, made, error) : om_no_memory(error);
    if (status)
        omni_tensors_release(made);
    else
        *results = made;
    return om_cache_leave(session->cache, status);
}
