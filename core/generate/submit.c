/* From a prompt and options to the sequences of a request. */
#include "generate/request.h"

#include "api/options.h"
#include "model/adapter.h"
#include "model/model.h"
#include "sampling/sampler.h"

#include <string.h>

static omni_status read_stop_tokens(om_request *request, const omni_model *model,
                                    const omni_options *options, omni_error **error)
{
    size_t given_count, own_count;
    const int32_t *given = om_option_list(options, OM_OPT_STOP_TOKENS, &given_count);
    const int32_t *own =
        om_option_list(om_option_int(options, OM_OPT_IGNORE_EOS) ? NULL : model->defaults,
                       OM_OPT_STOP_TOKENS, &own_count);
    OM_TRY(om_check_ids("option stop_tokens", given, given_count, request->vocab_size, error));
    request->stop_tokens = om_alloc(given_count + own_count, sizeof *given);
    if (!request->stop_tokens)
        return om_no_memory(error);
    request->stop_token_count = given_count + own_count;
    for (size_t i = 0; i < request->stop_token_count; i++)
        request->stop_tokens[i] = i < given_count ? given[i] : own[i - given_count];
    return OMNI_OK;
}

static omni_status prepare_embedding(om_request *request, const omni_model *model,
                                     const omni_options *options, omni_error **error)
{
    if (om_option_int(options, OM_OPT_SEQUENCES) > 1 ||
        om_option_int(options, OM_OPT_PROMPT_LOGPROBS) >= 0)
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "option embed goes with neither sequences nor prompt_logprobs");
    request->mean = strcmp(om_option_text(options, OM_OPT_EMBED), "mean") == 0;
    request->embedding_size = model->description.hidden_size;
    request->embedding = om_alloc(request->embedding_size, sizeof *request->embedding);
    return request->embedding ? OMNI_OK : om_no_memory(error);
}

static omni_status prepare_scores(om_request *request, const omni_options *options,
                                  omni_error **error)
{
    size_t width = (size_t)(om_option_int(options, OM_OPT_PROMPT_LOGPROBS) + 1);
    if (!width)
        return OMNI_OK;
    request->score_width = width = OM_MIN(width, request->vocab_size + 1);
    request->scores = om_alloc(request->count, width * sizeof *request->scores);
    request->scored_tokens = om_alloc(request->count, width * sizeof *request->scored_tokens);
    return request->scores && request->scored_tokens ? OMNI_OK : om_no_memory(error);
}

static omni_status prepare(om_request *request, const omni_model *model, const int32_t *tokens,
                           size_t count, uint32_t index, const omni_options *options,
                           const om_reply_plan *plan, omni_error **error)
{
    if ((request->adapter = om_option_adapter(options)))
        om_retain(&request->adapter->refs);
    if (!om_reserve(&request->tokens, &request->capacity, count + 1, sizeof *tokens))
        return om_no_memory(error);
    memcpy(request->tokens, tokens, count * sizeof *tokens);
    request->count = request->prompt_count = count;
    if (strcmp(om_option_text(options, OM_OPT_EMBED), "none") != 0)
        return prepare_embedding(request, model, options, error);
    if (!index)
        OM_TRY(prepare_scores(request, options, error));
    request->max_tokens = (size_t)om_option_int(
        om_option_source(options, model->defaults, OM_OPT_MAX_TOKENS), OM_OPT_MAX_TOKENS);
    OM_TRY(read_stop_tokens(request, model, options, error));
    if (plan)
        OM_TRY(om_reply_create(plan, &request->reply, error));
    OM_TRY(
        om_sampler_create(model, options, plan ? plan->frame.data : NULL, &request->sampler, error));
    request->sequence = om_sampler_advance(request->sampler, index);
    if (model->tokenizer)
        return omni_decoder_create(model->tokenizer, tokens, count, options, &request->decoder,
                                   error);
    if (om_option_given(options, OM_OPT_STOP))
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "option stop needs a tokenizer, and the model has none; use stop_tokens");
    return OMNI_OK;
}

omni_status om_requests_create(const omni_model *model, const int32_t *tokens, size_t count,
                               size_t max_count, const omni_options *options,
                               const om_reply_plan *plan, om_requests *requests, omni_error **error)
{
    const omni_adapter *adapter = om_option_adapter(options);
    if (adapter && adapter->model != model)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "the adapter was loaded for another model");
    OM_TRY(om_check_ids("prompt", tokens, count, model->description.vocab_size, error));
    omni_status status = OMNI_OK;
    for (uint32_t i = 0; !status && i < om_option_int(options, OM_OPT_SEQUENCES); i++) {
        om_request *made = om_alloc(1, sizeof *made);
        if (!made) {
            status = om_no_memory(error);
            break;
        }
        TAILQ_INSERT_TAIL(requests, made, link);
        made->max_count = max_count;
        made->vocab_size = model->description.vocab_size;
        status = prepare(made, model, tokens, count, i, options, plan, error);
    }
    if (status)
        om_requests_free(requests);
    return status;
}

void om_requests_free(om_requests *requests)
{
    for (om_request *at = TAILQ_FIRST(requests), *next; at; at = next) {
        next = TAILQ_NEXT(at, link);
        om_request_free(at);
    }
}

void om_request_free(om_request *request)
{
    if (!request)
        return;
    omni_session_release(request->session);
    om_reply_free(request->reply);
    omni_decoder_release(request->decoder);
    omni_sampler_release(request->sampler);
    omni_adapter_release(request->adapter);
    om_lookup_free(&request->lookup);
    om_free(request->scores);
    om_free(request->scored_tokens);
    om_free(request->embedding);
    om_free(request->stop_tokens);
    om_free(request->tokens);
    om_free(request);
}
