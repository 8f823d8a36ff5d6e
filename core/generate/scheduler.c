#include "generate/scheduler.h"

#include "api/options.h"
#include "model/model.h"

omni_status om_scheduler_init(om_scheduler *scheduler, omni_model *model, const omni_options *options,
                              omni_error **error)
{
    OM_TRY(om_cache_limits_for(&model->description, options, &scheduler->limits, error));
    OM_TRY(omni_cache_create(model, options, &scheduler->cache, error));
    scheduler->shortcuts = om_option_int(options, OM_OPT_SHORTCUTS);
    scheduler->feeds = om_alloc(scheduler->limits.chunk, sizeof(om_feed));
    scheduler->batch = om_alloc(scheduler->limits.chunk, sizeof(om_request *));
    return scheduler->feeds && scheduler->batch ? OMNI_OK : om_no_memory(error);
}

void om_scheduler_free(om_scheduler *scheduler)
{
    omni_session_release(scheduler->finished);
    omni_cache_release(scheduler->cache);
    om_free(scheduler->feeds);
    om_free(scheduler->batch);
}

/* ---- The finished session ---- */

static void keep_finished(om_scheduler *scheduler, omni_session *session)
{
    omni_session_release(scheduler->finished);
    scheduler->finished = session;
}

void om_scheduler_retire(om_scheduler *scheduler, om_request *request)
{
    if (scheduler->shortcuts && request->fed && request->stop != OMNI_STOP_ERROR)
        keep_finished(scheduler, request->session);
    else
        omni_session_release(request->session);
    request->session = NULL;
}

/* Cuts it down to the pages that no request has claimed. */
static void trim_finished(om_scheduler *scheduler)
{
    if (!scheduler->finished)
        return;
    size_t count, room = scheduler->pages_left * OMNI_PAGE_TOKENS;
    omni_session_tokens(scheduler->finished, &count);
    if (count > room && (!room || omni_session_rewind(scheduler->finished, room, NULL)))
        keep_finished(scheduler, NULL);
}

/* It stops short of the request's last token, whose logits have to be computed. */
static size_t common_prefix(const om_scheduler *scheduler, const om_request *request)
{
    if (!scheduler->finished)
        return 0;
    size_t count, common = 0;
    const int32_t *tokens = omni_session_tokens(scheduler->finished, &count);
    while (common < count && common + 1 < request->count && tokens[common] == request->tokens[common])
        common++;
    return common;
}

static omni_status open_session(om_scheduler *scheduler, om_request *request, omni_error **error)
{
    size_t common = common_prefix(scheduler, request);
    if (!common)
        return omni_session_create(scheduler->cache, NULL, &request->session, error);
    OM_TRY(omni_session_fork(scheduler->finished, &request->session, error));
    OM_TRY(omni_session_rewind(request->session, common, error));
    request->fed = common;
    if (request->count == request->prompt_count)
        request->reused = common;
    return OMNI_OK;
}

/* ---- Planning a step ---- */

/* Claims pages for all of a request's tokens, if that leaves `margin`. Shared pages count once for
 * each holder, so a step within the claims always fits. */
static bool claim_pages(om_scheduler *scheduler, const om_request *request, size_t margin)
{
    size_t pages = (request->count + OMNI_PAGE_TOKENS - 1) / OMNI_PAGE_TOKENS;
    if (pages + margin > scheduler->pages_left)
        return false;
    scheduler->pages_left -= pages;
    return true;
}

static bool is_decoding(const om_request *request)
{
    return request->fed >= request->prompt_count && request->fed + 1 == request->count;
}

/* A request that is computed again ends its prompt where it did the first time. */
static void add_feed(om_scheduler *scheduler, om_request *request)
{
    size_t end = request->fed < request->prompt_count ? request->prompt_count : request->count;
    size_t count = OM_MIN(end - request->fed, scheduler->rows_left);
    if (!count)
        return;
    scheduler->rows_left -= count;
    scheduler->batch[scheduler->batch_count] = request;
    scheduler->feeds[scheduler->batch_count++] = (om_feed){
        .session = request->session,
        .tokens = request->tokens + request->fed,
        .count = count,
        .length = request->fed + count < end ? end : 0,
    };
}

/* Running requests claim pages by age. The first that finds too few gives its own up, as do all
 * behind it; they keep their tokens and start again later. */
static void plan_decoding(om_scheduler *scheduler, om_requests *requests)
{
    bool fits = true;
    for (om_request *at = TAILQ_FIRST(requests); at && at->session; at = TAILQ_NEXT(at, link)) {
        fits = fits && claim_pages(scheduler, at, 0);
        if (!fits) {
            omni_session_release(at->session);
            at->session = NULL;
            at->fed = 0;
        } else if (is_decoding(at)) {
            add_feed(scheduler, at);
        }
    }
}

/* A request starts only if each older one could still take a page, or it would soon be put out. */
static omni_status plan_prompts(om_scheduler *scheduler, om_requests *requests, omni_error **error)
{
    size_t older = 0;
    for (om_request *at = TAILQ_FIRST(requests); at && scheduler->rows_left;
         at = TAILQ_NEXT(at, link), older++) {
        if (at->session && is_decoding(at))
            continue;
        if (!at->session && !claim_pages(scheduler, at, older))
            break;
        omni_status status = at->session ? OMNI_OK : open_session(scheduler, at, error);
        if (status) {
            at->stop = OMNI_STOP_ERROR;
            return status;
        }
        add_feed(scheduler, at);
    }
    return OMNI_OK;
}

omni_status om_scheduler_step(om_scheduler *scheduler, om_requests *requests, omni_error **error)
{
    scheduler->batch_count = 0;
    scheduler->rows_left = scheduler->limits.chunk;
    scheduler->pages_left = scheduler->limits.capacity / OMNI_PAGE_TOKENS;
    plan_decoding(scheduler, requests);
    OM_TRY(plan_prompts(scheduler, requests, error));
    trim_finished(scheduler);

    omni_status status =
        om_cache_feed(scheduler->cache, scheduler->feeds, scheduler->batch_count, NULL, error);
    for (size_t i = 0; i < scheduler->batch_count; i++) {
        om_request *request = scheduler->batch[i];
        if (status) {
            request->stop = OMNI_STOP_ERROR;
        } else {
            request->progressed = !is_decoding(request);
            request->fed += scheduler->feeds[i].count;
        }
    }
    return status;
}
