/* One HTTP request and its response. */
#ifndef TOOLS_SERVER_EXCHANGE_H
#define TOOLS_SERVER_EXCHANGE_H

#include "server/server.h"

#include <microhttpd.h>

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

/* Opens `job`, unless the request is refused. Returns whether it did. */
bool exchange_open_job(exchange *x, size_t count, bool streams);
/* As job_wait. The time does not count as the client's silence. */
bool exchange_wait(exchange *x);

/* ---- Building JSON. Each takes over the values that it is given ---- */

json_object *new_object(void);
json_object *new_array(void);
json_object *new_text(const char *text);
json_object *new_bytes(bytes text);
json_object *new_int(int64_t value);
json_object *new_float(float value);
/* These return `value`, which may be NULL for null. `key` has to outlive the object. */
json_object *put(json_object *object, const char *key, json_object *value);
json_object *push(json_object *array, json_object *value);
/* Lasts as long as `value`. */
const char *json_text(json_object *value, size_t *length);

struct MHD_Response *text_response(const char *type, const char *text, size_t length);
struct MHD_Response *json_response(json_object *value);

#endif
