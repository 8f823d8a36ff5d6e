#include "generate/request.h"

int64_t omni_event_get(const omni_event *event, int32_t field)
{
    if (!event)
        return -1;
    const om_request *request = event->request;
    switch (field) {
    case OMNI_FIELD_KIND:
        return event->kind;
    case OMNI_FIELD_REQUEST:
        return request->id;
    case OMNI_FIELD_TOKEN:
        return event->kind == OMNI_EVENT_TOKEN ? request->tokens[request->count - 1] : -1;
    case OMNI_FIELD_STOP:
        return event->kind == OMNI_EVENT_END ? request->stop : OMNI_STOP_NONE;
    case OMNI_FIELD_PROMPT_TOKENS:
        return (int64_t)request->prompt_count;
    case OMNI_FIELD_PROMPT_DONE:
        return (int64_t)OM_MIN(request->fed, request->prompt_count);
    case OMNI_FIELD_PROMPT_REUSED:
        return (int64_t)request->reused;
    case OMNI_FIELD_GENERATED_TOKENS:
        return (int64_t)(request->count - request->prompt_count);
    case OMNI_FIELD_SEQUENCE:
        return request->sequence;
    case OMNI_FIELD_DRAFTED_TOKENS:
        return (int64_t)request->drafted;
    case OMNI_FIELD_ACCEPTED_TOKENS:
        return (int64_t)request->accepted;
    default:
        return -1;
    }
}

const char *omni_event_text(const omni_event *event, size_t *length)
{
    if (length)
        *length = event ? event->length : 0;
    return event ? event->text : "";
}

size_t omni_event_logprobs(const omni_event *event, const int32_t **tokens, const float **logprobs)
{
    bool sampled = event && event->kind == OMNI_EVENT_TOKEN;
    return omni_sampler_logprobs(sampled ? event->request->sampler : NULL, tokens, logprobs);
}

size_t omni_event_prompt_logprobs(const omni_event *event, size_t index, const int32_t **tokens,
                                  const float **logprobs)
{
    const om_request *request = event ? event->request : NULL;
    bool scored = request && request->scores && !request->not_finite && index &&
                  index < request->prompt_count && index <= request->taken;
    size_t width = scored ? request->score_width : 0;
    if (tokens)
        *tokens = scored ? request->scored_tokens + index * width : NULL;
    if (logprobs)
        *logprobs = scored ? request->scores + index * width : NULL;
    return width;
}

const float *omni_event_embedding(const omni_event *event, size_t *size)
{
    bool ready = event && event->kind == OMNI_EVENT_END && event->request->stop == OMNI_STOP_LENGTH;
    if (size)
        *size = ready ? event->request->embedding_size : 0;
    return ready ? event->request->embedding : NULL;
}
