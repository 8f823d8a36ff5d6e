#include "hub/http.h"

#include "hub/cache.h"
#include "report.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- The connection ---- */

static char *read_token(void)
{
    if (is_on(setting("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return format("%s", "");
    const char *given = either_setting("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    OWNED char *path = cache_home_path(setting("HF_TOKEN_PATH"), "token");
    OWNED char *text = given                     ? format("%s", given)
                       : access(path, R_OK) == 0 ? read_file(path, &(size_t){0})
                                                 : format("%s", "");
    const char *start = text + strspn(text, " \t\r\n");
    return must(strndup(start, strcspn(start, " \t\r\n")));
}

/* Gives up on a transfer that has been silent for as many seconds as `variable` says. */
static void set_patience(CURL *curl, const char *variable)
{
    enum { USUAL = 30, MOST = 3600 };
    long seconds = setting(variable) ? strtol(setting(variable), NULL, 10) : 0;
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     seconds < 1      ? (long)USUAL
                     : seconds > MOST ? (long)MOST
                                      : seconds);
}

void http_open(http_client *client, bool hurried)
{
    client->hurried = hurried;
    const char *endpoint = setting("HF_ENDPOINT") ? setting("HF_ENDPOINT") : "https://huggingface.co";
    client->endpoint = format("%s", endpoint);
    while (ends_with(client->endpoint, "/"))
        client->endpoint[strlen(client->endpoint) - 1] = '\0';
    bool plain = strncasecmp(endpoint, "http://", strlen("http://")) == 0;
    if (!plain && strncasecmp(endpoint, "https://", strlen("https://")) != 0)
        die("HF_ENDPOINT must start with https:// or http://");

    CURL *curl = client->curl = must(curl_easy_init());
    OWNED char *agent = format("omni/%s", omni_version());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->problem);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, plain ? "http,https" : "https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, hurried ? 2L : 15L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

    /* In rising order of precedence. */
    static const char *const bundles[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"};
    for (size_t i = 0; i < sizeof bundles / sizeof *bundles; i++)
        if (setting(bundles[i]))
            curl_easy_setopt(curl, CURLOPT_CAINFO, setting(bundles[i]));
    if (setting("SSL_CERT_DIR"))
        curl_easy_setopt(curl, CURLOPT_CAPATH, setting("SSL_CERT_DIR"));

    /* libcurl sends it only to the scheme, host and port of a request's first URL. */
    OWNED char *token = read_token();
    client->has_token = *token;
    if (*token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
}

void http_close(http_client *client)
{
    curl_easy_cleanup(client->curl);
    free(client->endpoint);
}

char *http_url(const http_client *client, const char *name, const char *revision, const char *file)
{
    char *url = format("%s/%s/resolve/%s", client->endpoint, name, revision);
    OWNED char *parts = format("%s", file);
    for (char *rest = parts, *part; (part = strsep(&rest, "/"));) {
        char *escaped = must(curl_easy_escape(client->curl, part, 0));
        OWNED char *shorter = url;
        url = format("%s/%s", shorter, escaped);
        curl_free(escaped);
    }
    return url;
}

bool http_back_off(const http_client *client, int failures)
{
    enum { MOST_FAILURES = 4, FIRST_PAUSE_MICROSECONDS = 250000, LONGEST_WAIT = 600 };
    if (failures >= MOST_FAILURES || client->wait > (client->hurried ? 0 : LONGEST_WAIT))
        return false;
    if (client->wait) {
        note("the hub asks for a pause of %ld s", client->wait);
        sleep((unsigned)client->wait);
    }
    usleep(FIRST_PAUSE_MICROSECONDS << (failures - 1));
    return true;
}

/* Of the last response; empty if it had none. It lasts until the next call. */
static const char *last_header(CURL *curl, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) ? "" : found->value;
}

/* The hub's own limits come as `RateLimit: "resolvers";r=REMAINING;t=SECONDS`. */
static long asked_wait(CURL *curl)
{
    char text[10];
    bool used_up = sscanf(last_header(curl, "RateLimit"), "%*[^;]; r = 0 ; t = %9[0-9]", text) == 1;
    long seconds = strtol(used_up ? text : last_header(curl, "Retry-After"), NULL, 10);
    return seconds > 0 ? seconds : 0;
}

static void note_status(http_client *client, long status)
{
    const char *message = last_header(client->curl, "X-Error-Message");
    snprintf(client->problem, sizeof client->problem, "the server answered HTTP %ld%s%s", status,
             *message ? ": " : "", message);
    for (char *at = client->problem; *at; at++) /* it goes to a terminal */
        if (!isprint((unsigned char)*at))
            *at = '?';
}

static CURLcode perform(http_client *client, const char *url, long *status)
{
    curl_easy_setopt(client->curl, CURLOPT_URL, url);
    CURLcode code = curl_easy_perform(client->curl);
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, status);
    client->wait = *status >= 400 ? asked_wait(client->curl) : 0;
    if (*status >= 400 || !code)
        note_status(client, *status);
    else if (!*client->problem)
        snprintf(client->problem, sizeof client->problem, "%s", curl_easy_strerror(code));
    return code;
}

static bool is_passing(CURLcode code, long status)
{
    return status == 408 || status == 429 || status >= 500 || code == CURLE_PARTIAL_FILE ||
           code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING ||
           code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

/* ---- Asking about a file ---- */

/* The hub redirects a small file within itself, and a large one to a store whose ETag is not the
 * file's hash. So the X-Linked headers of a redirect outrank the final response's own. */
typedef struct {
    http_file file;
    char linked_etag[HTTP_FIELD], linked_size[HTTP_FIELD];
    bool enough;
} headers;

/* Keeps the value if the line is the named header, without an ETag's quotes and weakness mark. */
static void take_header(const char *line, const char *name, char *value)
{
    if (strncasecmp(line, name, strlen(name)) != 0)
        return;
    line += strlen(name) + strspn(line + strlen(name), " \t");
    line += strncmp(line, "W/", 2) ? 0 : 2;
    line += *line == '"';
    snprintf(value, HTTP_FIELD, "%.*s", (int)strcspn(line, "\"\r\n"), line);
}

static size_t on_header(char *data, size_t one, size_t length, void *user)
{
    (void)one;
    headers *seen = user;
    OWNED char *line = must(strndup(data, length));
    if (strncmp(line, "HTTP/", strlen("HTTP/")) == 0)
        *seen->file.etag = '\0';
    take_header(line, "etag:", seen->file.etag);
    take_header(line, "x-repo-commit:", seen->file.commit);
    take_header(line, "x-error-code:", seen->file.error_code);
    take_header(line, "x-linked-etag:", seen->linked_etag);
    take_header(line, "x-linked-size:", seen->linked_size);
    bool is_last = *line == '\r' || *line == '\n';
    seen->enough = is_last && *seen->linked_etag && *seen->linked_size;
    return seen->enough ? 0 : length; /* 0 stops before the redirect is followed */
}

http_file http_describe(http_client *client, const char *url)
{
    CURL *curl = client->curl;
    headers seen;
    set_patience(curl, "HF_HUB_ETAG_TIMEOUT");
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)0);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &seen);
    CURLcode code;
    int failures = 0;
    do {
        seen = (headers){0};
        code = perform(client, url, &seen.file.status);
    } while (is_passing(code, seen.file.status) && http_back_off(client, ++failures));
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, NULL);

    if (seen.file.status < 400 && (code || seen.enough))
        seen.file.status = seen.enough ? 200 : 0;
    curl_off_t length = -1;
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    seen.file.size = *seen.linked_size ? strtoll(seen.linked_size, NULL, 10) : length;
    if (*seen.linked_etag)
        memcpy(seen.file.etag, seen.linked_etag, HTTP_FIELD);
    return seen.file;
}

/* ---- Fetching a small answer ---- */

static size_t on_text(char *data, size_t one, size_t length, void *stream)
{
    enum { MOST_BYTES = 64 << 20 };
    return ftell(stream) > MOST_BYTES ? 0 : fwrite(data, one, length, stream);
}

char *http_text(http_client *client, const char *url, http_file *failure)
{
    CURL *curl = client->curl;
    set_patience(curl, "HF_HUB_ETAG_TIMEOUT");
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)0);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_text);
    for (int failures = 1;; failures++) {
        char *text = NULL;
        size_t length;
        FILE *stream = must(open_memstream(&text, &length));
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, stream);
        *failure = (http_file){0};
        CURLcode code = perform(client, url, &failure->status);
        if (fclose(stream) == 0 && !code)
            return text;
        free(text);
        if (!is_passing(code, failure->status) || !http_back_off(client, failures))
            return NULL;
    }
}

/* ---- Fetching a file ---- */

typedef struct {
    const char *label;
    int fd;
    int64_t have, size;
    const char *problem;
} sink;

static size_t on_data(char *data, size_t one, size_t length, void *user)
{
    (void)one;
    sink *out = user;
    if (out->size >= 0 && (int64_t)length > out->size - out->have) {
        out->problem = "the server sent more than the file's size";
        return 0;
    }
    for (size_t done = 0; done < length;) {
        ssize_t written = write(out->fd, data + done, length - done);
        if (written < 0) {
            out->problem = strerror(errno);
            return 0;
        }
        done += (size_t)written;
    }
    out->have += (int64_t)length;
    if (out->size > 0)
        progress(out->label, (uint64_t)out->have, (uint64_t)out->size);
    return length;
}

http_result http_fetch(http_client *client, const char *url, const char *label, int fd,
                       int64_t offset, int64_t size)
{
    CURL *curl = client->curl;
    sink out = {.label = label, .fd = fd, .have = offset, .size = size};
    set_patience(curl, "HF_HUB_DOWNLOAD_TIMEOUT");
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)offset);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &out);
    long status = 0;
    CURLcode code = perform(client, url, &status);
    progress_clear();

    if (offset && (code == CURLE_RANGE_ERROR || status == 416))
        return HTTP_NO_RANGE;
    bool ended_early = !code && out.have < size;
    if (out.problem || ended_early)
        snprintf(client->problem, sizeof client->problem, "%s",
                 out.problem ? out.problem : "the server sent less than the file's size");
    /* The hub has just answered, so a network that is gone now may well come back. */
    if (ended_early || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_COULDNT_CONNECT ||
        code == CURLE_COULDNT_RESOLVE_HOST || is_passing(code, status))
        return HTTP_BROKEN;
    return code ? HTTP_FAILED : HTTP_DONE;
}
