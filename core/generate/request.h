/* One sequence of a request: its tokens, and the events that it owes. Only the pulling thread touches
 * one that is submitted, but for `cancelled`. */
#ifndef OM_GENERATE_REQUEST_H
#define OM_GENERATE_REQUEST_H

#include "generate/lookup.h"
#include "reply/reply.h"
#include "sampling/sampler.h"

#include <sys/queue.h>

/* A window keeps the pages for a rewind of this many tokens and one more. */
enum { OM_MOST_DRAFT = 15 };

/* Guesses at a request's tokens from `first` on. */
typedef struct om_draft {
    size_t first, count;
    size_t chosen; /* the leading ones that are worth a row */
    om_guess guesses[OM_MOST_DRAFT];
    float chances[OM_MOST_DRAFT]; /* that each is right, with all before it */
} om_draft;

typedef struct om_request {
    TAILQ_ENTRY(om_request) link;
    int64_t id; /* the sequences of one request share it, and are neighbours in the queue */
    uint32_t sequence;
    atomic_bool cancelled;

    int32_t *tokens; /* the prompt, then the output; past `count`, a draft */
    size_t count, capacity, prompt_count;
    size_t max_tokens, max_count;
    int32_t *stop_tokens;
    size_t stop_token_count;
    size_t vocab_size;
    omni_adapter *adapter; /* or NULL */
    omni_sampler *sampler;
    omni_decoder *decoder; /* NULL without a tokenizer, and after it has failed */
    om_reply *reply;       /* NULL unless it is a chat request */

    /* Results of the prompt, each NULL unless it was asked for. */
    float *scores; /* [prompt_count, score_width] log probabilities, of `scored_tokens` */
    int32_t *scored_tokens;
    size_t score_width;
    float *embedding;
    size_t embedding_size;
    bool mean;
    size_t taken; /* the leading tokens whose rows have gone into them */
    bool not_finite;

    omni_session *session; /* NULL while it waits for pages */
    bool started;          /* it has had a session */
    size_t fed;            /* tokens in the session; at `count`, the logits are ready */
    size_t reused;         /* tokens of the prompt that it did not have to compute */
    size_t junction;       /* where it parts from a prefix that a window had left behind, or 0 */
    om_logits logits;
    uint32_t misses; /* how often the best few logits were too few */
    bool progressed; /* it owes OMNI_EVENT_PROMPT */
    int32_t stop;    /* once set, it owes OMNI_EVENT_END and nothing else */

    om_lookup lookup;
    om_draft draft;
    size_t ahead; /* drafted tokens in the session past `fed`; their rows follow `logits` */
    size_t drafted, accepted;
} om_request;

typedef TAILQ_HEAD(om_requests, om_request) om_requests;

/* A view of its request, which does not change until the next pull. */
struct omni_event {
    const om_request *request;
    int32_t kind;
    const char *text;
    size_t length;
};

/* ---- submit.c ---- */

/* Checks and copies the prompt and the options, and adds each sequence to the empty `requests`. None
 * grows past `max_count`. */
omni_status om_requests_create(const omni_model *model, const int32_t *tokens, size_t count,
                               size_t max_count, const omni_options *options,
                               const om_reply_plan *plan, om_requests *requests, omni_error **error);
void om_requests_free(om_requests *requests);
void om_request_free(om_request *request);

/* ---- request.c ---- */

/* Whether all that it lacks is the row of the token that it generated last. */
bool om_request_is_generating(const om_request *request);
/* How many of its leading tokens need only K and V, and no output row. */
size_t om_request_reusable(const om_request *request);
/* Take the output row of the token in `slot`. */
void om_request_take_hidden(om_request *request, size_t slot, const float *hidden);
void om_request_take_logits(om_request *request, om_row *row, size_t slot, om_logits logits);

/* Takes the rest of the draft out of the session. */
void om_request_drop_draft(om_request *request);

/* False when the request can go no further without a step. */
bool om_request_has_event(const om_request *request);
/* Makes the event that it has, whose kind is 0 if it needs a step after all. After a failure the next
 * one is its end, with OMNI_STOP_ERROR. */
omni_status om_request_event(om_request *request, om_row *row, omni_event *event, omni_error **error);

#endif
