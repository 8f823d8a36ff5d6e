#include "sampling/sampler.h"
#include "state/format.h"
#include "state/stream.h"

#include <string.h>

static om_state_header header_of(const omni_session *session)
{
    const omni_model *model = session->cache->model;
    bool has_logits = session->count && session->logits_after == session->count;
    om_state_header header = {
        .version = OM_STATE_VERSION,
        .kv_type = model->device->info.kv_type,
        .model = model->fingerprint,
        .adapter = session->adapter ? session->adapter->fingerprint : 0,
        .count = session->count,
        .computed = session->computed,
        .embedding_count = session->embedding_count,
        .logit_count = has_logits ? model->description.vocab_size : 0,
    };
    memcpy(header.magic, OM_STATE_MAGIC, sizeof header.magic);
    for (uint32_t g = 0; g < session->cache->graph.pool.group_count; g++)
        for (size_t p = 0; p < session->held && session->pages[g][p] == OMNI_NONE; p++)
            header.first_pages[g]++;
    return header;
}

static omni_status write_tokens(om_stream *stream, const omni_session *session, omni_error **error)
{
    om_state_token *tokens = om_alloc(session->count, sizeof *tokens);
    if (!tokens)
        return om_no_memory(error);
    for (size_t i = 0; i < session->count; i++) {
        om_place place = session->places[i];
        tokens[i] = (om_state_token){session->tokens[i], place.position, place.length,
                                     (session->visible[i] ? OM_STATE_VISIBLE : 0) |
                                         (place.generated ? OM_STATE_GENERATED : 0)};
    }
    omni_status status = om_stream_write(stream, tokens, session->count * sizeof *tokens, error);
    om_free(tokens);
    return status;
}

static omni_status write_page(om_stream *stream, const omni_cache *cache, uint32_t group,
                              uint32_t page, const om_block *block, omni_error **error)
{
    const om_device *device = cache->model->device;
    size_t bytes = block->slots * om_slot_bytes(block->type, &cache->graph.pool);
    for (uint32_t layer = 0; layer < cache->graph.pool.groups[group].layers; layer++) {
        omni_message why = {0};
        int32_t result = device->backend->pool_read(cache->pool, group, layer, page, block->slots,
                                                    block->floats, om_block_values(block), &why);
        if (!result && block->scales)
            result = device->backend->pool_scales(cache->pool, group, layer, page, block->slots,
                                                  block->scales, &why);
        OM_TRY(om_device_check(device, result, &why, error));
        if (!om_block_pack(block))
            return om_fail(error, OMNI_ERROR_NUMERIC, "the session's K and V hold NaN or infinity");
        OM_TRY(om_stream_write(stream, block->packed, bytes, error));
    }
    return OMNI_OK;
}

static omni_status write_pages(om_stream *stream, const omni_session *session,
                               const om_state_header *header, omni_error **error)
{
    const omni_pool_desc *pool = &session->cache->graph.pool;
    om_block block;
    omni_status status = om_block_init(&block, header->kv_type, pool) ? OMNI_OK : om_no_memory(error);
    for (uint32_t g = 0; g < pool->group_count; g++)
        for (size_t p = header->first_pages[g]; !status && p < session->held; p++) {
            block.slots = om_page_slots(session->computed, p);
            status = write_page(stream, session->cache, g, session->pages[g][p], &block, error);
        }
    om_block_free(&block);
    return status;
}

static omni_status write_all(om_stream *stream, const omni_session *session, const om_bytes *sampler,
                             const char *note, omni_error **error)
{
    size_t hidden_bytes = session->cache->model->description.hidden_size * sizeof(float);
    om_state_header header = header_of(session);
    header.note_bytes = note ? strlen(note) : 0;
    header.sampler_bytes = sampler->length;
    om_stream_start(stream);
    OM_TRY(om_stream_write(stream, &header, sizeof header, error));
    OM_TRY(om_stream_seal(stream, error));
    OM_TRY(om_stream_write(stream, note, header.note_bytes, error));
    OM_TRY(om_stream_write(stream, sampler->data, sampler->length, error));
    OM_TRY(write_tokens(stream, session, error));
    OM_TRY(
        om_stream_write(stream, session->embeddings, header.embedding_count * hidden_bytes, error));
    OM_TRY(om_stream_write(stream, session->logits, header.logit_count * sizeof(float), error));
    OM_TRY(write_pages(stream, session, &header, error));
    return om_stream_seal(stream, error);
}

static omni_status save(om_stream *stream, omni_session *session, const omni_sampler *sampler,
                        const char *note, omni_error **error)
{
    OM_TRY(om_cache_enter(session->cache, error));
    om_bytes settings = {0};
    if (sampler)
        om_sampler_write(sampler, &settings);
    omni_status status =
        settings.failed ? om_no_memory(error) : write_all(stream, session, &settings, note, error);
    om_bytes_free(&settings);
    return om_cache_leave(session->cache, status);
}

omni_status omni_session_save(omni_session *session, const omni_sampler *sampler, const char *note,
                              omni_buffer **state, omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(state);
    om_bytes bytes = {0};
    omni_status status = save(&(om_stream){.out = &bytes}, session, sampler, note, error);
    if (!status)
        status = om_bytes_finish(&bytes, 1, state, error);
    om_bytes_free(&bytes);
    return status;
}

omni_status omni_session_save_file(omni_session *session, const omni_sampler *sampler,
                                   const char *note, const char *path, omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(path);
    om_replacement made;
    OM_TRY(om_replacement_open(path, &made, error));
    omni_status status = save(&(om_stream){.file = &made.file}, session, sampler, note, error);
    return om_replacement_close(&made, status, error);
}
