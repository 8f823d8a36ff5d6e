/* Pages are filled as they are read, so the last checksum comes after every other check. */
#include "api/options.h"
#include "sampling/sampler.h"
#include "state/format.h"
#include "state/stream.h"

#include <string.h>

enum { MAX_POSITION = 1 << 24 };

typedef struct {
    om_stream stream;
    omni_cache *cache;
    omni_adapter *adapter;
    om_state_header header;
    om_bytes note, settings;
    omni_session *session;
} restoring;

/* ---- The header ---- */

static omni_status check_identity(const restoring *r, omni_error **error)
{
    const char *name = om_stream_name(&r->stream);
    if (r->header.model != r->cache->model->fingerprint)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "%s: it belongs to another model, or to this one with other weights or config",
                       name);
    if (r->header.adapter == (r->adapter ? r->adapter->fingerprint : 0))
        return OMNI_OK;
    return om_fail(error, OMNI_ERROR_FORMAT, "%s: it was saved with %s", name,
                   !r->header.adapter ? "no adapter"
                   : r->adapter       ? "another adapter"
                                      : "an adapter, and none is given");
}

static bool is_coherent(const om_state_header *header, const omni_cache *cache)
{
    uint32_t type = header->kv_type;
    for (uint32_t g = 0; g < OMNI_MAX_GROUPS; g++)
        if (header->first_pages[g] > om_first_page_seen(header->computed, cache->graph.windows[g]))
            return false;
    return (type == OMNI_F32 || type == OMNI_F16 || type == OMNI_CODES) &&
           header->computed <= header->count && header->embedding_count <= header->count &&
           (!header->logit_count || header->logit_count == cache->model->description.vocab_size);
}

/* Of what lies between the sampler and the end. */
static uint64_t body_bytes(const om_state_header *header, const omni_cache *cache)
{
    const omni_pool_desc *pool = &cache->graph.pool;
    uint64_t floats = (uint64_t)header->embedding_count * cache->model->description.hidden_size +
                      header->logit_count;
    uint64_t bytes = header->count * sizeof(om_state_token) + floats * sizeof(float);
    for (uint32_t g = 0; g < pool->group_count; g++)
        bytes += (uint64_t)(header->computed - header->first_pages[g] * OMNI_PAGE_TOKENS) *
                 pool->groups[g].layers * om_slot_bytes(header->kv_type, pool);
    return bytes + sizeof(uint64_t);
}

static omni_status read_header(restoring *r, omni_error **error)
{
    om_stream *stream = &r->stream;
    om_state_header *header = &r->header;
    const char *name = om_stream_name(stream);
    OM_TRY(om_stream_read(stream, header, OM_MIN(sizeof *header, stream->size), error));
    if (memcmp(header->magic, OM_STATE_MAGIC, sizeof header->magic) != 0)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: not in libomni's session format", name);
    if (stream->size >= sizeof *header && header->version != OM_STATE_VERSION)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%s: its format has version %u, and this library reads version %d", name,
                       header->version, OM_STATE_VERSION);
    OM_TRY(om_stream_verify(stream, error));
    OM_TRY(check_identity(r, error));
    if (!is_coherent(header, r->cache))
        return om_stream_damaged(stream, error, "its header contradicts itself");
    if (header->count > r->cache->limits.context)
        return om_fail(error, OMNI_ERROR_CONTEXT_FULL,
                       "%s: it has %u tokens, and the context holds %u", name, header->count,
                       r->cache->limits.context);
    uint64_t left = stream->size - stream->offset;
    if (header->note_bytes > left || header->sampler_bytes > left - header->note_bytes ||
        body_bytes(header, r->cache) != left - header->note_bytes - header->sampler_bytes)
        return om_stream_damaged(stream, error, "it is cut off, or longer than its header says");
    return OMNI_OK;
}

/* ---- The body ---- */

static omni_status read_text(om_stream *stream, size_t bytes, om_bytes *text, omni_error **error)
{
    if (!om_reserve(&text->data, &text->capacity, bytes + 1, 1))
        return om_no_memory(error);
    text->data[text->length = bytes] = 0;
    return om_stream_read(stream, text->data, bytes, error);
}

static bool take_tokens(omni_session *session, const om_state_token *tokens, size_t count)
{
    const om_description *model = &session->cache->model->description;
    uint32_t positions = model->position_embedding == OMNI_NONE ? MAX_POSITION + 1 : model->context;
    for (const om_state_token *token = tokens; token < tokens + count; token++) {
        if ((token->id != OMNI_NONE && (uint32_t)token->id >= model->vocab_size) ||
            (uint32_t)token->position >= positions)
            return false;
        size_t slot = session->count++;
        session->tokens[slot] = token->id;
        session->places[slot] = (om_place){token->position, token->length, session->embedding_count,
                                           token->flags & OM_STATE_GENERATED};
        session->visible[slot] = token->flags & OM_STATE_VISIBLE;
        session->masked |= !session->visible[slot];
        session->embedding_count += token->id == OMNI_NONE;
    }
    return true;
}

static omni_status read_inputs(restoring *r, omni_error **error)
{
    const om_state_header *header = &r->header;
    omni_session *session = r->session;
    OM_TRY(om_session_make_room(session, header->count, header->embedding_count, error));
    om_state_token *tokens = om_alloc(header->count, sizeof *tokens);
    if (!tokens)
        return om_no_memory(error);
    omni_status status = om_stream_read(&r->stream, tokens, header->count * sizeof *tokens, error);
    if (!status && (!take_tokens(session, tokens, header->count) ||
                    session->embedding_count != header->embedding_count))
        status = om_stream_damaged(&r->stream, error, "a token or position is out of range");
    om_free(tokens);
    OM_TRY(status);
    size_t floats = session->embedding_count * r->cache->model->description.hidden_size;
    OM_TRY(om_stream_read(&r->stream, session->embeddings, floats * sizeof(float), error));
    session->logits_after = header->logit_count ? session->count : 0;
    return om_stream_read(&r->stream, session->logits, header->logit_count * sizeof(float), error);
}

static omni_status read_page(restoring *r, uint32_t group, uint32_t page, const om_block *block,
                             omni_error **error)
{
    const omni_cache *cache = r->cache;
    const om_device *device = cache->model->device;
    size_t bytes = block->slots * om_slot_bytes(block->type, &cache->graph.pool);
    for (uint32_t layer = 0; layer < cache->graph.pool.groups[group].layers; layer++) {
        OM_TRY(om_stream_read(&r->stream, block->packed, bytes, error));
        if (!om_block_unpack(block))
            return om_stream_damaged(&r->stream, error, "its K and V hold NaN or infinity");
        omni_message why = {0};
        int32_t result =
            device->backend->pool_write(cache->pool, group, layer, page, block->slots, block->floats,
                                        om_block_values(block), block->scales, &why);
        OM_TRY(om_device_check(device, result, &why, error));
    }
    return OMNI_OK;
}

static omni_status read_pages(restoring *r, omni_error **error)
{
    const omni_pool_desc *pool = &r->cache->graph.pool;
    omni_session *session = r->session;
    OM_TRY(om_pages_restore(session, r->header.computed, r->header.first_pages, error));
    om_block block;
    omni_status status =
        om_block_init(&block, r->header.kv_type, pool) ? OMNI_OK : om_no_memory(error);
    for (uint32_t g = 0; g < pool->group_count; g++)
        for (size_t p = r->header.first_pages[g]; !status && p < session->held; p++) {
            block.slots = om_page_slots(session->computed, p);
            status = read_page(r, g, session->pages[g][p], &block, error);
        }
    om_block_free(&block);
    return status;
}

static omni_status read_all(restoring *r, omni_error **error)
{
    om_stream_start(&r->stream);
    OM_TRY(read_header(r, error));
    OM_TRY(read_text(&r->stream, r->header.note_bytes, &r->note, error));
    OM_TRY(read_text(&r->stream, r->header.sampler_bytes, &r->settings, error));
    OM_TRY(om_session_create(r->cache, r->adapter, &r->session, error));
    OM_TRY(read_inputs(r, error));
    OM_TRY(read_pages(r, error));
    return om_stream_verify(&r->stream, error);
}

static omni_status restore(restoring *r, omni_session **session, omni_sampler **sampler,
                           omni_buffer **note, omni_error **error)
{
    OM_TRY(om_cache_enter(r->cache, error));
    omni_sampler *made = NULL;
    omni_status status = read_all(r, error);
    if (!status && sampler && r->settings.length &&
        (status = om_sampler_read(r->cache->model, &r->settings, &made, error)))
        om_error_prefix(error, "%s: its sampler", om_stream_name(&r->stream));
    if (!status && note)
        status = om_bytes_finish(&r->note, 1, note, error);
    om_bytes_free(&r->note);
    om_bytes_free(&r->settings);
    if (status) {
        om_session_discard(r->session);
        omni_sampler_release(made);
    } else {
        *session = r->session;
        if (sampler)
            *sampler = made;
    }
    return om_cache_leave(r->cache, status);
}

omni_status omni_session_restore(omni_cache *cache, const void *state, size_t size,
                                 const omni_options *options, omni_session **session,
                                 omni_sampler **sampler, omni_buffer **note, omni_error **error)
{
    OM_REQUIRE(cache);
    OM_REQUIRE(state);
    OM_REQUIRE(session);
    restoring r = {{.in = state, .size = size}, cache, .adapter = om_option_adapter(options)};
    return restore(&r, session, sampler, note, error);
}

omni_status omni_session_restore_file(omni_cache *cache, const char *path,
                                      const omni_options *options, omni_session **session,
                                      omni_sampler **sampler, omni_buffer **note, omni_error **error)
{
    OM_REQUIRE(cache);
    OM_REQUIRE(path);
    OM_REQUIRE(session);
    om_file file;
    OM_TRY(om_file_open(path, &file, error));
    restoring r = {{.file = &file}, cache, .adapter = om_option_adapter(options)};
    omni_status status = restore(&r, session, sampler, note, error);
    om_file_close(&file);
    return status;
}
