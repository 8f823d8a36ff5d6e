/* /v1/completions */
#include "server/choices.h"

#include <stdlib.h>

enum { DEFAULT_MAX_TOKENS = 16 }; /* as in OpenAI's API */

static size_t count_characters(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (text[i] & 0xc0) != 0x80;
    return count;
}

/* ---- The response ---- */

/* The most likely tokens and the chosen one, by name. Of ids with one name, the likelier counts. */
static json_object *describe_top(const exchange *x, const score *row, size_t width)
{
    json_object *top = new_object();
    for (size_t i = 1; i <= width; i++) {
        omni_buffer *spelling = token_bytes(x, row[i % width].token);
        json_object *name = token_name(spelling);
        if (!json_object_object_get(top, json_object_get_string(name)))
            json_object_object_add(top, json_object_get_string(name),
                                   new_float(row[i % width].logprob));
        json_object_put(name);
        omni_buffer_release(spelling);
    }
    return freeze(top);
}

/* `row` is NULL for the prompt's first token. */
static void add_token(const exchange *x, choice *sent, int32_t token, const score *row, size_t width,
                      json_object *out)
{
    omni_buffer *spelling = token_bytes(x, token);
    push(json_object_object_get(out, "tokens"), token_name(spelling));
    push(json_object_object_get(out, "token_logprobs"), row ? new_float(row->logprob) : NULL);
    push(json_object_object_get(out, "top_logprobs"), row ? describe_top(x, row, width) : NULL);
    push(json_object_object_get(out, "text_offset"), new_int((int64_t)sent->offset));
    sent->offset += count_characters(omni_buffer_data(spelling), omni_buffer_length(spelling));
    omni_buffer_release(spelling);
}

static json_object *describe_scores(const exchange *x, choice *sent, const delta *news)
{
    static const char *const lists[] = {"tokens", "token_logprobs", "top_logprobs", "text_offset"};
    const choices *all = x->state;
    json_object *out = new_object();
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        put(out, lists[i], new_array());
    if (all->echoes && !sent->started)
        add_token(x, sent, sent->first_token, NULL, 0, out);
    const score *scores = (const score *)news->scores.data;
    for (size_t at = 0; at < news->scores.length / sizeof *scores; at += news->width)
        add_token(x, sent, scores[at].token, scores + at, news->width, out);
    return out;
}

static void write_choice(exchange *x, choice *sent, const delta *news, json_object *out)
{
    const choices *all = x->state;
    bytes_add(&sent->echo, news->text.data, news->text.length);
    put(out, "text", new_bytes(sent->echo));
    sent->echo.length = 0;
    put(out, "logprobs", all->with_logprobs ? describe_scores(x, sent, news) : NULL);
}

/* ---- The request ---- */

/* Tells a prompt's choices what goes before their text. */
static void note_prompt(exchange *x, json_object *prompt, bytes tokens, choice *first)
{
    const choices *all = x->state;
    const int32_t *ids = (const int32_t *)tokens.data;
    omni_buffer *decoded = NULL;
    omni_error *error = NULL;
    if (json_object_is_type(prompt, json_type_array))
        omni_tokenizer_decode(x->server->tokenizer, ids, tokens.length / sizeof *ids, NULL, &decoded,
                              &error);
    if (!accept_result(x, "prompt", error))
        return;
    const char *text = decoded ? omni_buffer_data(decoded) : json_object_get_string(prompt);
    size_t length =
        decoded ? omni_buffer_length(decoded) : (size_t)json_object_get_string_len(prompt);
    for (choice *item = first; item < first + all->per_prompt; item++) {
        item->first_token = ids[0];
        if (all->echoes)
            bytes_add(&item->echo, text, length);
        else
            item->offset = count_characters(text, length);
    }
    omni_buffer_release(decoded);
}

/* `top` is the request's "logprobs". */
static void submit_prompt(exchange *x, json_object *prompt, int64_t top, choice *first)
{
    const choices *all = x->state;
    bytes tokens = params_tokens(x, prompt, "prompt");
    if (all->echoes && all->with_logprobs) {
        size_t scored = x->prompt_tokens + tokens.length / sizeof(int32_t) * all->per_prompt;
        if (scored * (size_t)(top + 1) > MAX_SCORES)
            refuse_scores(x);
        /* Only a request's first sequence has the prompt's scores. */
        params_set_int(x, "n", "sequences", 1);
        for (size_t i = 0; i < all->per_prompt; i++) {
            params_set_int(x, "n", "sequence", (int64_t)i);
            params_submit(x, tokens, "prompt", 1);
        }
    } else {
        params_submit(x, tokens, "prompt", all->per_prompt);
    }
    if (!x->status && tokens.length && (all->echoes || all->with_logprobs))
        note_prompt(x, prompt, tokens, first);
    free(tokens.data);
}

static void submit(exchange *x, json_object *body)
{
    static const dialect speech = {"cmpl-", "text_completion", "text_completion", write_choice};
    params_allow(x, body,
                 SAMPLING_PARAMS " " IDLE_PARAMS
                                 " prompt parse_special echo logprobs best_of suffix");
    size_t prompts = params_prompt_count(x, body, "prompt");
    choices *all = choices_open(x, body, &speech, prompts);
    if (!all)
        return;
    int64_t best_of = param_int(x, body, "best_of", 1, 1, INT32_MAX);
    if (best_of > 1 && best_of != (int64_t)all->per_prompt)
        refuse_param(x, "best_of", "a \"best_of\" other than \"n\" is not supported");
    const char *suffix = param_text(x, body, "suffix");
    if (suffix && *suffix)
        refuse_param(x, "suffix", "\"suffix\" is not supported");
    if (!json_object_object_get(body, "max_tokens") && !x->server->has_max_tokens)
        params_set_int(x, "max_tokens", "max_tokens", DEFAULT_MAX_TOKENS);
    int64_t top = param_int(x, body, "logprobs", -1, 0, MAX_TOP_LOGPROBS);
    all->with_logprobs = top >= 0;
    all->echoes = param_flag(x, body, "echo");
    params_set_int(x, "logprobs", "logprobs", top);
    params_set_int(x, "logprobs", "prompt_logprobs", all->echoes ? top : -1);
    for (size_t i = 0; i < prompts && !x->status; i++)
        submit_prompt(x, params_prompt(body, "prompt", i), top, all->items + i * all->per_prompt);
}

const route completions_route = {"POST", "/v1/completions", .submit = submit,
                                 .respond = choices_respond};
