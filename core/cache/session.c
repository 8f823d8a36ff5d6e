/* A session keeps its inputs, and its pages hold as much of their K and V as has been computed. */
#include "api/options.h"
#include "cache/internal.h"
#include "quant/floats.h"

#include <math.h>
#include <string.h>

static bool resize(void *array, size_t count, size_t size)
{
    size_t capacity = 0;
    return om_reserve(array, &capacity, count, size);
}

static omni_status make_room(omni_session *session, size_t count, omni_error **error)
{
    if (count <= session->capacity)
        return OMNI_OK;
    size_t capacity = OM_MAX(count, 2 * session->capacity + 256);
    bool ok = resize(&session->tokens, capacity, sizeof *session->tokens) &&
              resize(&session->places, capacity, sizeof *session->places) &&
              resize(&session->visible, capacity, sizeof *session->visible);
    for (uint32_t g = 0; ok && g < session->cache->graph.pool.group_count; g++)
        ok = resize(&session->pages[g], capacity / OMNI_PAGE_TOKENS + 1, sizeof(int32_t));
    if (!ok)
        return om_no_memory(error);
    session->capacity = capacity;
    return OMNI_OK;
}

omni_status om_session_reserve(omni_session *session, size_t rows, omni_error **error)
{
    OM_TRY(make_room(session, session->count + rows, error));
    return om_pages_reserve(session, rows, error);
}

static size_t logits_size(const omni_session *session)
{
    return session->cache->model->description.vocab_size * sizeof(float);
}

omni_status om_session_create(omni_cache *cache, omni_adapter *adapter, omni_session **session,
                              omni_error **error)
{
    if (adapter && adapter->model != cache->model)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "the adapter was loaded for another model");
    omni_session *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->cache = cache;
    made->logits = om_realloc(NULL, logits_size(made), 1);
    if (!made->logits) {
        om_free(made);
        return om_no_memory(error);
    }
    om_retain(&cache->refs);
    if ((made->adapter = adapter))
        om_retain(&adapter->refs);
    *session = made;
    return OMNI_OK;
}

omni_status omni_session_create(omni_cache *cache, const omni_options *options,
                                omni_session **session, omni_error **error)
{
    OM_REQUIRE(cache);
    OM_REQUIRE(session);
    return om_session_create(cache, om_option_adapter(options), session, error);
}

omni_status om_session_join(const omni_cache *cache, omni_session *session, omni_error **error)
{
    if (!session || session->cache != cache)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "a session in the batch is not of this cache");
    if (session->in_batch)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "a session is in the batch twice");
    session->in_batch = true;
    session->count_before = session->count;
    return OMNI_OK;
}

void om_sessions_leave(const om_feed *feeds, size_t count, omni_status status)
{
    for (size_t i = 0; i < count; i++) {
        feeds[i].session->in_batch = false;
        if (status)
            om_session_truncate(feeds[i].session, feeds[i].session->count_before);
    }
}

static omni_status make_embedding_room(omni_session *session, size_t count, omni_error **error)
{
    omni_cache *cache = session->cache;
    size_t bytes = cache->model->description.hidden_size * sizeof(float);
    if (count && !cache->embeddings)
        cache->embeddings = om_alloc(cache->limits.chunk, bytes);
    if (count && !(cache->embeddings &&
                   om_reserve(&session->embeddings, &session->embedding_capacity, count, bytes)))
        return om_no_memory(error);
    return OMNI_OK;
}

omni_status om_session_make_room(omni_session *session, size_t count, size_t embeddings,
                                 omni_error **error)
{
    OM_TRY(make_embedding_room(session, embeddings, error));
    return make_room(session, count, error);
}

static void keep_embedding(omni_session *session, const float *embedding)
{
    const om_description *model = &session->cache->model->description;
    float *kept = session->embeddings + session->embedding_count++ * model->hidden_size;
    for (size_t i = 0; i < model->hidden_size; i++)
        kept[i] = embedding[i] * model->input_scale;
}

omni_status om_session_push(const om_feed *feed, const om_extras *extras, omni_error **error)
{
    const int32_t *positions = extras->positions, *mask = extras->mask;
    omni_session *session = feed->session;
    const om_description *model = &session->cache->model->description;
    uint32_t context = session->cache->limits.context;
    if (feed->count > context - session->count)
        return om_fail(error, OMNI_ERROR_CONTEXT_FULL,
                       "the context is full: %zu tokens and %zu more are past its limit of %u",
                       session->count, feed->count, context);
    size_t length = positions ? 0 : OM_MAX(feed->length, session->count + feed->count);
    size_t embeddings = session->embedding_count;
    for (size_t i = 0; i < feed->count; i++) {
        if (extras->embeddings && feed->tokens[i] == OMNI_NONE)
            embeddings++;
        else if ((uint32_t)feed->tokens[i] >= model->vocab_size)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "token id %d at index %zu is outside the vocabulary of %u",
                           feed->tokens[i], i, model->vocab_size);
        if (positions)
            length = OM_MAX(length, (size_t)positions[i] + 1);
    }
    if (length > model->context && model->position_embedding != OMNI_NONE)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "position %zu is past the model's %u positions",
                       length - 1, model->context);

    /* The caller may be appending a part of this session's own tokens, which are about to move. */
    size_t offset = (uintptr_t)feed->tokens - (uintptr_t)session->tokens;
    bool own = offset < session->capacity * sizeof(int32_t);
    OM_TRY(om_session_make_room(session, session->count + feed->count, embeddings, error));
    const int32_t *tokens = own ? session->tokens + offset / sizeof(int32_t) : feed->tokens;
    bool generated = feed->generated || (feed->count == 1 && !feed->length);
    for (size_t i = 0; i < feed->count; i++, session->count++) {
        size_t slot = session->count;
        session->tokens[slot] = tokens[i];
        session->places[slot] =
            (om_place){positions ? positions[i] : (int32_t)slot, feed->generated ? slot + 1 : length,
                       session->embedding_count, generated};
        if (extras->embeddings && tokens[i] == OMNI_NONE)
            keep_embedding(session, extras->embeddings + i * model->hidden_size);
        session->visible[slot] = !mask || mask[i];
        session->masked |= !session->visible[slot];
    }
    return OMNI_OK;
}

void om_session_truncate(omni_session *session, size_t length)
{
    if (length < session->count)
        session->embedding_count = session->places[length].embedding;
    session->count = length;
    if (session->logits_after > length)
        session->logits_after = 0;
    om_pages_truncate(session, length);
}

omni_status om_session_refresh(omni_session *session, omni_error **error)
{
    if (!session->count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "an empty session has no logits");
    if (session->logits_after == session->count)
        return OMNI_OK;
    om_pages_truncate(session, session->count - 1);
    omni_status status =
        om_cache_catch_up(session->cache, &(om_feed){.session = session}, 1, NULL, error);
    if (status)
        om_pages_truncate(session, session->count);
    return status;
}

omni_status omni_session_logits(omni_session *session, const float **logits, omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(logits);
    OM_TRY(om_cache_enter(session->cache, error));
    OM_TRY(om_cache_leave(session->cache, om_session_refresh(session, error)));
    size_t vocab_size = session->cache->model->description.vocab_size;
    if (isinf(om_floats_peak(OMNI_F32, session->logits, vocab_size)))
        return om_fail(error, OMNI_ERROR_NUMERIC, "the logits after %zu tokens hold NaN or infinity",
                       session->count);
    *logits = session->logits;
    return OMNI_OK;
}

const int32_t *omni_session_tokens(const omni_session *session, size_t *count)
{
    if (count)
        *count = session ? session->count : 0;
    return session ? session->tokens : NULL;
}

omni_status omni_session_rewind(omni_session *session, size_t length, omni_error **error)
{
    OM_REQUIRE(session);
    OM_TRY(om_cache_enter(session->cache, error));
    omni_status status = OMNI_OK;
    if (length > session->count)
        status = om_fail(error, OMNI_ERROR_ARGUMENT,
                         "cannot rewind to %zu tokens: the session has %zu", length, session->count);
    else
        om_session_truncate(session, length);
    return om_cache_leave(session->cache, status);
}

static omni_status copy_session(const omni_session *session, omni_session *copy, omni_error **error)
{
    size_t count = session->count;
    if (!count)
        return OMNI_OK;
    OM_TRY(om_session_make_room(copy, count, session->embedding_count, error));
    copy->count = count;
    if ((copy->embedding_count = session->embedding_count))
        memcpy(copy->embeddings, session->embeddings,
               copy->embedding_count * session->cache->model->description.hidden_size *
                   sizeof(float));
    memcpy(copy->tokens, session->tokens, count * sizeof *copy->tokens);
    memcpy(copy->places, session->places, count * sizeof *copy->places);
    memcpy(copy->visible, session->visible, count * sizeof *copy->visible);
    copy->masked = session->masked;
    copy->logits_after = session->logits_after;
    if (copy->logits_after)
        memcpy(copy->logits, session->logits, logits_size(session));
    om_pages_share(session, copy);
    return OMNI_OK;
}

omni_status om_session_branch(const omni_session *session, size_t length, omni_session **copy,
                              omni_error **error)
{
    omni_session *made;
    OM_TRY(om_session_create(session->cache, session->adapter, &made, error));
    omni_status status = copy_session(session, made, error);
    if (status) {
        omni_session_release(made);
        return status;
    }
    om_session_truncate(made, length);
    *copy = made;
    return OMNI_OK;
}

omni_status omni_session_fork(omni_session *session, omni_session **copy, omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(copy);
    OM_TRY(om_cache_enter(session->cache, error));
    return om_cache_leave(session->cache, om_session_branch(session, session->count, copy, error));
}

void om_session_free(omni_session *session)
{
    om_pages_truncate(session, 0);
    for (size_t g = 0; g < OMNI_MAX_GROUPS; g++)
        om_free(session->pages[g]);
    om_free(session);
}

void omni_session_release(omni_session *session)
{
    if (!session)
        return;
    om_free(session->tokens);
    om_free(session->places);
    om_free(session->visible);
    om_free(session->embeddings);
    om_free(session->logits);
    omni_adapter_release(session->adapter);
    /* Another thread may be in a step, so the pages are left for the cache's next caller. */
    omni_cache *cache = session->cache;
    session->next_released = atomic_load(&cache->released);
    while (!atomic_compare_exchange_weak(&cache->released, &session->next_released, session))
        ;
    omni_cache_release(cache);
}
