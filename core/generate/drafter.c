#include "generate/drafter.h"

#include "model/copy.h"

#include <inttypes.h>
#include <math.h>

/* Models of one family pad the same vocabulary to different sizes. */
enum { MOST_PADDING = 512 };

/* By how far the guess's logit leads all others. */
static const struct {
    float lead, chance;
} grades[OM_DRAFTER_CLASSES] = {{-INFINITY, 0.6f}, {0, 0.5f},  {0.25f, 0.6f}, {0.5f, 0.72f},
                                {1, 0.85f},        {2, 0.94f}, {4, 0.98f}};

float om_drafter_prior(uint32_t class)
{
    return grades[class].chance;
}

static omni_status open_cache(om_drafter *drafter, omni_model *model, omni_options *options,
                              const om_cache_limits *limits, omni_error **error)
{
    size_t context = OM_MIN(OM_MIN(limits->context, limits->capacity), model->description.context);
    drafter->given = model;
    drafter->longest = context;
    drafter->chunk = OM_MIN(limits->chunk, context);
    OM_TRY(omni_options_set_int(options, "context", (int64_t)context, error));
    OM_TRY(omni_options_set_int(options, "chunk", (int64_t)drafter->chunk, error));
    OM_TRY(omni_cache_create(model, options, &drafter->cache, error));
    return om_session_create(drafter->cache, NULL, &drafter->session, error);
}

omni_status om_drafter_give(om_drafter *drafter, omni_model *model, const omni_model *target,
                            const om_cache_limits *limits, omni_error **error)
{
    om_drafter made = {0};
    if (model) {
        uint32_t own = model->description.vocab_size, wanted = target->description.vocab_size;
        if (OM_MAX(own, wanted) - OM_MIN(own, wanted) > MOST_PADDING)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "the draft model has a vocabulary of %" PRIu32 ", and the model %" PRIu32
                           "; they must share a tokenizer",
                           own, wanted);
        omni_options *options;
        OM_TRY(omni_options_create(&options, error));
        omni_status status = open_cache(&made, model, options, limits, error);
        omni_options_release(options);
        if (status) {
            om_drafter_free(&made);
            return status;
        }
    }
    om_drafter_free(drafter);
    *drafter = made;
    return OMNI_OK;
}

void om_drafter_free(om_drafter *drafter)
{
    omni_session_release(drafter->session);
    omni_cache_release(drafter->cache);
}

bool om_drafter_is_ready(const om_drafter *drafter, const om_batch *batch)
{
    if (drafter->given)
        return true;
    void *weights = om_copy_weights(batch->model->copy);
    return weights && !om_cache_add_rough(batch->cache, weights, OM_MOST_ROWS, NULL);
}

/* Leaves the given model's session with a start of the tokens that is one step from their end. */
static omni_status follow(const om_drafter *drafter, const int32_t *tokens, size_t count)
{
    size_t held, common = 0;
    const int32_t *own = omni_session_tokens(drafter->session, &held);
    while (common < OM_MIN(held, count - 1) && own[common] == tokens[common])
        common++;
    if (!om_session_resumes(drafter->session, common))
        common = 0;
    om_session_truncate(drafter->session, common);
    for (; count - common > drafter->chunk; common += drafter->chunk) {
        om_feed feed = {drafter->session, tokens + common, drafter->chunk, .length = count};
        OM_TRY(om_cache_run(drafter->cache, &feed, 1, &(om_results){0}, NULL));
    }
    return OMNI_OK;
}

/* Runs the rows that the session lacks, and leaves the last one's logits in the batch's memory. */
static omni_status run(const om_drafter *drafter, om_batch *batch, om_costs *costs,
                       const om_request *request, size_t count, om_logits *logits)
{
    const omni_model *model = drafter->given ? drafter->given : batch->model;
    size_t own_size = model->description.vocab_size, width = OM_MAX(own_size, request->vocab_size);
    size_t top = om_sampler_top_count(request->sampler, 0), held;
    top += top == 1; /* the second best tells how sure the guess is */
    if (top > OM_MIN(batch->max_top_count, model->device->info.max_top_count) ||
        own_size != request->vocab_size)
        top = 0;
    if (!om_batch_reserve(batch, 1, width, top))
        return OMNI_ERROR_MEMORY;
    omni_session *session = drafter->given ? drafter->session : request->session;
    omni_session_tokens(session, &held);
    om_feed feed = {session, request->tokens + held, count - held, .outputs = 1};
    feed.generated = held >= request->prompt_count;
    om_results results = {batch->logits, top, batch->top_tokens, .rough = !drafter->given};
    double started = om_seconds();
    OM_TRY(om_cache_run(drafter->given ? drafter->cache : batch->cache, &feed, 1, &results, NULL));
    if (feed.count <= 2)
        om_costs_record(costs, OM_DRAFT_STEP, om_seconds() - started);
    for (size_t i = own_size; i < width; i++)
        batch->logits[i] = -INFINITY;
    *logits = (om_logits){batch->logits, top ? batch->top_tokens : NULL, top};
    return OMNI_OK;
}

om_guess om_drafter_guess(om_drafter *drafter, om_batch *batch, om_costs *costs, om_request *request,
                          size_t drafted)
{
    size_t count = request->count + drafted;
    om_guess guess = {OMNI_NONE, OM_DRAFTER_CLASSES - 1};
    om_logits logits;
    if ((drafter->given && (count > drafter->longest || follow(drafter, request->tokens, count))) ||
        run(drafter, batch, costs, request, count, &logits))
        return guess;
    float lead = 0;
    guess.token = om_sampler_guess(request->sampler, &batch->row, logits, request->vocab_size,
                                   request->tokens, count, request->prompt_count, &lead);
    while (lead < grades[guess.class].lead)
        guess.class --;
    return guess;
}
