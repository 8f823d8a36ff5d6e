/* One request: its tokens, and the events that it owes. Only the pulling thread touches a submitted
 * request, but for `cancelled`. */
#ifndef OM_GENERATE_REQUEST_H
#define OM_GENERATE_REQUEST_H

#include "sampling/row.h"

#include <sys/queue.h>

typedef struct om_request {
    TAILQ_ENTRY(om_request) link;
    int64_t id;
    atomic_bool cancelled;

    int32_t *tokens; /* the prompt, then the output */
    size_t count, capacity, prompt_count;
    size_t max_tokens, max_count;
    int32_t *stop_tokens;
    size_t stop_token_count;
    size_t vocab_size;
    omni_sampler *sampler;
    omni_decoder *decoder; /* NULL without a tokenizer, and after it has failed */

    omni_session *session; /* NULL while it waits for pages */
    size_t fed;            /* tokens in the session; at `count`, the logits are ready */
    size_t reused;         /* tokens of the prompt that it did not have to compute */
    bool progressed;       /* it owes OMNI_EVENT_PROMPT */
    int32_t stop;          /* once set, it owes OMNI_EVENT_END and nothing else */
} om_request;

typedef TAILQ_HEAD(om_requests, om_request) om_requests;

/* A view of its request, which does not change until the next pull. */
struct omni_event {
    const om_request *request;
    int32_t kind;
    const char *text;
    size_t length;
};

/* Checks and copies the prompt and the options. The sequence never grows past `max_count`. */
omni_status om_request_create(const omni_model *model, const int32_t *tokens, size_t count,
                              size_t max_count, const omni_options *options, om_request **request,
                              omni_error **error);
void om_request_free(om_request *request);

/* False when the request can go no further without a step. */
bool om_request_has_event(const om_request *request);
/* Makes the event that it has. After a failure the next one is its end, with OMNI_STOP_ERROR. */
omni_status om_request_event(om_request *request, om_row *row, omni_event *event, omni_error **error);

#endif
