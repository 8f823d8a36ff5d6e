#include "server/params.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The engine's thread goes through these for every token. */
enum { MAX_STOPS = 64, MAX_STOP_BYTES = 1024, MAX_BIASES = 1 << 16 };
/* Each choice has a copy of its prompt. */
enum { MAX_PROMPT_TOKENS = 1 << 22 };
/* json-c takes 800 bytes for an object that is two bytes of text. */
enum { MAX_DEPTH = 100, MAX_CONTAINERS = 1 << 16 };

static size_t count_containers(const char *text, size_t length)
{
    size_t count = 0;
    bool quoted = false;
    for (size_t at = 0; at < length; at += 1 + (text[at] == '\\')) {
        quoted ^= text[at] == '"';
        count += !quoted && (text[at] == '{' || text[at] == '[');
    }
    return count;
}

json_object *params_parse(exchange *x)
{
    const char *text = x->body.length ? x->body.data : "";
    size_t mark = mark_length(text), length = x->body.length - mark;
    text += mark;
    if (!is_utf8(text, length))
        refuse_param(x, NULL, "the body is not JSON in UTF-8");
    if (count_containers(text, length) > MAX_CONTAINERS)
        refuse_param(x, NULL, "the JSON is past the limit of %d objects and arrays", MAX_CONTAINERS);
    if (x->status)
        return NULL;
    json_tokener *tokener = must(json_tokener_new_ex(MAX_DEPTH));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *body = json_tokener_parse_ex(tokener, text, (int)length + 1);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (failure == json_tokener_error_depth)
        refuse_param(x, NULL, "the JSON is past the limit of %d levels of nesting", MAX_DEPTH);
    else if (failure || end < length)
        refuse_param(x, NULL, "the body is not JSON: %s at byte %zu",
                     failure ? json_tokener_error_desc(failure) : "a NUL", mark + end);
    else if (!json_object_is_type(body, json_type_object))
        refuse_param(x, NULL, "the body must be a JSON object");
    else
        return body;
    json_object_put(body);
    return NULL;
}

void params_allow(exchange *x, json_object *from, const char *names)
{
    if (!from)
        return;
    json_object_object_foreach (from, name, value) {
        if (value && (strchr(name, ' ') || !has_word(names, name)))
            refuse(x, MHD_HTTP_BAD_REQUEST, name, "unsupported_parameter",
                   "the parameter \"%.80s\" is not supported", name);
    }
}

json_object *param(exchange *x, json_object *from, const char *name, json_type type)
{
    static const char *const kinds[] = {
        [json_type_boolean] = "true or false", [json_type_double] = "a number",
        [json_type_int] = "an integer",        [json_type_object] = "an object",
        [json_type_array] = "an array",        [json_type_string] = "a string"};
    json_object *value = json_object_object_get(from, name);
    json_type found = json_object_get_type(value);
    if (!value || found == type || (found == json_type_int && type == json_type_double))
        return value;
    refuse_param(x, name, "\"%s\" must be %s", name, kinds[type]);
    return NULL;
}

static const char *plain_text(exchange *x, json_object *value, const char *name)
{
    if (json_object_is_type(value, json_type_string) &&
        strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value))
        return json_object_get_string(value);
    refuse_param(x, name, "\"%s\" must be a string without NUL", name);
    return NULL;
}

const char *param_text(exchange *x, json_object *from, const char *name)
{
    json_object *value = json_object_object_get(from, name);
    return value ? plain_text(x, value, name) : NULL;
}

bool param_flag(exchange *x, json_object *from, const char *name)
{
    return json_object_get_boolean(param(x, from, name, json_type_boolean));
}

int64_t param_int(exchange *x, json_object *from, const char *name, int64_t fallback, int64_t min,
                  int64_t max)
{
    json_object *value = param(x, from, name, json_type_int);
    int64_t number = json_object_get_int64(value);
    if (value && number >= min && number <= max)
        return number;
    if (value)
        refuse_param(x, name, "\"%s\" must be from %" PRId64 " to %" PRId64, name, min, max);
    return fallback;
}

/* ---- Options ---- */

void params_set(exchange *x, const char *name, const char *key, const char *value)
{
    omni_error *error = NULL;
    omni_options_set(x->options, key, value, &error);
    accept_result(x, name, error);
}

void params_set_int(exchange *x, const char *name, const char *key, int64_t value)
{
    omni_error *error = NULL;
    omni_options_set_int(x->options, key, value, &error);
    accept_result(x, name, error);
}

static bytes read_ids(exchange *x, json_object *list, const char *name)
{
    bytes ids = {0};
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *item = json_object_array_get_idx(list, i);
        int64_t id = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (id < 0 || id > INT32_MAX)
            refuse_param(x, name, "item %zu of \"%s\" is not a token id", i, name);
        bytes_add(&ids, &(int32_t){(int32_t)id}, sizeof(int32_t));
    }
    return ids;
}

static void read_stops(exchange *x, json_object *body)
{
    json_object *stop = json_object_object_get(body, "stop");
    bool listed = json_object_is_type(stop, json_type_array);
    size_t count = listed ? json_object_array_length(stop) : stop != NULL;
    for (size_t i = 0; i < count && !x->status; i++) {
        const char *text = plain_text(x, listed ? json_object_array_get_idx(stop, i) : stop, "stop");
        if (text && (count > MAX_STOPS || strlen(text) > MAX_STOP_BYTES))
            refuse_param(x, "stop", "\"stop\" takes up to %d strings of up to %d bytes", MAX_STOPS,
                         MAX_STOP_BYTES);
        else if (text && *text)
            params_set(x, "stop", "stop", text);
    }
    json_object *list = param(x, body, "stop_token_ids", json_type_array);
    if (!list)
        return;
    bytes ids = read_ids(x, list, "stop_token_ids");
    if (json_object_array_length(list) > MAX_STOPS)
        refuse_param(x, "stop_token_ids", "\"stop_token_ids\" takes up to %d ids", MAX_STOPS);
    omni_error *error = NULL;
    omni_options_set_ints(x->options, "stop_tokens", (int32_t *)ids.data,
                          ids.length / sizeof(int32_t), &error);
    accept_result(x, "stop_token_ids", error);
    free(ids.data);
}

static void read_biases(exchange *x, json_object *biases)
{
    if (json_object_object_length(biases) > MAX_BIASES) {
        refuse_param(x, "logit_bias", "\"logit_bias\" takes up to %d ids", MAX_BIASES);
        return;
    }
    bytes list = {0};
    json_object_object_foreach (biases, id, value) {
        bool is_number =
            json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
        double bias = json_object_get_double(value);
        if (id[strspn(id, "0123456789")] || !is_number || !(fabs(bias) <= 100))
            refuse_param(x, "logit_bias",
                         "\"logit_bias\" maps token ids to numbers from -100 to 100");
        OWNED char *item = format("%s%s:%.9g", list.length ? "," : "", id, bias);
        bytes_add(&list, item, strlen(item));
    }
    params_set(x, "logit_bias", "logit_bias", list.data);
    free(list.data);
}

static void read_format(exchange *x, json_object *wanted)
{
    const char *type = param_text(x, wanted, "type");
    json_object *details = param(x, wanted, "json_schema", json_type_object);
    json_object *schema = param(x, details, "schema", json_type_object);
    params_allow(x, wanted, type && strcmp(type, "json_schema") == 0 ? "type json_schema" : "type");
    params_allow(x, details, "name description schema strict");
    size_t length;
    if (!type || !has_word("text json_object json_schema", type))
        refuse_param(x, "response_format", "its type must be text, json_object or json_schema");
    else if (strcmp(type, "json_object") == 0 || (details && !schema))
        params_set(x, "response_format", "json_schema", "{\"type\": \"object\"}");
    else if (schema)
        params_set(x, "response_format", "json_schema", json_text(schema, &length));
    else if (strcmp(type, "text") != 0)
        refuse_param(x, "response_format", "the type json_schema needs the member json_schema");
}

void params_options(exchange *x, json_object *body)
{
    /* These have the names of the library's options, which checks their ranges. */
    static const struct {
        const char *name;
        json_type type;
    } direct[] = {
        {"temperature", json_type_double},
        {"top_p", json_type_double},
        {"min_p", json_type_double},
        {"repetition_penalty", json_type_double},
        {"presence_penalty", json_type_double},
        {"frequency_penalty", json_type_double},
        {"top_k", json_type_int},
        {"seed", json_type_int},
        {"max_tokens", json_type_int},
        {"ignore_eos", json_type_boolean},
        {"parse_special", json_type_boolean},
        {"regex", json_type_string},
        {"grammar", json_type_string},
    };
    CHECK(omni_options_copy(x->server->defaults, &x->options, &error));
    for (size_t i = 0; i < sizeof direct / sizeof *direct; i++) {
        const char *name = direct[i].name;
        json_object *value = param(x, body, name, direct[i].type);
        if (value)
            params_set(x, name, name,
                       direct[i].type == json_type_string ? plain_text(x, value, name)
                                                          : json_object_get_string(value));
    }
    read_stops(x, body);
    json_object *biases = param(x, body, "logit_bias", json_type_object);
    if (biases)
        read_biases(x, biases);
    json_object *wanted = param(x, body, "response_format", json_type_object);
    if (wanted)
        read_format(x, wanted);
}

/* ---- Prompts ---- */

static bool is_batch(json_object *value)
{
    return json_object_is_type(value, json_type_array) &&
           !json_object_is_type(json_object_array_get_idx(value, 0), json_type_int);
}

size_t params_prompt_count(exchange *x, json_object *body, const char *name)
{
    json_object *value = json_object_object_get(body, name);
    size_t count = is_batch(value) ? json_object_array_length(value) : value != NULL;
    if (!count || count > MAX_SEQUENCES)
        refuse_param(x, name, "\"%s\" needs from 1 to %d texts or lists of token ids", name,
                     MAX_SEQUENCES);
    return count;
}

json_object *params_prompt(json_object *body, const char *name, size_t index)
{
    json_object *value = json_object_object_get(body, name);
    return is_batch(value) ? json_object_array_get_idx(value, index) : value;
}

bytes params_tokens(exchange *x, json_object *prompt, const char *name)
{
    if (json_object_is_type(prompt, json_type_array))
        return read_ids(x, prompt, name);
    bytes ids = {0};
    if (!json_object_is_type(prompt, json_type_string)) {
        refuse_param(x, name, "\"%s\" takes texts or lists of token ids", name);
        return ids;
    }
    omni_buffer *tokens = NULL;
    omni_error *error = NULL;
    omni_tokenizer_encode(x->server->tokenizer, json_object_get_string(prompt),
                          (size_t)json_object_get_string_len(prompt), x->options, &tokens, &error);
    accept_result(x, name, error);
    bytes_add(&ids, omni_buffer_data(tokens), omni_buffer_length(tokens) * sizeof(int32_t));
    omni_buffer_release(tokens);
    return ids;
}

void params_submit(exchange *x, bytes tokens, const char *name, size_t sequences)
{
    x->prompt_tokens += tokens.length / sizeof(int32_t) * sequences;
    if (x->prompt_tokens > MAX_PROMPT_TOKENS)
        refuse(x, MHD_HTTP_BAD_REQUEST, name, "max_tokens_per_request",
               "the prompts are past the limit of %d tokens in all, counted for each choice",
               MAX_PROMPT_TOKENS);
    if (x->status)
        return;
    int64_t request;
    omni_error *error = NULL;
    omni_generator_submit(x->server->generator, (int32_t *)tokens.data,
                          tokens.length / sizeof(int32_t), x->options, &request, &error);
    if (accept_result(x, name, error))
        job_follow(x->job, request, sequences);
}
