#include "server/exchange.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A message may quote a header, or end inside a character. JSON has to be UTF-8 all the same. */
static json_object *new_message(char *text)
{
    bool valid = is_utf8(text, strlen(text));
    for (char *at = text; *at && !valid; at++)
        if (*at & 0x80)
            *at = '?';
    return new_text(text);
}

void refuse(exchange *x, unsigned status, const char *param, const char *code, const char *pattern,
            ...)
{
    if (x->status)
        return;
    char message[1024];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(message, sizeof message, pattern, arguments);
    va_end(arguments);
    x->status = status;
    x->refusal = new_object();
    json_object *error = put(x->refusal, "error", new_object());
    put(error, "message", new_message(message));
    put(error, "type",
        new_text(status >= MHD_HTTP_INTERNAL_SERVER_ERROR ? "server_error"
                 : status == MHD_HTTP_TOO_MANY_REQUESTS   ? "rate_limit_error"
                                                          : "invalid_request_error"));
    put(error, "param", new_text(param));
    put(error, "code", new_text(code));
}

static void refuse_for(exchange *x, const char *param, omni_status cause, const char *message)
{
    bool too_long = cause == OMNI_ERROR_CONTEXT_FULL || cause == OMNI_ERROR_CACHE_FULL;
    refuse(x, is_server_error(cause) ? MHD_HTTP_INTERNAL_SERVER_ERROR : MHD_HTTP_BAD_REQUEST, param,
           too_long ? "context_length_exceeded" : NULL, "%s", message);
}

bool accept_result(exchange *x, const char *param, omni_error *error)
{
    if (!error)
        return true;
    refuse_for(x, param, omni_error_status(error), omni_error_message(error));
    omni_error_release(error);
    return false;
}

void check_ending(exchange *x, const delta *news)
{
    if (news->stop == OMNI_STOP_ERROR)
        refuse_for(x, NULL, news->cause, news->failure);
    else if (news->stop == OMNI_STOP_CANCELLED)
        refuse(x, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, "shutting_down", "the server is shutting down");
}

void refuse_scores(exchange *x)
{
    refuse(x, MHD_HTTP_BAD_REQUEST, "logprobs", "too_many_logprobs",
           "the response is past the limit of %d log probabilities that wait to be sent", MAX_SCORES);
}

bool exchange_open_job(exchange *x, size_t count, bool streams)
{
    if (!x->status)
        x->job = job_open(x->server->engine, count, streams);
    if (!x->job)
        refuse(x, MHD_HTTP_SERVICE_UNAVAILABLE, NULL, NULL, "the server has too many open files");
    return x->job;
}

bool exchange_wait(exchange *x)
{
    int socket =
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    bool present = job_wait(x->job, socket);
    /* Turning the timeout off and on restarts it. */
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, x->server->timeout);
    if (job_has_overflowed(x->job))
        refuse_scores(x);
    return present;
}
