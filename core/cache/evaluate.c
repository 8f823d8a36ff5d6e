/* An append that also returns tensors for its tokens, as a training-style forward call does. */
#include "api/options.h"
#include "api/tensors.h"
#include "cache/internal.h"

#include <math.h>
#include <string.h>

/* Logits that are only scored pass through a buffer of this many rows. */
enum { SCORED_ROWS = 64, IGNORED_LABEL = -100 };

enum { LOGITS, HIDDEN, LOGPROBS, OUTPUT_COUNT };
static const char *const output_names[OUTPUT_COUNT] = {"logits", "hidden", "logprobs"};

typedef struct {
    om_feed feed;
    const int32_t *labels, *mask, *positions;
    size_t first_kept; /* the first token whose logits are returned */
    float *outputs[OUTPUT_COUNT];
    float *loss;
    double loss_sum;
    size_t loss_count;
} evaluation;

static omni_status per_token(const omni_options *options, om_option id, const char *key, size_t count,
                             const int32_t **values, omni_error **error)
{
    size_t given;
    *values = om_option_list(options, id, &given);
    if (*values && given != count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "option %s has %zu values for %zu tokens", key,
                       given, count);
    return OMNI_OK;
}

static omni_status check_labels(evaluation *e, uint32_t vocab_size, omni_error **error)
{
    for (size_t i = 1; i < e->feed.count; i++) {
        if (e->labels[i] != IGNORED_LABEL && (uint32_t)e->labels[i] >= vocab_size)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "label %d at index %zu is outside the vocabulary of %u", e->labels[i], i,
                           vocab_size);
        e->loss_count += e->labels[i] != IGNORED_LABEL;
    }
    if (!e->loss_count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "option labels: no label after the first counts");
    return OMNI_OK;
}

static omni_status prepare(evaluation *e, const omni_options *options, omni_tensors *results,
                           omni_error **error)
{
    const om_description *model = &e->feed.session->cache->model->description;
    int64_t count = (int64_t)e->feed.count, keep = om_option_int(options, OM_OPT_KEEP);
    int64_t kept = keep && keep < count ? keep : count;
    e->first_kept = count - kept;
    OM_TRY(per_token(options, OM_OPT_LABELS, "labels", count, &e->labels, error));
    OM_TRY(per_token(options, OM_OPT_MASK, "mask", count, &e->mask, error));
    OM_TRY(per_token(options, OM_OPT_POSITIONS, "positions", count, &e->positions, error));

    const int64_t *shapes[OUTPUT_COUNT] = {
        [LOGITS] = OM_SHAPE(kept, model->vocab_size),
        [HIDDEN] = OM_SHAPE(count, model->hidden_size),
        [LOGPROBS] = OM_SHAPE(count),
    };
    for (const char *at = om_option_text(options, OM_OPT_OUTPUTS); *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, ", "), i = 0;
        while (strncmp(output_names[i], at, length) != 0 || output_names[i][length])
            if (++i == OUTPUT_COUNT)
                return om_fail(error, OMNI_ERROR_ARGUMENT, "option outputs: unknown tensor \"%.*s\"",
                               (int)length, at);
        if (!e->outputs[i])
            OM_TRY(om_tensors_add(results, output_names[i], shapes[i], &e->outputs[i], error));
        at += length;
    }
    if (!e->labels)
        return OMNI_OK;
    OM_TRY(check_labels(e, model->vocab_size, error));
    return om_tensors_add(results, "loss", OM_SHAPE(1), &e->loss, error);
}

static double log_sum_exp(const float *logits, size_t count)
{
    float most = logits[0];
    for (size_t i = 1; i < count; i++)
        most = OM_MAX(most, logits[i]);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += expf(logits[i] - most);
    return most + log(sum);
}

/* Scores token `next` by the logits before it. */
static void score(evaluation *e, const float *logits, size_t next)
{
    const omni_session *session = e->feed.session;
    bool labelled = e->labels && next && e->labels[next] != IGNORED_LABEL;
    if (!labelled && !e->outputs[LOGPROBS])
        return;
    double total = log_sum_exp(logits, session->cache->model->description.vocab_size);
    if (labelled)
        e->loss_sum += total - logits[e->labels[next]];
    if (e->outputs[LOGPROBS])
        e->outputs[LOGPROBS][next] =
            (float)(logits[session->tokens[session->count_before + next]] - total);
}

/* One step over the tokens from `first`, as far as their outputs go to the same places. */
static omni_status evaluate_some(evaluation *e, size_t first, size_t *rows, omni_error **error)
{
    omni_cache *cache = e->feed.session->cache;
    const om_description *model = &cache->model->description;
    bool kept = e->outputs[LOGITS] && first >= e->first_kept;
    bool scored = e->labels || e->outputs[LOGPROBS];
    size_t end = e->outputs[LOGITS] && !kept ? e->first_kept : e->feed.count;
    *rows = OM_MIN(end - first, cache->limits.chunk);

    omni_step step = {.taps = cache->taps};
    if (kept) {
        step.logits = e->outputs[LOGITS] + (first - e->first_kept) * model->vocab_size;
    } else if (scored) {
        *rows = OM_MIN(*rows, SCORED_ROWS);
        OM_TRY(om_cache_logits(cache, *rows, error));
        step.logits = cache->logits;
    }
    cache->taps[model->layer_count] =
        e->outputs[HIDDEN] ? e->outputs[HIDDEN] + first * model->hidden_size : NULL;
    cache->parts[0] =
        (om_part){e->feed.session, *rows, step.logits || e->outputs[HIDDEN] ? *rows : 0};
    OM_TRY(om_cache_step(cache, 1, &step, error));

    for (size_t i = 0; step.logits && i < *rows; i++) {
        const float *logits = step.logits + i * model->vocab_size;
        if (first + i + 1 < e->feed.count) {
            score(e, logits, first + i + 1);
        } else {
            memcpy(e->feed.session->logits, logits, model->vocab_size * sizeof *logits);
            e->feed.session->logits_after = e->feed.session->count;
        }
    }
    return OMNI_OK;
}

static omni_status evaluate(evaluation *e, const omni_options *options, omni_tensors *results,
                            omni_error **error)
{
    omni_session *session = e->feed.session;
    OM_TRY(prepare(e, options, results, error));
    bool continues = session->count && e->outputs[LOGPROBS];
    OM_TRY(continues ? om_session_refresh(session, error)
                     : om_cache_catch_up(session->cache, &e->feed, 1, NULL, error));
    OM_TRY(om_session_push(&e->feed, e->positions, e->mask, error));
    OM_TRY(om_pages_check(session->cache, &e->feed, 1, error));
    if (continues)
        score(e, session->logits, 0);
    for (size_t done = 0, rows; done < e->feed.count; done += rows) {
        OM_TRY(evaluate_some(e, done, &rows, error));
        OM_TRY(om_progress(options, done + rows, e->feed.count, error));
    }
    if (e->loss)
        *e->loss = (float)(e->loss_sum / (double)e->loss_count);
    return om_tensors_check(results, error);
}

omni_status omni_session_evaluate(omni_session *session, const int32_t *tokens, size_t count,
                                  const omni_options *options, omni_tensors **results,
                                  omni_error **error)
{
    OM_REQUIRE(session);
    OM_REQUIRE(tokens && count);
    OM_REQUIRE(results);
    OM_TRY(om_cache_enter(session->cache, error));
    session->count_before = session->count;
    evaluation e = {.feed = {session, tokens, count, 0, false}};
    omni_tensors *made = om_tensors_create();
    omni_status status = made ? evaluate(&e, options, made, error) : om_no_memory(error);
    if (status) {
        om_session_truncate(session, session->count_before);
        omni_tensors_release(made);
    } else {
        *results = made;
    }
    return om_cache_leave(session->cache, status);
}
