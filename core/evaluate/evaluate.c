/* Cuts an evaluation into steps. Sequences run in groups, which share their steps. */
#include "api/options.h"
#include "api/tensors.h"
#include "evaluate/evaluation.h"

#include <string.h>

typedef struct {
    om_evaluation *e;
    const omni_options *options;
    om_feed *feeds;
    size_t first, count; /* sequences */
} group;

/* The rows from `first` that one step takes, and whether any of them needs logits. */
static size_t plan_step(const om_evaluation *e, size_t first, size_t end, bool *logits)
{
    size_t most = om_logits_rows(e->model);
    size_t rows = 0, outputs = 0;
    for (*logits = false; rows < OM_MIN(end - first, e->cache->limits.chunk); rows++) {
        bool needs = om_evaluation_needs_logits(e, first + rows);
        outputs += needs || e->tapped;
        if ((*logits || needs) && outputs > most)
            break;
        *logits |= needs;
    }
    return rows;
}

static omni_status run_step(const group *g, size_t first, size_t *rows, omni_error **error)
{
    om_evaluation *e = g->e;
    omni_cache *cache = e->cache;
    bool logits;
    *rows = plan_step(e, first, (g->first + g->count) * e->count, &logits);
    omni_step step = {.taps = cache->taps, .tap_slots = e->slots};
    uint32_t parts = 0;
    for (size_t row = 0, index = first; row < *rows; row++, index++) {
        if (!row || index % e->count == 0)
            cache->parts[parts++] =
                (om_part){g->feeds[index / e->count - g->first].session, 0, false};
        cache->parts[parts - 1].rows++;
        if (e->tapped || om_evaluation_needs_logits(e, index))
            cache->output_rows[step.output_count++] = row;
    }
    if (logits) {
        OM_TRY(om_cache_logits(cache, step.output_count, error));
        step.logits = cache->logits;
    }
    OM_TRY(om_cache_step(cache, parts, &step, error));

    if (e->tapped)
        om_evaluation_take_taps(e, first, *rows);
    for (size_t i = 0; logits && i < step.output_count; i++) {
        size_t index = first + cache->output_rows[i], width = e->model->vocab_size;
        omni_session *session = g->feeds[index / e->count - g->first].session;
        om_evaluation_take_logits(e, index, step.logits + i * width);
        if ((index + 1) % e->count == 0) {
            memcpy(session->logits, step.logits + i * width, width * sizeof(float));
            session->logits_after = session->count;
        }
    }
    return OMNI_OK;
}

static omni_status push(const group *g, size_t i, omni_error **error)
{
    om_evaluation *e = g->e;
    om_feed *feed = &g->feeds[i];
    omni_session *session = feed->session;
    size_t at = (g->first + i) * e->count;
    bool continues = session->count && e->outputs[OM_OUT_LOGPROBS];
    OM_TRY(continues ? om_session_refresh(session, error)
                     : om_cache_catch_up(e->cache, &(om_feed){.session = session, .length = SIZE_MAX},
                                         1, NULL, error));
    feed->tokens = e->tokens + at;
    feed->count = e->count;
    om_extras extras = {e->positions ? e->positions + at : NULL, e->mask ? e->mask + at : NULL,
                        e->embeddings ? e->embeddings + at * e->model->hidden_size : NULL};
    OM_TRY(om_session_push(feed, &extras, error));
    if (continues)
        om_evaluation_score(e, at, session->logits);
    return OMNI_OK;
}

static omni_status run_group(const group *g, omni_error **error)
{
    om_evaluation *e = g->e;
    for (size_t i = 0; i < g->count; i++)
        OM_TRY(push(g, i, error));
    OM_TRY(om_pages_check(e->cache, g->feeds, g->count, error));
    for (size_t at = g->first * e->count, rows; at < (g->first + g->count) * e->count; at += rows) {
        OM_TRY(run_step(g, at, &rows, error));
        OM_TRY(om_progress(g->options, at + rows, e->batch * e->count, error));
    }
    for (size_t i = 0; i < g->count; i++)
        OM_TRY(om_evaluation_take_sequence(e, g->first + i, g->feeds[i].session, error));
    return OMNI_OK;
}

/* In sessions of its own, as many at a time as fill a step and fit the cache. */
static omni_status run_apart(om_evaluation *e, om_feed *feeds, const omni_options *options,
                             omni_error **error)
{
    size_t most = OM_MIN(e->cache->limits.chunk / e->count, om_pages_room(e->cache, e->count));
    omni_status status = OMNI_OK;
    for (group g = {e, options, feeds, 0, 0}; !status && g.first < e->batch; g.first += g.count) {
        g.count = OM_MIN(OM_MAX(most, 1), e->batch - g.first);
        memset(feeds, 0, g.count * sizeof *feeds);
        for (size_t i = 0; !status && i < g.count; i++)
            status =
                om_session_create(e->cache, om_option_adapter(options), &feeds[i].session, error);
        if (!status)
            status = run_group(&g, error);
        for (size_t i = 0; i < g.count; i++)
            om_session_discard(feeds[i].session);
    }
    return status;
}

static omni_status run(om_evaluation *e, om_feed *feeds, const omni_options *options,
                       omni_tensors *results, omni_error **error)
{
    e->slots = e->count;
    for (size_t i = 0; i < e->batch && feeds[i].session; i++)
        e->slots = OM_MAX(e->slots, feeds[i].session->count + e->count);
    OM_TRY(om_evaluation_prepare(e, options, results, error));
    OM_TRY(feeds->session ? run_group(&(group){e, options, feeds, 0, e->batch}, error)
                          : run_apart(e, feeds, options, error));
    om_evaluation_finish(e);
    return om_tensors_check(results, error);
}

static omni_status evaluate(om_evaluation e, omni_session *const *sessions,
                            const omni_options *options, omni_tensors **results, omni_error **error)
{
    if (e.count > e.cache->limits.context)
        return om_fail(error, OMNI_ERROR_CONTEXT_FULL,
                       "the context is full: %zu tokens are past its limit of %u", e.count,
                       e.cache->limits.context);
    OM_TRY(om_cache_enter(e.cache, error));
    e.model = &e.cache->model->description;
    om_feed *feeds = om_alloc(e.batch, sizeof *feeds);
    /* A copy, since the caller may pass a session's own tokens, which move as it grows. */
    int32_t *tokens = om_alloc(e.batch, e.count * sizeof *tokens);
    omni_tensors *made = om_tensors_create();
    omni_status status = feeds && tokens && made ? OMNI_OK : om_no_memory(error);
    for (size_t i = 0; !status && i < e.batch * e.count; i++)
        tokens[i] = e.tokens ? e.tokens[i] : OMNI_NONE;
    e.tokens = tokens;
    size_t joined = 0;
    for (; !status && sessions && joined < e.batch; joined += !status)
        status = om_session_join(e.cache, feeds[joined].session = sessions[joined], error);
    if (!status)
        status = run(&e, feeds, options, made, error);
    om_sessions_leave(feeds, joined, status);
    om_evaluation_free(&e);
    om_free(feeds);
    om_free(tokens);
    if (status)
        omni_tensors_release(made);
    else
        *results = made;
    return om_cache_leave(e.cache, status);
}

omni_status omni_session_evaluate(omni_session *session, const int32_t *tokens, size_t count,
                                  const omni_options *options, omni_tensors **results,
                                  omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(tokens && count);
    OM_REQUIRE(results);
    om_evaluation e = {.cache = session->cache, .batch = 1, .count = count, .tokens = tokens};
    return evaluate(e, &session, options, results, error);
}

omni_status omni_cache_evaluate(omni_cache *cache, omni_session *const *sessions, size_t batch,
                                const int32_t *tokens, const float *embeddings, size_t count,
                                const omni_options *options, omni_tensors **results,
                                omni_error **error)
{
    OM_REQUIRE(cache);
    OM_REQUIRE((tokens || embeddings) && batch && count);
    OM_REQUIRE(results);
    om_evaluation e = {.cache = cache,
                       .batch = batch,
                       .count = count,
                       .batched = true,
                       .tokens = tokens,
                       .embeddings = embeddings};
    return evaluate(e, sessions, options, results, error);
}
