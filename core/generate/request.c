#include "generate/request.h"

#include "api/options.h"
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

static omni_status prepare(om_request *request, const omni_model *model, const int32_t *tokens,
                           size_t count, const omni_options *options, omni_error **error)
{
    OM_TRY(om_check_ids("prompt", tokens, count, request->vocab_size, error));
    if (!om_reserve(&request->tokens, &request->capacity, count + 1, sizeof *tokens))
        return om_no_memory(error);
    memcpy(request->tokens, tokens, count * sizeof *tokens);
    request->count = request->prompt_count = count;
    request->max_tokens = (size_t)om_option_int(
        om_option_source(options, model->defaults, OM_OPT_MAX_TOKENS), OM_OPT_MAX_TOKENS);
    OM_TRY(read_stop_tokens(request, model, options, error));
    OM_TRY(omni_sampler_create(model, options, &request->sampler, error));
    if (model->tokenizer)
        return omni_decoder_create(model->tokenizer, tokens, count, options, &request->decoder,
                                   error);
    if (om_option_given(options, OM_OPT_STOP))
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "option stop needs a tokenizer, and the model has none; use stop_tokens");
    return OMNI_OK;
}

omni_status om_request_create(const omni_model *model, const int32_t *tokens, size_t count,
                              size_t max_count, const omni_options *options, om_request **request,
                              omni_error **error)
{
    om_request *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->max_count = max_count;
    made->vocab_size = model->description.vocab_size;
    omni_status status = prepare(made, model, tokens, count, options, error);
    if (status)
        om_request_free(made);
    else
        *request = made;
    return status;
}

void om_request_free(om_request *request)
{
    if (!request)
        return;
    omni_session_release(request->session);
    omni_decoder_release(request->decoder);
    omni_sampler_release(request->sampler);
    om_free(request->stop_tokens);
    om_free(request->tokens);
    om_free(request);
}

static bool is_stop_token(const om_request *request, int32_t token)
{
    for (size_t i = 0; i < request->stop_token_count; i++)
        if (request->stop_tokens[i] == token)
            return true;
    return false;
}

static int32_t limit_reached(const om_request *request)
{
    if (request->count - request->prompt_count >= request->max_tokens)
        return OMNI_STOP_LENGTH;
    return request->count >= request->max_count ? OMNI_STOP_CONTEXT : OMNI_STOP_NONE;
}

/* Gives the event the text of `token`, or for -1 the text that was held back. */
static omni_status decode(om_request *request, int32_t token, omni_event *event, omni_error **error)
{
    if (!request->decoder)
        return OMNI_OK;
    omni_status status =
        omni_decoder_push(request->decoder, token, &event->text, &event->length, error);
    if (status) {
        omni_decoder_release(request->decoder);
        request->decoder = NULL;
    } else if (!request->stop && omni_decoder_stopped(request->decoder)) {
        request->stop = OMNI_STOP_STRING;
    }
    return status;
}

static omni_status generate(om_request *request, om_row *row, omni_event *event, omni_error **error)
{
    const float *logits;
    int32_t token;
    if (!om_reserve(&request->tokens, &request->capacity, request->count + 1, sizeof token))
        return om_no_memory(error);
    OM_TRY(omni_session_logits(request->session, &logits, error));
    OM_TRY(om_sample(request->sampler, row, logits, request->vocab_size, request->tokens,
                     request->count, request->prompt_count, &token, error));
    if (is_stop_token(request, token))
        request->stop = OMNI_STOP_TOKEN;
    else
        OM_TRY(decode(request, token, event, error));
    request->tokens[request->count++] = token;
    if (!request->stop)
        request->stop = limit_reached(request);
    return OMNI_OK;
}

bool om_request_has_event(const om_request *request)
{
    return request->stop || request->cancelled || request->progressed ||
           request->fed == request->count;
}

omni_status om_request_event(om_request *request, om_row *row, omni_event *event, omni_error **error)
{
    if (!request->stop && request->cancelled)
        request->stop = OMNI_STOP_CANCELLED;
    *event = (omni_event){.request = request, .text = ""};
    omni_status status = OMNI_OK;
    if (request->stop) {
        event->kind = OMNI_EVENT_END;
        status = decode(request, -1, event, error);
    } else if (request->progressed) {
        event->kind = OMNI_EVENT_PROMPT;
        request->progressed = false;
        if (request->fed == request->count)
            request->stop = limit_reached(request);
    } else {
        event->kind = OMNI_EVENT_TOKEN;
        status = generate(request, row, event, error);
    }
    if (status)
        request->stop = OMNI_STOP_ERROR;
    return status;
}
