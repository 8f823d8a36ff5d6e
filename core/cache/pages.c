/* Which session holds which page. Forks share pages, and the first to write to one copies it. */
#include "cache/internal.h"

static size_t pages_for(size_t tokens)
{
    return (tokens + OMNI_PAGE_TOKENS - 1) / OMNI_PAGE_TOKENS;
}

/* Those of a window and a step, one as they may start within a page, and the spare one. */
size_t om_window_pages(uint32_t window, uint32_t chunk)
{
    return pages_for((size_t)window + chunk) + 2;
}

bool om_page_pool_init(om_page_pool *pool, uint32_t count)
{
    pool->count = count;
    pool->users = om_alloc(count, sizeof *pool->users);
    pool->active_users = om_alloc(count, sizeof *pool->active_users);
    pool->freed = om_alloc(count, sizeof *pool->freed);
    return pool->users && pool->active_users && pool->freed;
}

void om_page_pool_free(om_page_pool *pool)
{
    om_free(pool->users);
    om_free(pool->active_users);
    om_free(pool->freed);
}

static size_t available(const om_page_pool *pool)
{
    return pool->count - pool->fresh + pool->freed_count;
}

static void hold(om_page_pool *pool, int32_t page)
{
    pool->users[page]++;
    pool->active_count += !pool->active_users[page]++;
}

static void deactivate(om_page_pool *pool, int32_t page)
{
    if (page != OMNI_NONE)
        pool->active_count -= !--pool->active_users[page];
}

static int32_t take(om_page_pool *pool)
{
    int32_t page = pool->freed_count ? pool->freed[--pool->freed_count] : (int32_t)pool->fresh++;
    hold(pool, page);
    return page;
}

static void drop(const omni_session *session, uint32_t group, int32_t *entry)
{
    om_page_pool *pool = &session->cache->pages[group];
    if (!session->shelved)
        deactivate(pool, *entry);
    if (*entry != OMNI_NONE && --pool->users[*entry] == 0)
        pool->freed[pool->freed_count++] = *entry;
    *entry = OMNI_NONE;
}

/* The entry of the partly filled page that the session writes to next, or NULL. */
static int32_t *open_page(const omni_session *session, uint32_t group)
{
    return session->computed % OMNI_PAGE_TOKENS
               ? &session->pages[group][session->computed / OMNI_PAGE_TOKENS]
               : NULL;
}

/* The most pages that the session takes, beyond those it has, while it is computed to `length`. Under
 * a window it reuses those that it alone holds. */
static size_t growth(const omni_session *session, uint32_t group, size_t length)
{
    const omni_cache *cache = session->cache;
    uint32_t window = cache->graph.windows[group];
    size_t more = pages_for(length) - session->held;
    if (!window || !more)
        return more;
    size_t most = om_window_pages(window, cache->limits.chunk);
    const int32_t *pages = session->pages[group];
    for (size_t p = session->held; p && most && pages[p - 1] != OMNI_NONE; p--)
        most -= cache->pages[group].users[pages[p - 1]] == 1;
    return OM_MIN(more, most);
}

static size_t pages_needed(const omni_cache *cache, uint32_t group, const om_feed *feeds,
                           size_t count)
{
    uint32_t *users = cache->pages[group].users;
    size_t needed = 0;
    for (size_t i = 0; i < count; i++) {
        const omni_session *session = feeds[i].session;
        needed += growth(session, group, session->count);
        /* Each writer to a shared page copies it, but for the last. Count them by leaving in turn. */
        const int32_t *page = session->computed < session->count ? open_page(session, group) : NULL;
        if (page)
            needed += --users[*page] > 0;
    }
    for (size_t i = 0; i < count; i++) {
        const omni_session *session = feeds[i].session;
        const int32_t *page = session->computed < session->count ? open_page(session, group) : NULL;
        if (page)
            users[*page]++;
    }
    return needed;
}

static omni_status cache_full(const om_page_pool *pool, size_t needed, omni_error **error)
{
    return om_fail(error, OMNI_ERROR_CACHE_FULL,
                   "the KV cache is full: %zu more pages of %d tokens are needed, and %zu of %u are "
                   "free; release a session or raise cache_tokens",
                   needed, OMNI_PAGE_TOKENS, available(pool), pool->count);
}

omni_status om_pages_check(const omni_cache *cache, const om_feed *feeds, size_t count,
                           omni_error **error)
{
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++) {
        size_t needed = pages_needed(cache, g, feeds, count);
        if (needed > available(&cache->pages[g]))
            return cache_full(&cache->pages[g], needed, error);
    }
    return OMNI_OK;
}

size_t om_pages_room(const omni_cache *cache, size_t length)
{
    size_t least = SIZE_MAX;
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
        least = OM_MIN(least, available(&cache->pages[g]));
    return least / pages_for(length);
}

size_t om_cache_longest(const omni_cache *cache)
{
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
        if (!cache->graph.windows[g] ||
            om_window_pages(cache->graph.windows[g], cache->limits.chunk) > cache->pages[g].count)
            return OM_MIN(cache->limits.context, cache->limits.capacity);
    return cache->limits.context;
}

/* With 8 or 16 bits for each element, as in a model's estimate. */
static uint64_t page_bytes(const omni_cache *cache, uint32_t group)
{
    const omni_pool_desc *pool = &cache->graph.pool;
    uint64_t element_bytes = cache->limits.byte_kv ? 1 : 2;
    return 2 * element_bytes * OMNI_PAGE_TOKENS * pool->groups[group].layers * pool->kv_heads *
           pool->head_size;
}

om_cache_usage om_cache_usage_of(const omni_cache *cache)
{
    om_cache_usage usage = {0};
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++) {
        const om_page_pool *pool = &cache->pages[g];
        size_t shelved = pool->count - available(pool) - pool->active_count;
        usage.pages += pool->count;
        usage.active += pool->active_count;
        usage.shelved += shelved;
        usage.shelved_bytes += shelved * page_bytes(cache, g);
    }
    return usage;
}

uint64_t om_session_bytes(const omni_session *session)
{
    uint64_t bytes = 0;
    for (uint32_t g = 0; g < session->cache->graph.pool.group_count; g++)
        for (size_t p = session->held; p && session->pages[g][p - 1] != OMNI_NONE; p--)
            bytes += page_bytes(session->cache, g);
    return bytes;
}

bool om_session_has_room(const omni_session *session, size_t rows)
{
    for (uint32_t g = 0; g < session->cache->graph.pool.group_count; g++) {
        const om_page_pool *pool = &session->cache->pages[g];
        const int32_t *page = open_page(session, g);
        size_t copies = page && pool->users[*page] > 1;
        if (pages_for(session->computed + rows) + copies > session->held + available(pool))
            return false;
    }
    return true;
}

bool om_session_can_reach(const omni_session *session, size_t length, size_t spare)
{
    for (uint32_t g = 0; g < session->cache->graph.pool.group_count; g++) {
        const om_page_pool *pool = &session->cache->pages[g];
        size_t needed = growth(session, g, length) + spare;
        const int32_t *page = open_page(session, g);
        needed += page && pool->active_users[*page] > 1;
        if (needed > pool->count - pool->active_count)
            return false;
    }
    return true;
}

static omni_status own_open_page(omni_session *session, uint32_t group, omni_error **error)
{
    omni_cache *cache = session->cache;
    om_page_pool *pool = &cache->pages[group];
    int32_t *entry = open_page(session, group);
    if (!entry || pool->users[*entry] == 1)
        return OMNI_OK;
    if (!available(pool))
        return cache_full(pool, 1, error);
    const om_device *device = cache->model->device;
    int32_t copy = take(pool);
    omni_message why = {0};
    int32_t result = device->backend->pool_copy(cache->pool, group, copy, *entry, &why);
    drop(session, group, result ? &copy : entry);
    if (!result)
        *entry = copy;
    return om_device_check(device, result, &why, error);
}

omni_status om_pages_reserve(omni_session *session, size_t rows, omni_error **error)
{
    omni_cache *cache = session->cache;
    size_t wanted = OM_MAX(pages_for(session->computed + rows), session->held);
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++) {
        OM_TRY(own_open_page(session, g, error));
        if (wanted - session->held > available(&cache->pages[g]))
            return cache_full(&cache->pages[g], wanted - session->held, error);
    }
    for (; session->held < wanted; session->held++)
        for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
            session->pages[g][session->held] = take(&cache->pages[g]);
    return OMNI_OK;
}

size_t om_first_page_seen(size_t slot, uint32_t window)
{
    return window && slot >= window ? (slot + 1 - window) / OMNI_PAGE_TOKENS : 0;
}

void om_pages_commit(omni_session *session, size_t rows)
{
    omni_cache *cache = session->cache;
    session->computed += rows;
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++) {
        /* One page more stays, so that a short rewind needs no recomputation. */
        size_t seen = om_first_page_seen(session->computed, cache->graph.windows[g]);
        for (size_t p = seen; p >= 2 && session->pages[g][p - 2] != OMNI_NONE; p--)
            drop(session, g, &session->pages[g][p - 2]);
    }
}

bool om_session_resumes(const omni_session *session, size_t length)
{
    const om_graph *graph = &session->cache->graph;
    for (uint32_t g = 0; g < graph->pool.group_count; g++) {
        size_t seen = om_first_page_seen(length, graph->windows[g]);
        if (seen < pages_for(length) && session->pages[g][seen] == OMNI_NONE)
            return false;
    }
    return true;
}

void om_pages_truncate(omni_session *session, size_t length)
{
    omni_cache *cache = session->cache;
    uint32_t groups = cache->graph.pool.group_count;
    length = OM_MIN(length, session->computed);
    if (!om_session_resumes(session, length))
        length = 0;
    session->computed = length;
    for (; session->held > pages_for(length); session->held--)
        for (uint32_t g = 0; g < groups; g++)
            drop(session, g, &session->pages[g][session->held - 1]);
}

void om_pages_share(const omni_session *session, omni_session *copy)
{
    omni_cache *cache = session->cache;
    copy->computed = session->computed;
    copy->held = session->held;
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
        for (size_t p = 0; p < session->held; p++)
            if ((copy->pages[g][p] = session->pages[g][p]) != OMNI_NONE)
                hold(&cache->pages[g], copy->pages[g][p]);
}

void om_pages_shelve(omni_session *session)
{
    for (uint32_t g = 0; g < session->cache->graph.pool.group_count; g++)
        for (size_t p = 0; p < session->held; p++)
            deactivate(&session->cache->pages[g], session->pages[g][p]);
    session->shelved = true;
}

omni_status om_pages_restore(omni_session *session, size_t computed, const uint32_t *first_pages,
                             omni_error **error)
{
    omni_cache *cache = session->cache;
    size_t held = pages_for(computed);
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
        if (held - first_pages[g] > available(&cache->pages[g]))
            return cache_full(&cache->pages[g], held - first_pages[g], error);
    for (uint32_t g = 0; g < cache->graph.pool.group_count; g++)
        for (size_t p = 0; p < held; p++)
            session->pages[g][p] = p < first_pages[g] ? OMNI_NONE : take(&cache->pages[g]);
    session->computed = computed;
    session->held = held;
    return OMNI_OK;
}
