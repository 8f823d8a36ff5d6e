/* /v1/chat/completions */
#include "server/choices.h"

#include <stdlib.h>
#include <string.h>

/* These go to the library as they are. */
#define PASSED_PARAMS \
    "messages tools tool_choice parallel_tool_calls add_generation_prompt continue_final_message"

/* Mistral's templates refuse a call's id unless it is nine letters and digits. */
enum { CALL_ID_LENGTH = 9 };

/* ---- The response ---- */

static json_object *describe_score(const exchange *x, score entry)
{
    omni_buffer *spelling = token_bytes(x, entry.token);
    json_object *out = new_object();
    put(out, "token", token_name(spelling));
    put(out, "logprob", new_float(entry.logprob));
    json_object *values = put(out, "bytes", new_array());
    for (size_t i = 0; i < omni_buffer_length(spelling); i++)
        push(values, new_int(((const uint8_t *)omni_buffer_data(spelling))[i]));
    omni_buffer_release(spelling);
    return out;
}

static json_object *describe_scores(const exchange *x, const delta *news)
{
    json_object *out = new_object(), *content = put(out, "content", new_array());
    const score *scores = (const score *)news->scores.data;
    for (size_t at = 0; at < news->scores.length / sizeof *scores; at += news->width) {
        json_object *row = describe_score(x, scores[at]),
                    *top = put(row, "top_logprobs", new_array());
        for (size_t i = 1; i < news->width; i++)
            push(top, describe_score(x, scores[at + i]));
        push(content, freeze(row));
    }
    put(out, "refusal", NULL);
    return out;
}

static json_object *describe_calls(choice *sent, bytes calls, bool streams)
{
    json_object *list = new_array();
    for (const char *at = calls.data; at < calls.data + calls.length; sent->calls++) {
        const char *arguments = at + strlen(at) + 1;
        OWNED char *id = random_id("", CALL_ID_LENGTH);
        json_object *call = push(list, new_object());
        if (streams)
            put(call, "index", new_int((int64_t)sent->calls));
        put(call, "id", new_text(id));
        put(call, "type", new_text("function"));
        json_object *function = put(call, "function", new_object());
        put(function, "name", new_text(at));
        put(function, "arguments", new_text(arguments));
        at = arguments + strlen(arguments) + 1;
    }
    return list;
}

static void write_choice(exchange *x, choice *sent, const delta *news, json_object *out)
{
    const choices *all = x->state;
    json_object *message = put(out, all->streams ? "delta" : "message", new_object());
    if (!sent->started)
        put(message, "role", new_text("assistant"));
    if (news->reasoning.length)
        put(message, "reasoning_content", new_bytes(news->reasoning));
    if (news->text.length || !sent->started)
        put(message, "content",
            news->text.length || !news->calls.length ? new_bytes(news->text) : NULL);
    if (!all->streams)
        put(message, "refusal", NULL);
    if (news->calls.length)
        put(message, "tool_calls", describe_calls(sent, news->calls, all->streams));
    put(out, "logprobs", all->with_logprobs ? describe_scores(x, news) : NULL);
}

/* ---- The request ---- */

static bool has_type(json_object *object, const char *type)
{
    const char *found = member_text(object, "type");
    return found && strcmp(found, type) == 0;
}

/* A template passes over a role or a part that it does not know, so those are refused here. */
static void check_message(exchange *x, json_object *message, size_t index)
{
    const char *role = member_text(message, "role");
    if (!role || strchr(role, ' ') || !has_word("system developer user assistant tool", role)) {
        refuse_param(x, "messages",
                     "messages[%zu] needs the role system, developer, user, assistant or tool",
                     index);
        return;
    }
    if (json_object_object_get(message, "audio") || json_object_object_get(message, "function_call"))
        refuse_param(x, "messages", "messages[%zu]: audio and function_call are not supported",
                     index);
    json_object *content = json_object_object_get(message, "content");
    bool has_parts = json_object_is_type(content, json_type_array);
    if (content ? !has_parts && !json_object_is_type(content, json_type_string)
                : strcmp(role, "assistant") != 0)
        refuse_param(x, "messages", "messages[%zu].content must be a string or a list of parts",
                     index);
    for (size_t i = 0; has_parts && i < json_object_array_length(content); i++) {
        json_object *part = json_object_array_get_idx(content, i);
        if (has_type(part, "refusal")) {
            put(part, "type", new_text("text"));
            put(part, "text", json_object_get(json_object_object_get(part, "refusal")));
        }
        if (!has_type(part, "text") ||
            !json_object_is_type(json_object_object_get(part, "text"), json_type_string))
            refuse_param(x, "messages", "messages[%zu].content[%zu]: only text parts are supported",
                         index, i);
    }
    if (strcmp(role, "developer") == 0)
        put(message, "role", new_text("system"));
    else if (!content) /* the library then tries the template both ways */
        put(message, "content", NULL);
}

static json_object *function_name(json_object *tool)
{
    return json_object_object_get(json_object_object_get(tool, "function"), "name");
}

/* Turns a "tool_choice" of the type allowed_tools into those tools alone, and its mode. */
static void narrow_tools(exchange *x, json_object *body, json_object *allowed)
{
    json_object *names = param(x, allowed, "tools", json_type_array);
    json_object *tools = param(x, body, "tools", json_type_array);
    const char *mode = param_text(x, allowed, "mode");
    if (!names || !tools || !mode) {
        refuse_param(x, "tool_choice", "allowed_tools needs a mode, and tools among the request's");
        return;
    }
    json_object *by_name = new_object(), *kept = new_array();
    for (size_t i = 0; i < json_object_array_length(tools); i++) {
        json_object *tool = json_object_array_get_idx(tools, i);
        const char *name = json_object_get_string(function_name(tool));
        if (name)
            put(by_name, name, json_object_get(tool));
    }
    for (size_t i = 0; i < json_object_array_length(names) && !x->status; i++) {
        const char *name = json_object_get_string(function_name(json_object_array_get_idx(names, i)));
        if (!name || !push(kept, json_object_get(json_object_object_get(by_name, name))))
            refuse_param(x, "tool_choice", "allowed tool %zu is not among the tools, or is repeated",
                         i);
        else
            json_object_object_del(by_name, name);
    }
    json_object_put(by_name);
    put(body, "tools", kept);
    put(body, "tool_choice", new_text(mode));
}

/* What omni_generator_submit_chat takes. Its keys are borrowed from `body`. */
static json_object *read_chat(exchange *x, json_object *body)
{
    json_object *messages = param(x, body, "messages", json_type_array);
    if (!messages)
        refuse_param(x, "messages", "\"messages\" is missing");
    for (size_t i = 0; messages && i < json_object_array_length(messages); i++)
        check_message(x, json_object_array_get_idx(messages, i), i);
    json_object *wanted = json_object_object_get(body, "tool_choice");
    if (has_type(wanted, "allowed_tools"))
        narrow_tools(x, body, json_object_object_get(wanted, "allowed_tools"));

    json_object *variables = param(x, body, "chat_template_kwargs", json_type_object);
    json_object *chat = variables ? json_object_get(variables) : new_object();
    json_object_object_foreach (chat, key, unused) {
        (void)unused;
        if (has_word(PASSED_PARAMS, key))
            refuse_param(x, "chat_template_kwargs", "\"%s\" goes in the request itself", key);
    }
    json_object_object_foreach (body, name, value) {
        if (value && has_word(PASSED_PARAMS, name))
            put(chat, name, json_object_get(value));
    }
    return chat;
}

static void submit(exchange *x, json_object *body)
{
    static const dialect speech = {"chatcmpl-", "chat.completion", "chat.completion.chunk",
                                   write_choice};
    params_allow(x, body,
                 SAMPLING_PARAMS " " IDLE_PARAMS " " PASSED_PARAMS
                                 " chat_template_kwargs max_completion_tokens logprobs top_logprobs"
                                 " modalities");
    const char *modalities = member_text(body, "modalities");
    if (modalities && strcmp(modalities, "[ \"text\" ]") != 0)
        refuse_param(x, "modalities", "the only modality is text");
    choices *all = choices_open(x, body, &speech, 1);
    if (!all)
        return;
    int64_t most = param_int(x, body, "max_completion_tokens", -1, 0, INT32_MAX);
    if (most >= 0)
        params_set_int(x, "max_completion_tokens", "max_tokens", most);
    int64_t top = param_int(x, body, "top_logprobs", 0, 0, MAX_TOP_LOGPROBS);
    all->with_logprobs = param_flag(x, body, "logprobs");
    if (all->with_logprobs)
        params_set_int(x, "top_logprobs", "logprobs", top);
    else if (top)
        refuse_param(x, "top_logprobs", "\"top_logprobs\" needs \"logprobs\": true");

    json_object *chat = read_chat(x, body);
    if (!x->status) {
        size_t length;
        const char *text = json_text(chat, &length);
        int64_t request;
        omni_error *error = NULL;
        omni_generator_submit_chat(x->server->generator, text, length, x->options, &request, &error);
        if (accept_result(x, NULL, error))
            job_follow(x->job, request, all->count);
    }
    json_object_put(chat);
}

const route chat_route = {"POST", "/v1/chat/completions", .submit = submit,
                          .respond = choices_respond};
