/* From libmicrohttpd's callbacks to the routes. */
#include "server/params.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Parsing and tokenizing take many times a body's size, so those past this go one at a time. */
    LARGE_BODY = 1 << 16,
    /* A client that is still sending would miss its refusal, so this much more is read and dropped.
     */
    MAX_DROPPED = 1 << 26
};

static const route *const routes[] = {
    &chat_route,  &completions_route, &embeddings_route, &models_route,
    &model_route, &health_route,      &metrics_route,    NULL};

static const char *header(const exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static const route *find_route(const char *url)
{
    for (const route *const *each = routes; *each; each++) {
        const char *path = (*each)->path;
        if (strncmp(url, path, strlen(path) + !ends_with(path, "/")) == 0)
            return *each;
    }
    return NULL;
}

static void check_head(exchange *x, const char *method)
{
    const guard *rules = &x->server->guard;
    const char *host = header(x, MHD_HTTP_HEADER_HOST), *origin = header(x, MHD_HTTP_HEADER_ORIGIN);
    if (!guard_allows_host(rules, host))
        refuse(x, MHD_HTTP_FORBIDDEN, NULL, "host_not_allowed",
               "the server does not answer as %.200s; --allow-host adds names", host);
    if (!guard_allows_origin(rules, origin))
        refuse(x, MHD_HTTP_FORBIDDEN, NULL, "origin_not_allowed",
               "the server does not answer pages of %.200s; --allow-origin adds some", origin);
    if (strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0) /* a browser asks leave, and sends no key */
        return;
    x->route = find_route(x->url);
    if (!(x->route && x->route->is_public) &&
        !guard_allows_key(rules, header(x, MHD_HTTP_HEADER_AUTHORIZATION)))
        refuse(x, MHD_HTTP_UNAUTHORIZED, NULL, "invalid_api_key",
               "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\"");
    if (!x->route)
        refuse(x, MHD_HTTP_NOT_FOUND, NULL, "unknown_url", "there is nothing at %.200s", x->url);
    else if (strcmp(strcmp(method, "HEAD") == 0 ? "GET" : method, x->route->method) != 0)
        refuse(x, MHD_HTTP_METHOD_NOT_ALLOWED, NULL, NULL, "%s takes %s", x->route->path,
               x->route->method);
    if (x->server->draining)
        refuse(x, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, "shutting_down", "the server is shutting down");
}

/* Returns whether so much is still worth reading. */
static bool check_size(exchange *x, uint64_t size)
{
    if (size > x->server->max_body)
        refuse(x, MHD_HTTP_CONTENT_TOO_LARGE, NULL, "body_too_large",
               "the body is past the limit of %zu bytes; --max-body sets another",
               x->server->max_body);
    return size <= x->server->max_body + MAX_DROPPED;
}

static void admit(exchange *x)
{
    server *self = x->server;
    if (self->admitted++ >= self->max_requests) {
        self->admitted--;
        refuse(x, MHD_HTTP_TOO_MANY_REQUESTS, NULL, "queue_full",
               "the queue is full at %u requests; --max-requests sets another limit",
               self->max_requests);
        return;
    }
    x->admitted = true;
    bool large = x->body.length > LARGE_BODY;
    if (large)
        pthread_mutex_lock(&self->large_body);
    json_object *body = params_parse(x);
    if (body)
        x->route->submit(x, body);
    json_object_put(body);
    free(x->body.data);
    x->body = (bytes){0};
    if (large)
        pthread_mutex_unlock(&self->large_body);
}

static struct MHD_Response *preflight(const exchange *x)
{
    struct MHD_Response *response = text_response("text/plain", "", 0);
    const char *wanted = header(x, "Access-Control-Request-Headers");
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
    if (wanted)
        MHD_add_response_header(response, "Access-Control-Allow-Headers", wanted);
    return response;
}

static enum MHD_Result respond(exchange *x)
{
    struct MHD_Response *response = NULL;
    if (!x->status && x->route && x->route->submit)
        admit(x);
    if (!x->status)
        response = x->route ? x->route->respond(x) : preflight(x);
    if (x->status)
        response = json_response(json_object_get(x->refusal));
    if (!response)
        return MHD_NO;

    const char *origin = header(x, MHD_HTTP_HEADER_ORIGIN);
    if (origin && guard_allows_origin(&x->server->guard, origin))
        MHD_add_response_header(response, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    if (x->server->guard.origins)
        MHD_add_response_header(response, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ORIGIN);
    if (x->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (x->status == MHD_HTTP_METHOD_NOT_ALLOWED && x->route)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, x->route->method);
    if (x->status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    unsigned status = x->status ? x->status : MHD_HTTP_OK;
    x->server->responses[status]++;
    enum MHD_Result result = MHD_queue_response(x->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called for the headers, for each part of the body, and once more at its end. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *data,
                                  size_t *size, void **slot)
{
    (void)version;
    exchange *x = *slot;
    if (!x) {
        *slot = x = must(malloc(sizeof *x));
        *x = (exchange){.server = user, .connection = connection, .url = url};
        x->server->exchanges++;
        check_head(x, method);
        const char *declared = header(x, MHD_HTTP_HEADER_CONTENT_LENGTH);
        bool readable = check_size(x, declared ? strtoull(declared, NULL, 10) : 0);
        return !readable || (x->status && header(x, MHD_HTTP_HEADER_EXPECT)) ? respond(x) : MHD_YES;
    }
    if (!*size)
        return respond(x);
    x->received += *size;
    if (!check_size(x, x->received))
        return MHD_NO;
    if (!x->status)
        bytes_add(&x->body, data, *size);
    *size = 0;
    return MHD_YES;
}

static void on_end(void *user, struct MHD_Connection *connection, void **slot,
                   enum MHD_RequestTerminationCode reason)
{
    (void)connection, (void)reason;
    server *self = user;
    exchange *x = *slot;
    if (!x)
        return;
    *slot = NULL;
    self->admitted -= x->admitted;
    job_close(x->job);
    if (x->state)
        x->free_state(x->state);
    omni_options_release(x->options);
    json_object_put(x->refusal);
    free(x->body.data);
    free(x);
    self->exchanges--;
}

void server_start(server *self, int listener)
{
    self->started = time(NULL);
    self->listener = listener;
    self->engine = engine_start(self->generator);
    pthread_mutex_init(&self->large_body, NULL);
    self->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, self, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED, on_end,
        self, MHD_OPTION_CONNECTION_LIMIT, self->max_connections, MHD_OPTION_CONNECTION_TIMEOUT,
        self->timeout, MHD_OPTION_THREAD_STACK_SIZE, (size_t)1 << 21, MHD_OPTION_END);
    if (!self->daemon)
        die("cannot start the HTTP server");
}

void server_drain(server *self)
{
    self->draining = true;
    MHD_quiesce_daemon(self->daemon);
    shutdown(self->listener, SHUT_RDWR); /* it may be closed only after the daemon has stopped */
}

void server_stop(server *self)
{
    MHD_stop_daemon(self->daemon);
    close(self->listener);
    engine_stop(self->engine);
    pthread_mutex_destroy(&self->large_body);
}
