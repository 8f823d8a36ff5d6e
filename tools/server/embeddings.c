/* /v1/embeddings */
#include "server/params.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t count;
    bool base64;
} batch;

static void submit(exchange *x, json_object *body)
{
    params_allow(x, body, "input encoding_format dimensions parse_special model user");
    size_t count = params_prompt_count(x, body, "input"), size = x->server->hidden_size;
    const char *encoding = param_text(x, body, "encoding_format");
    bool base64 = encoding && strcmp(encoding, "base64") == 0;
    if (encoding && !base64 && strcmp(encoding, "float") != 0)
        refuse_param(x, "encoding_format", "\"encoding_format\" must be float or base64");
    if (param_int(x, body, "dimensions", (int64_t)size, 1, INT32_MAX) != (int64_t)size)
        refuse_param(x, "dimensions", "this model's embeddings have %zu dimensions", size);
    params_options(x, body);
    params_set(x, NULL, "embed", x->server->pooling);
    if (!exchange_open_job(x, count, false))
        return;
    batch *state = must(malloc(sizeof *state));
    *state = (batch){count, base64};
    x->state = state;
    x->free_state = free;
    for (size_t i = 0; i < count && !x->status; i++) {
        bytes tokens = params_tokens(x, params_prompt(body, "input", i), "input");
        params_submit(x, tokens, "input", 1);
        free(tokens.data);
    }
}

static void normalise(float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    double norm = sqrt(sum);
    for (size_t i = 0; norm > 0 && i < count; i++)
        values[i] = (float)(values[i] / norm);
}

static json_object *describe(bytes embedding, bool base64)
{
    float *values = (float *)embedding.data;
    size_t count = embedding.length / sizeof *values;
    normalise(values, count);
    if (base64) {
        OWNED char *text = must(malloc(embedding.length / 3 * 4 + 5));
        EVP_EncodeBlock((unsigned char *)text, (unsigned char *)values, (int)embedding.length);
        return new_text(text);
    }
    json_object *list = new_array();
    for (size_t i = 0; i < count; i++)
        push(list, new_float(values[i]));
    return freeze(list);
}

static struct MHD_Response *respond(exchange *x)
{
    const batch *state = x->state;
    if (!exchange_wait(x))
        return NULL;
    json_object *out = new_object();
    put(out, "object", new_text("list"));
    put(out, "model", new_text(x->server->name));
    json_object *data = put(out, "data", new_array()), *usage = put(out, "usage", new_object());
    int64_t tokens = 0;
    for (size_t i = 0; i < state->count; i++) {
        delta news = job_take(x->job, i);
        check_ending(x, &news);
        json_object *item = push(data, new_object());
        put(item, "object", new_text("embedding"));
        put(item, "index", new_int((int64_t)i));
        put(item, "embedding", describe(news.embedding, state->base64));
        tokens += news.prompt_tokens;
        delta_free(&news);
    }
    put(usage, "prompt_tokens", new_int(tokens));
    put(usage, "total_tokens", new_int(tokens));
    if (!x->status)
        return json_response(out);
    json_object_put(out);
    return NULL;
}

const route embeddings_route = {"POST", "/v1/embeddings", .submit = submit, .respond = respond};
