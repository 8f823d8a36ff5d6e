/* Requests to the hub. */
#ifndef TOOLS_HUB_HTTP_H
#define TOOLS_HUB_HTTP_H

#include <curl/curl.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct http_client {
    CURL *curl;
    char *endpoint;
    bool has_token, hurried;
    long wait;                     /* seconds for which the last answer asked */
    char problem[CURL_ERROR_SIZE]; /* why the last request failed */
} http_client;

enum { HTTP_FIELD = 160 };

/* What the hub says of a file. A header that was not sent is empty. */
typedef struct http_file {
    long status; /* 0 if nothing answered */
    char commit[HTTP_FIELD], etag[HTTP_FIELD], error_code[HTTP_FIELD];
    int64_t size; /* or -1 */
} http_file;

typedef enum http_result {
    HTTP_DONE,
    HTTP_BROKEN,   /* another try may get further */
    HTTP_NO_RANGE, /* the server cannot resume */
    HTTP_FAILED,
} http_result;

/* One that is `hurried` soon gives up on a silent network, and waits for no rate limit. */
void http_open(http_client *client, bool hurried);
void http_close(http_client *client);
/* The caller frees it. */
char *http_url(const http_client *client, const char *name, const char *revision, const char *file);
http_file http_describe(http_client *client, const char *url);
/* The body of a small answer, for the caller to free; or NULL, and the status in `failure`. */
char *http_text(http_client *client, const char *url, http_file *failure);
/* Appends to `fd`, which holds the first `offset` bytes, up to `size` unless that is -1. */
http_result http_fetch(http_client *client, const char *url, const char *label, int fd,
                       int64_t offset, int64_t size);
/* Pauses after the n-th failure in a row, from 1, or gives false when it is time to give up. */
bool http_back_off(const http_client *client, int failures);

#endif
