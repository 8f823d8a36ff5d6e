#include "server/choices.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum { MAX_N = 128, STREAM_BLOCK = 1 << 14 };

char *random_id(const char *prefix, size_t length)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    char *id = format("%s%*s", prefix, (int)length, ""), *tail = id + strlen(prefix);
    if (getrandom(tail, length, 0) < 0)
        die_errno("getrandom");
    for (size_t i = 0; i < length; i++)
        tail[i] = alphabet[(unsigned char)tail[i] % (sizeof alphabet - 1)];
    return id;
}

omni_buffer *token_bytes(const exchange *x, int32_t token)
{
    omni_buffer *spelling;
    CHECK(omni_tokenizer_bytes(x->server->tokenizer, token, &spelling, &error));
    return spelling;
}

json_object *token_name(const omni_buffer *spelling)
{
    const unsigned char *text = omni_buffer_data(spelling);
    size_t length = omni_buffer_length(spelling);
    if (is_utf8((const char *)text, length))
        return new_bytes((bytes){.data = (char *)text, .length = length});
    OWNED char *name = must(malloc(sizeof "bytes:" + 4 * length));
    char *end = stpcpy(name, "bytes:");
    for (size_t i = 0; i < length; i++)
        end += sprintf(end, "\\x%02x", text[i]);
    return new_text(name);
}

static void free_choices(void *state)
{
    choices *self = state;
    for (size_t i = 0; i < self->count; i++)
        free(self->items[i].echo.data);
    free(self->unsent.data);
    free(self->id);
    free(self);
}

choices *choices_open(exchange *x, json_object *body, const dialect *speech, size_t prompts)
{
    params_options(x, body);
    size_t n = (size_t)param_int(x, body, "n", 1, 1, MAX_N);
    params_set_int(x, "n", "sequences", (int64_t)n);
    if (prompts * n > MAX_SEQUENCES)
        refuse_param(x, "n", "a request may have up to %d choices", MAX_SEQUENCES);
    bool streams = param_flag(x, body, "stream");
    json_object *details = param(x, body, "stream_options", json_type_object);
    params_allow(x, details, "include_usage include_obfuscation");
    bool with_usage = param_flag(x, details, "include_usage");
    if (!exchange_open_job(x, prompts * n, streams))
        return NULL;
    choices *self = must(calloc(1, sizeof *self + prompts * n * sizeof *self->items));
    self->dialect = speech;
    self->id = random_id(speech->id_prefix, 24);
    self->created = time(NULL);
    self->streams = streams;
    self->with_usage = with_usage;
    self->per_prompt = n;
    self->count = prompts * n;
    x->state = self;
    x->free_state = free_choices;
    return self;
}

/* ---- Responses ---- */

static json_object *envelope(const exchange *x, json_object *list)
{
    const choices *self = x->state;
    json_object *out = new_object();
    put(out, "id", new_text(self->id));
    put(out, "object", new_text(self->streams ? self->dialect->chunk_object : self->dialect->object));
    put(out, "created", new_int(self->created));
    put(out, "model", new_text(x->server->name));
    put(out, "choices", list);
    if (self->with_usage)
        put(out, "usage", NULL);
    return out;
}

static json_object *add_usage(const choices *self, json_object *out)
{
    json_object *usage = put(out, "usage", new_object());
    put(usage, "prompt_tokens", new_int(self->prompt_tokens));
    put(usage, "completion_tokens", new_int(self->generated_tokens));
    put(usage, "total_tokens", new_int(self->prompt_tokens + self->generated_tokens));
    put(put(usage, "prompt_tokens_details", new_object()), "cached_tokens",
        new_int(self->reused_tokens));
    return out;
}

static const char *finish_reason(const choice *sent, int64_t stop)
{
    if (stop == OMNI_STOP_LENGTH || stop == OMNI_STOP_CONTEXT)
        return "length";
    return !stop ? NULL : sent->calls ? "tool_calls" : "stop";
}

/* What is new in a choice. NULL if nothing is, or after a refusal. */
static json_object *take_choice(exchange *x, size_t index)
{
    choices *self = x->state;
    choice *sent = &self->items[index];
    delta news = job_take(x->job, index);
    check_ending(x, &news);
    json_object *out = NULL;
    if (!x->status && !delta_is_empty(&news)) {
        out = new_object();
        put(out, "index", new_int((int64_t)index));
        self->dialect->write(x, sent, &news, out);
        put(out, "finish_reason", new_text(finish_reason(sent, news.stop)));
        sent->started = true;
    }
    if (news.stop) {
        self->ended++;
        self->generated_tokens += news.generated_tokens;
    }
    if (news.stop && index % self->per_prompt == 0) {
        self->prompt_tokens += news.prompt_tokens;
        self->reused_tokens += news.reused_tokens;
    }
    delta_free(&news);
    return out;
}

static void add_line(choices *self, const char *text, size_t length)
{
    bytes_add(&self->unsent, "data: ", strlen("data: "));
    bytes_add(&self->unsent, text, length);
    bytes_add(&self->unsent, "\n\n", 2);
}

static void add_event(choices *self, json_object *event)
{
    size_t length;
    const char *text = json_text(event, &length);
    add_line(self, text, length);
    json_object_put(event);
}

/* Some clients read only the first choice of a chunk, so each has its own. */
static void add_news(exchange *x)
{
    choices *self = x->state;
    for (size_t i = 0; i < self->count; i++) {
        json_object *item = take_choice(x, i);
        if (!item)
            continue;
        json_object *list = new_array();
        push(list, item);
        add_event(self, envelope(x, list));
    }
    self->closed = x->status || self->ended == self->count;
    if (x->status)
        add_event(self, json_object_get(x->refusal));
    else if (self->closed && self->with_usage)
        add_event(self, add_usage(self, envelope(x, new_array())));
    if (self->closed)
        add_line(self, "[DONE]", strlen("[DONE]"));
}

static ssize_t on_read(void *user, uint64_t position, char *buffer, size_t room)
{
    (void)position;
    exchange *x = user;
    choices *self = x->state;
    while (self->sent == self->unsent.length) {
        if (self->closed)
            return MHD_CONTENT_READER_END_OF_STREAM;
        if (!exchange_wait(x))
            return MHD_CONTENT_READER_END_WITH_ERROR;
        self->sent = self->unsent.length = 0;
        add_news(x);
    }
    size_t size = self->unsent.length - self->sent < room ? self->unsent.length - self->sent : room;
    memcpy(buffer, self->unsent.data + self->sent, size);
    self->sent += size;
    return (ssize_t)size;
}

struct MHD_Response *choices_respond(exchange *x)
{
    choices *self = x->state;
    if (self->streams) {
        struct MHD_Response *response =
            must(MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, on_read, x, NULL));
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/event-stream");
        MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
        MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx holds it back */
        return response;
    }
    if (!exchange_wait(x))
        return NULL;
    json_object *list = new_array();
    for (size_t i = 0; i < self->count; i++)
        push(list, take_choice(x, i));
    if (!x->status)
        return json_response(add_usage(self, envelope(x, list)));
    json_object_put(list);
    return NULL;
}
