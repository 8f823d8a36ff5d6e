/* Cuts appends into steps, and hands each to the backend: reserve pages, run, commit. */
#include "api/options.h"
#include "cache/internal.h"
#include "model/rope.h"

#include <string.h>

static float *rope_table(const omni_cache *cache, uint32_t table)
{
    return cache->ropes + (size_t)table * cache->limits.chunk * cache->model->description.rope_size;
}

static void add_part(omni_cache *cache, const om_part *part, omni_step *step)
{
    const om_description *model = &cache->model->description;
    const omni_session *session = part->session;
    omni_segment *segment = &cache->segments[step->segment_count++];
    *segment = (omni_segment){
        .first_row = step->rows,
        .rows = part->rows,
        .first_slot = session->computed,
        .key_mask = session->masked ? session->visible : NULL,
        .adapter = session->adapter ? &session->adapter->desc : NULL,
    };
    for (size_t g = 0; g < OMNI_MAX_GROUPS; g++)
        segment->pages[g] = session->pages[g];
    for (uint32_t i = 0; i < part->rows; i++) {
        size_t row = step->rows++, slot = session->computed + i;
        om_place place = session->places[slot];
        cache->tokens[row] = session->tokens[slot];
        cache->positions[row] = place.position;
        cache->generated[row] = place.generated;
        for (uint32_t t = 0; t < model->rope_count; t++)
            om_rope_angles(&model->ropes[t], model->rope_size, place.position, place.length,
                           rope_table(cache, t) + row * model->rope_size);
        if (session->tokens[slot] == OMNI_NONE) {
            size_t width = model->hidden_size;
            step->embeddings = cache->embeddings;
            memcpy(cache->embeddings + row * width, session->embeddings + place.embedding * width,
                   width * sizeof(float));
        }
    }
    for (uint32_t row = step->rows - part->outputs; row < step->rows; row++)
        cache->output_rows[step->output_count++] = row;
}

static omni_status step_with(omni_cache *cache, void *program, uint32_t count, omni_step *step,
                             omni_error **error)
{
    step->size = sizeof *step;
    step->tokens = cache->tokens;
    step->positions = cache->positions;
    step->generated = cache->generated;
    step->segments = cache->segments;
    step->output_rows = cache->output_rows;
    for (uint32_t t = 0; t < cache->model->description.rope_count; t++)
        step->ropes[t] = rope_table(cache, t);
    for (const om_part *part = cache->parts; part < cache->parts + count; part++) {
        OM_TRY(om_pages_reserve(part->session, part->rows, error));
        add_part(cache, part, step);
    }
    const om_device *device = cache->model->device;
    omni_message why = {0};
    int32_t result = device->backend->program_run(program, step, &why);
    OM_TRY(om_device_check(device, result, &why, error));
    for (const om_part *part = cache->parts; part < cache->parts + count; part++)
        om_pages_commit(part->session, part->rows);
    return OMNI_OK;
}

omni_status om_cache_step(omni_cache *cache, uint32_t count, omni_step *step, omni_error **error)
{
    return step_with(cache, cache->program, count, step, error);
}

omni_status om_cache_logits(omni_cache *cache, size_t rows, omni_error **error)
{
    size_t count = rows * cache->model->description.vocab_size;
    return om_reserve(&cache->logits, &cache->logits_capacity, count, sizeof(float))
               ? OMNI_OK
               : om_no_memory(error);
}

/* Runs parts that have at most one output row each, and leaves those logits with their sessions. */
static omni_status step_to_sessions(omni_cache *cache, uint32_t count, omni_error **error)
{
    size_t outputs = 0, vocab_size = cache->model->description.vocab_size;
    omni_step step = {0};
    for (const om_part *part = cache->parts; part < cache->parts + count; part++)
        if (part->outputs) {
            outputs++;
            step.logits = part->session->logits;
            part->session->logits_after = 0;
        }
    if (outputs > 1) {
        OM_TRY(om_cache_logits(cache, outputs, error));
        step.logits = cache->logits;
    }
    OM_TRY(om_cache_step(cache, count, &step, error));
    const float *row = step.logits;
    for (const om_part *part = cache->parts; part < cache->parts + count; part++)
        if (part->outputs) {
            if (outputs > 1)
                memcpy(part->session->logits, row, vocab_size * sizeof *row);
            part->session->logits_after = part->session->count;
            row += vocab_size;
        }
    return OMNI_OK;
}

omni_status om_cache_catch_up(omni_cache *cache, const om_feed *feeds, size_t count,
                              const omni_options *options, omni_error **error)
{
    OM_TRY(om_pages_check(cache, feeds, count, error));
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += feeds[i].session->count - feeds[i].session->computed;
    const om_feed *feed = feeds;
    for (size_t done = 0; done < total;) {
        uint32_t parts = 0;
        for (size_t room = cache->limits.chunk; room && feed < feeds + count;) {
            omni_session *session = feed->session;
            size_t left = session->count - session->computed, rows = OM_MIN(left, room);
            bool ends = rows == left && feed->length <= session->count;
            if (rows)
                cache->parts[parts++] = (om_part){session, rows, ends};
            feed += rows == left;
            room -= rows;
            done += rows;
        }
        OM_TRY(step_to_sessions(cache, parts, error));
        OM_TRY(om_progress(options, done, total, error));
    }
    return OMNI_OK;
}

/* `joined` receives how many of the sessions have entered the batch. */
static omni_status push_all(omni_cache *cache, const om_feed *feeds, size_t count, size_t *joined,
                            omni_error **error)
{
    for (*joined = 0; *joined < count;) {
        OM_TRY(om_session_join(cache, feeds[*joined].session, error));
        OM_TRY(om_session_push(&feeds[(*joined)++], &(om_extras){0}, error));
    }
    return OMNI_OK;
}

static omni_status run_once(omni_cache *cache, const om_feed *feeds, size_t count,
                            const om_results *results, omni_error **error)
{
    const om_description *model = &cache->model->description;
    for (size_t i = 0; i < count; i++)
        cache->parts[i] = (om_part){feeds[i].session, feeds[i].count, feeds[i].outputs};
    omni_step step = {.logits = results->logits,
                      .top_count = results->top_count,
                      .top_tokens = results->top_tokens};
    if (results->hidden) {
        memset(cache->taps, 0, om_tap(model, OM_TAP_KINDS, 0) * sizeof *cache->taps);
        cache->taps[om_tap(model, OM_TAP_HIDDEN, model->layer_count)] = results->hidden;
        step.taps = cache->taps;
    }
    return step_with(cache, results->rough ? cache->rough_program : cache->program, count, &step,
                     error);
}

/* In one step if there are `results`, and else in as many as it takes. */
static omni_status append(omni_cache *cache, const om_feed *feeds, size_t count,
                          const om_results *results, const omni_options *options, omni_error **error)
{
    OM_TRY(om_cache_enter(cache, error));
    size_t joined;
    omni_status status = push_all(cache, feeds, count, &joined, error);
    if (!status)
        status = results ? run_once(cache, feeds, count, results, error)
                         : om_cache_catch_up(cache, feeds, count, options, error);
    om_sessions_leave(feeds, joined, status);
    return om_cache_leave(cache, status);
}

omni_status om_cache_run(omni_cache *cache, const om_feed *feeds, size_t count,
                         const om_results *results, omni_error **error)
{
    return append(cache, feeds, count, results, NULL, error);
}

omni_status omni_session_append(omni_session *session, const int32_t *tokens, size_t count,
                                const omni_options *options, omni_error **error)
{
    OM_REQUIRE(session);
    if (count)
        OM_REQUIRE(tokens);
    return append(session->cache, &(om_feed){session, tokens, .count = count}, 1, NULL, options,
                  error);
}

omni_status omni_cache_append(omni_cache *cache, omni_session *const *sessions, const size_t *counts,
                              size_t session_count, const int32_t *tokens,
                              const omni_options *options, omni_error **error)
{
    OM_REQUIRE(cache);
    if (session_count)
        OM_REQUIRE(sessions && counts);
    for (size_t i = 0; i < session_count; i++)
        if (counts[i])
            OM_REQUIRE(tokens);
    om_feed few[64] = {0}; /* so that a usual step allocates nothing */
    om_feed *feeds = session_count <= OM_COUNT(few) ? few : om_alloc(session_count, sizeof *feeds);
    if (!feeds)
        return om_no_memory(error);
    for (size_t i = 0, at = 0; i < session_count; at += counts[i++])
        feeds[i] = (om_feed){sessions[i], counts[i] ? tokens + at : NULL, .count = counts[i]};
    omni_status status = append(cache, feeds, session_count, NULL, options, error);
    if (feeds != few)
        om_free(feeds);
    return status;
}
