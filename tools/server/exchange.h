/* One HTTP request and its response. */
#ifndef TOOLS_SERVER_EXCHANGE_H
#define TOOLS_SERVER_EXCHANGE_H

#include "server/response.h"
#include "server/server.h"

typedef struct exchange exchange;

typedef struct route {
    const char *method, *path; /* a path that ends in "/" takes any name after it */
    bool is_public;            /* it needs no key */
    /* For a POST: checks the body, and submits its job or refuses. */
    void (*submit)(exchange *x, json_object *body);
    /* The response, which may take long. NULL after a refusal, or when the client has gone. */
    struct MHD_Response *(*respond)(exchange *x);
} route;

extern const route chat_route, completions_route, embeddings_route, models_route, model_route,
    health_route, metrics_route;

struct exchange {
    server *server;
    struct MHD_Connection *connection;
    const route *route;
    const char *url;
    bytes body;
    size_t received;
    size_t prompt_tokens; /* submitted so far, counted for each choice */
    bool admitted;
    unsigned status;      /* of the first refusal, or 0 */
    json_object *refusal; /* its error object */
    omni_options *options;
    job *job;
    void *state; /* the route's */
    void (*free_state)(void *state);
};

/* The first refusal is the response, and later ones do nothing, so that one look at `status` serves a
 * run of checks. `param` and `code` may be NULL. */
void refuse(exchange *x, unsigned status, const char *param, const char *code, const char *pattern,
            ...) PRINTF(5);
#define refuse_param(x, param, ...) refuse(x, MHD_HTTP_BAD_REQUEST, param, NULL, __VA_ARGS__)
/* Refuses with the library's error and releases it. Returns whether there was none. */
bool accept_result(exchange *x, const char *param, omni_error *error);
/* Refuses if a sequence ended in a failure, or was cancelled. */
void check_ending(exchange *x, const delta *news);
/* For more than MAX_SCORES. */
void refuse_scores(exchange *x);

/* Opens `job`, unless the request is refused. Returns whether it did. */
bool exchange_open_job(exchange *x, size_t count, bool streams);
/* As job_wait. The time does not count as the client's silence. It may refuse the request. */
bool exchange_wait(exchange *x);

#endif
