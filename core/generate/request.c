#include "generate/request.h"

#include "cache/cache.h"

#include <math.h>

/* ---- Rows from a step ---- */

bool om_request_is_generating(const om_request *request)
{
    return request->session && request->fed >= request->prompt_count &&
           request->fed + 1 == request->count;
}

size_t om_request_reusable(const om_request *request)
{
    bool every_row = request->scores || request->mean;
    return every_row && request->taken < request->prompt_count ? request->taken : request->count - 1;
}

void om_request_take_hidden(om_request *request, size_t slot, const float *hidden)
{
    float *sums = request->embedding, count = request->mean ? (float)request->count : 1;
    for (size_t i = 0; i < request->embedding_size; i++)
        sums[i] += hidden[i];
    for (size_t i = 0; slot + 1 == request->count && i < request->embedding_size; i++) {
        sums[i] /= count;
        request->not_finite |= !isfinite(sums[i]);
    }
    request->taken = slot + 1;
}

void om_request_take_logits(om_request *request, om_row *row, size_t slot, om_logits logits)
{
    size_t next = slot + 1, width = request->score_width;
    if (next == request->count)
        request->logits = logits;
    else
        request->not_finite |=
            !om_logprobs(row, logits.values, request->vocab_size, request->tokens[next], width,
                         request->scored_tokens + next * width, request->scores + next * width);
    request->taken = next;
}

void om_request_drop_draft(om_request *request)
{
    if (request->ahead)
        om_session_truncate(request->session, request->fed);
    request->ahead = 0;
}

/* The token that was just chosen is the drafted one, so its row is there already. */
static void accept_guess(om_request *request)
{
    om_logits *logits = &request->logits;
    logits->values += logits->tokens ? logits->count : request->vocab_size;
    if (logits->tokens)
        logits->tokens += logits->count;
    request->fed++;
    request->ahead--;
    request->accepted++;
}

/* ---- Events ---- */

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
    omni_status status = request->reply ? om_reply_decode(request->reply, request->decoder, token,
                                                          &event->text, &event->length, error)
                                        : omni_decoder_push(request->decoder, token, &event->text,
                                                            &event->length, error);
    if (status) {
        omni_decoder_release(request->decoder);
        request->decoder = NULL;
    } else if (!request->stop &&
               (omni_decoder_stopped(request->decoder) || om_reply_is_complete(request->reply))) {
        request->stop = OMNI_STOP_STRING;
    }
    return status;
}

static omni_status generate(om_request *request, om_row *row, omni_event *event, omni_error **error)
{
    int32_t token;
    if (!om_reserve(&request->tokens, &request->capacity, request->count + 1 + OM_MOST_DRAFT,
                    sizeof token))
        return om_no_memory(error);
    OM_TRY(om_sample(request->sampler, row, request->logits, request->vocab_size, request->tokens,
                     request->count, request->prompt_count, &token, error));
    if (token == OMNI_NONE) { /* its row is computed again, for more of its logits */
        om_session_truncate(request->session, --request->fed);
        request->ahead = 0;
        request->misses++;
        event->kind = 0;
        return OMNI_OK;
    }
    if (is_stop_token(request, token))
        request->stop = OMNI_STOP_TOKEN;
    else
        OM_TRY(decode(request, token, event, error));
    bool guessed = request->ahead && request->tokens[request->count] == token;
    request->tokens[request->count++] = token;
    if (!request->stop)
        request->stop = limit_reached(request);
    if (guessed && !request->stop)
        accept_guess(request);
    else
        om_request_drop_draft(request);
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
    om_reply_forget(request->reply);
    omni_status status = OMNI_OK;
    if (request->stop) {
        event->kind = OMNI_EVENT_END;
        status = decode(request, -1, event, error);
    } else if (request->progressed) {
        event->kind = OMNI_EVENT_PROMPT;
        request->progressed = false;
        if (request->not_finite)
            status = om_fail(error, OMNI_ERROR_NUMERIC, "the prompt's results hold NaN or infinity");
        else if (request->fed == request->count)
            request->stop = limit_reached(request);
    } else {
        event->kind = OMNI_EVENT_TOKEN;
        status = generate(request, row, event, error);
    }
    if (status)
        request->stop = OMNI_STOP_ERROR;
    return status;
}
