#include "generate/scheduler.h"

#include "api/options.h"
#include "model/model.h"

#include <string.h>

omni_status om_scheduler_init(om_scheduler *scheduler, omni_model *model, const omni_options *options,
                              omni_error **error)
{
    OM_TRY(om_cache_limits_for(&model->description, options, &scheduler->limits, error));
    OM_TRY(omni_cache_create(model, options, &scheduler->cache, error));
    scheduler->longest = om_cache_longest(scheduler->cache);
    bool shortcuts = om_option_int(options, OM_OPT_SHORTCUTS);
    scheduler->reuses = shortcuts && om_option_int(options, OM_OPT_REUSE);
    scheduler->windowed = model->description.window;
    scheduler->prefixes.cache = scheduler->cache;
    scheduler->prefixes.limit = om_option_int(options, OM_OPT_REUSE_BYTES);
    om_speculator_init(&scheduler->speculator, model, options, scheduler->limits.chunk);
    return om_batch_init(&scheduler->batch, model, scheduler->cache, scheduler->limits.chunk,
                         shortcuts && om_option_int(options, OM_OPT_DEVICE_TOP_K), error);
}

void om_scheduler_free(om_scheduler *scheduler)
{
    om_prefixes_free(&scheduler->prefixes);
    om_speculator_free(&scheduler->speculator);
    om_batch_free(&scheduler->batch);
    omni_cache_release(scheduler->cache);
}

/* ---- Giving up pages ---- */

static void close_session(om_scheduler *scheduler, om_request *request)
{
    if (!request->session)
        return;
    om_request_drop_draft(request);
    if (scheduler->reuses && request->stop != OMNI_STOP_ERROR)
        om_prefixes_keep(&scheduler->prefixes, request->session);
    else
        om_session_discard(request->session);
    request->session = NULL;
    scheduler->running--;
}

void om_scheduler_retire(om_scheduler *scheduler, om_request *request)
{
    close_session(scheduler, request);
    scheduler->crowded = false;
    scheduler->totals.ended++;
}

/* The youngest running request behind `older` goes back to waiting. False if there is none. */
static bool preempt(om_scheduler *scheduler, om_requests *requests, const om_request *older)
{
    om_request *at = TAILQ_LAST(requests, om_requests);
    while (at != older && !at->session)
        at = TAILQ_PREV(at, om_requests, link);
    if (at == older)
        return false;
    close_session(scheduler, at);
    at->fed = 0;
    scheduler->totals.preempted++;
    return true;
}

static omni_status reserve(om_scheduler *scheduler, om_requests *requests, om_request *request,
                           size_t rows, bool *reserved, omni_error **error)
{
    while (!(*reserved = om_session_has_room(request->session, rows)))
        if (!om_prefixes_shrink(&scheduler->prefixes) && !preempt(scheduler, requests, request))
            return OMNI_OK;
    return om_session_reserve(request->session, rows, error);
}

/* ---- Starting ---- */

typedef struct {
    om_sequence wanted;
    omni_session *source;
    size_t length; /* that `source` can give */
    size_t common; /* the longest match, even if a window has left it behind */
} prefix;

static void consider(prefix *best, omni_session *session)
{
    size_t common = om_session_match(session, &best->wanted, best->length);
    best->common = OM_MAX(best->common, common);
    if (common > best->length && om_session_resumes(session, common)) {
        best->source = session;
        best->length = common;
    }
}

/* Without reuse, only the sequences of one request share. */
static prefix find_prefix(const om_scheduler *scheduler, const om_requests *requests,
                          om_sequence wanted, int64_t id)
{
    prefix best = {.wanted = wanted};
    size_t left = scheduler->running;
    for (const om_request *at = TAILQ_FIRST(requests); at && left; at = TAILQ_NEXT(at, link)) {
        left -= at->session != NULL;
        if (at->session && (scheduler->reuses || at->id == id))
            consider(&best, at->session);
    }
    for (size_t i = scheduler->prefixes.count; i--;)
        consider(&best, scheduler->prefixes.sessions[i]);
    return best;
}

static omni_status open_prefix(const om_scheduler *scheduler, const prefix *best,
                               omni_session **session, omni_error **error)
{
    return best->source ? om_session_branch(best->source, best->length, session, error)
                        : om_session_create(scheduler->cache, best->wanted.adapter, session, error);
}

/* Whether this step computes another page of the same tokens, which makes it worth waiting for. */
static bool is_coming(const om_scheduler *scheduler, const prefix *best)
{
    const om_batch *batch = &scheduler->batch;
    size_t end = best->common + OMNI_PAGE_TOKENS;
    for (size_t i = 0; scheduler->reuses && end <= best->wanted.count && i < batch->count; i++) {
        const om_request *other = batch->requests[i];
        if (other->adapter == best->wanted.adapter && other->fed < end &&
            end <= other->fed + batch->feeds[i].count &&
            memcmp(other->tokens, best->wanted.tokens, end * sizeof *other->tokens) == 0)
            return true;
    }
    return false;
}

/* A request starts only if each running one could still take a page, or it would soon be put out. */
static omni_status start(om_scheduler *scheduler, om_requests *requests, om_request *request,
                         omni_error **error)
{
    om_sequence wanted = {request->adapter, request->tokens, om_request_reusable(request),
                          request->prompt_count};
    prefix best = find_prefix(scheduler, requests, wanted, request->id);
    if (is_coming(scheduler, &best))
        return OMNI_OK;
    omni_session *session;
    OM_TRY(open_prefix(scheduler, &best, &session, error));
    if (scheduler->running && !om_session_can_reach(session, request->count, scheduler->running)) {
        om_session_discard(session);
        scheduler->crowded = true;
        return OMNI_OK;
    }
    om_prefixes_touch(&scheduler->prefixes, best.source);
    scheduler->running++;
    request->session = session;
    request->fed = best.length;
    request->junction = best.common >= best.length + OMNI_PAGE_TOKENS ? best.common : 0;
    if (!request->started) {
        request->started = true;
        request->reused = best.length;
        scheduler->totals.prompt_tokens += request->prompt_count;
        scheduler->totals.reused_tokens += best.length;
    }
    return OMNI_OK;
}

/* Whether the request waits for the one before it to compute their prompt. */
static bool follows(const om_request *request)
{
    const om_request *before = TAILQ_PREV(request, om_requests, link);
    return !request->started && before && before->id == request->id;
}

static omni_status start_followers(om_scheduler *scheduler, om_request *first, omni_error **error)
{
    for (om_request *at = TAILQ_NEXT(first, link); at && follows(at); at = TAILQ_NEXT(at, link)) {
        at->started = true;
        omni_status status = om_session_branch(first->session, first->fed, &at->session, error);
        if (status) {
            at->stop = OMNI_STOP_ERROR;
            return status;
        }
        scheduler->running++;
        at->fed = first->fed;
        at->reused = first->reused;
        at->logits = first->logits;
        at->progressed = true;
    }
    return OMNI_OK;
}

/* ---- A step ---- */

/* The rows that the request would take next, of `room`. */
static size_t next_rows(const om_scheduler *scheduler, const om_request *request, size_t room)
{
    size_t end = request->fed < request->prompt_count ? request->prompt_count : request->count;
    if (request->fed < request->junction)
        end = OM_MIN(end, request->junction);
    return om_batch_room(&scheduler->batch, request, OM_MIN(end - request->fed, room));
}

static omni_status plan_request(om_scheduler *scheduler, om_requests *requests, om_request *request,
                                size_t room, omni_error **error)
{
    if (!request->session && !follows(request) && !(scheduler->crowded && scheduler->running))
        OM_TRY(start(scheduler, requests, request, error));
    size_t rows = request->session ? next_rows(scheduler, request, room) : 0;
    bool reserved = false;
    if (rows)
        OM_TRY(reserve(scheduler, requests, request, rows, &reserved, error));
    if (reserved)
        om_batch_add(&scheduler->batch, request, rows);
    return OMNI_OK;
}

/* Prompts get the rows that are left when each request that is generating has its own. */
static omni_status plan(om_scheduler *scheduler, om_requests *requests, omni_error **error)
{
    om_batch *batch = &scheduler->batch;
    size_t generating = 0, chunk = scheduler->limits.chunk;
    for (om_request *at = TAILQ_FIRST(requests); at; at = TAILQ_NEXT(at, link))
        generating += om_request_is_generating(at);
    om_batch_clear(batch);
    for (om_request *at = TAILQ_FIRST(requests); at && batch->rows < chunk;
         at = TAILQ_NEXT(at, link)) {
        size_t room = chunk - batch->rows;
        if (om_request_is_generating(at))
            generating--;
        else
            room -= OM_MIN(generating, room - !batch->count);
        omni_status status = room ? plan_request(scheduler, requests, at, room, error) : OMNI_OK;
        if (status) {
            at->stop = OMNI_STOP_ERROR;
            return status;
        }
    }
    return OMNI_OK;
}

/* A window frees pages as it moves on. So a copy stays where later prompts are likely to branch off:
 * at the end of this prompt, and where it parted from an earlier one. Without memory none is made. */
static void keep_junction(om_scheduler *scheduler, const om_request *request)
{
    omni_session *copy;
    if (scheduler->windowed && scheduler->reuses &&
        (request->fed == request->junction || request->fed == request->prompt_count) &&
        !om_session_branch(request->session, request->fed, &copy, NULL))
        om_prefixes_keep(&scheduler->prefixes, copy);
}

omni_status om_scheduler_step(om_scheduler *scheduler, om_requests *requests, omni_error **error)
{
    om_batch *batch = &scheduler->batch;
    OM_TRY(plan(scheduler, requests, error));
    OM_TRY(om_speculator_run(&scheduler->speculator, batch, error));
    scheduler->totals.steps++;
    scheduler->totals.computed_tokens += batch->rows;
    scheduler->totals.drafted_tokens += batch->drafted_rows;
    for (size_t i = 0; i < batch->count; i++) {
        om_request *request = batch->requests[i];
        if (!request->progressed || request->stop)
            continue;
        scheduler->crowded = false;
        keep_junction(scheduler, request);
        if (request->fed == request->count && request->count == request->prompt_count)
            OM_TRY(start_followers(scheduler, request, error));
    }
    return OMNI_OK;
}

/* ---- Prefixes in files ---- */

omni_status om_scheduler_save(om_scheduler *scheduler, const om_requests *requests,
                              om_sequence wanted, const char *note, const char *path,
                              omni_error **error)
{
    prefix best = find_prefix(scheduler, requests, wanted, 0);
    omni_session *session;
    OM_TRY(open_prefix(scheduler, &best, &session, error));
    omni_status status = omni_session_save_file(session, NULL, note, path, error);
    om_session_discard(session);
    return status;
}

omni_status om_scheduler_restore(om_scheduler *scheduler, const char *path,
                                 const omni_options *options, omni_buffer **note, omni_error **error)
{
    omni_cache *cache = scheduler->cache;
    omni_session *session;
    omni_status status = omni_session_restore_file(cache, path, options, &session, NULL, note, NULL);
    if (status == OMNI_ERROR_CACHE_FULL)
        om_prefixes_free(&scheduler->prefixes);
    if (status) /* with more room, or for the reason */
        OM_TRY(omni_session_restore_file(cache, path, options, &session, NULL, note, error));
    if (scheduler->reuses)
        om_prefixes_keep(&scheduler->prefixes, session);
    else
        om_session_discard(session);
    return OMNI_OK;
}
