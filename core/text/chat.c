/* Messages to a prompt: the variables that a chat template sees, and the tokens of its output. */
#include "api/options.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

/* Put after the text to continue, to find it in the output. A template may see it, so it is spelled
 * as in transformers. */
#define CONTINUE_TAG "CONTINUE_FINAL_MESSAGE_TAG"

typedef struct chat {
    const omni_tokenizer *tokenizer;
    const omni_options *options;
    const char *json;
    size_t length;
    bool reads_parts;  /* the template looks inside content that is a list of parts */
    bool plain;        /* give it null content, and lists of text parts, as strings */
    bool can_be_plain; /* that would change a message */
    bool continues;    /* the prompt ends inside the last message */
} chat;

/* A template may build a control token around these, as "<|" + role + "|>". Any other role stays
 * quoted, or the role "end" would close a turn. */
static bool is_ordinary_role(value role)
{
    static const char *const roles[] = {"system",   "developer", "user",  "assistant",  "tool",
                                        "function", "ipython",   "model", "observation"};
    for (size_t i = 0; i < OM_COUNT(roles); i++)
        if (is_text(role, roles[i]))
            return true;
    return false;
}

static value get(jinja *j, value object, value key)
{
    return object.kind == V_DICT ? jinja_get(j, object.dict, key) : ABSENT;
}

static value spelled(jinja *j, value v, value text)
{
    value *spelling = jinja_alloc(j, 1, sizeof *spelling);
    *spelling = text;
    v.form = FORM_SPELLED;
    v.spelling = spelling;
    return v;
}

/* OpenAI's clients send arguments as JSON text. Most templates want the object, and those that print
 * it or add it to a string get the text back. */
static void parse_arguments(jinja *j, value calls)
{
    for (size_t i = 0; calls.kind == V_LIST && i < calls.length; i++) {
        value function = get(j, calls.items[i], TEXT("function"));
        value owner = function.kind == V_DICT ? function : calls.items[i];
        value text = get(j, owner, TEXT("arguments"));
        value parsed =
            text.kind == V_STRING ? jinja_from_json(j, text.text, text.length, false) : ABSENT;
        if (parsed.kind == V_DICT)
            jinja_set(j, owner.dict, TEXT("arguments"), spelled(j, parsed, text));
    }
}

static value adapt_parts(jinja *j, chat *c, value parts, value role)
{
    value text = TEXT("");
    for (size_t i = 0; i < parts.length; i++) {
        value type = get(j, parts.items[i], TEXT("type")),
              part = get(j, parts.items[i], TEXT("text"));
        if (!is_text(type, "text") || part.kind != V_STRING) {
            /* A tool's result can be any list. */
            if (type.kind == V_STRING && !c->reads_parts && is_text(role, "user"))
                jinja_fail(j, "the chat template takes only text, not a part of type '%.*s'",
                           (int)jinja_char_offset(j, type, 40), type.text);
            return parts;
        }
        jinja_append(j, &text, i ? TEXT("\n") : TEXT(""));
        jinja_append(j, &text, part);
    }
    c->can_be_plain |= c->reads_parts;
    return c->plain || !c->reads_parts ? text : spelled(j, parts, text);
}

/* As transformers does, this drops null members and gives reasoning under both its usual names. */
static value adapt_message(jinja *j, chat *c, value given)
{
    value message = jinja_new_dict(j), role = get(j, given, TEXT("role"));
    value reasoning = get(j, given, TEXT("reasoning_content"));
    reasoning = is_missing(reasoning) ? get(j, given, TEXT("thinking")) : reasoning;
    reasoning = is_missing(reasoning) ? get(j, given, TEXT("reasoning")) : reasoning;
    if (!is_missing(reasoning))
        jinja_set(j, message.dict, TEXT("thinking"), reasoning);
    for (size_t i = 0; i < given.dict->count; i++) {
        value key = given.dict->pairs[2 * i], v = given.dict->pairs[2 * i + 1];
        if (is_text(key, "role"))
            v.quoted = !is_ordinary_role(v);
        else if (is_text(key, "tool_calls"))
            parse_arguments(j, v);
        else if (is_text(key, "content") && v.kind == V_LIST)
            v = adapt_parts(j, c, v, role);
        else if (is_text(key, "content") && v.kind == V_NONE) {
            c->can_be_plain = true;
            v = c->plain ? TEXT("") : v;
        }
        if (v.kind != V_NONE)
            jinja_set(j, message.dict, key, v);
    }
    if (!is_missing(reasoning))
        jinja_set(j, message.dict, TEXT("reasoning_content"), reasoning);
    return message;
}

static void need_objects(jinja *j, value list, const char *name)
{
    if (list.kind != V_LIST)
        jinja_raise(j, OMNI_ERROR_ARGUMENT, "\"%s\" must be an array of objects", name);
    for (size_t i = 0; i < list.length; i++)
        if (list.items[i].kind != V_DICT)
            jinja_raise(j, OMNI_ERROR_ARGUMENT, "%s[%zu] must be an object", name, i);
}

static value c_text(const char *text, bool quoted)
{
    return jinja_text(text, strlen(text), quoted);
}

static void set_default(jinja *j, value variables, value name, value v)
{
    if (get(j, variables, name).kind == V_ABSENT)
        jinja_set(j, variables.dict, name, v);
}

static void add_defaults(jinja *j, const chat *c, value variables)
{
    static const char *const lists[] = {"tools", "documents"};
    for (size_t i = 0; i < OM_COUNT(lists); i++) {
        set_default(j, variables, c_text(lists[i], false), NONE);
        value list = get(j, variables, c_text(lists[i], false));
        if (list.kind != V_NONE)
            need_objects(j, list, lists[i]);
    }
    set_default(j, variables, TEXT("add_generation_prompt"),
                BOOLEAN(!c->continues && om_option_int(c->options, OM_OPT_GENERATION_PROMPT)));
    const char *name, *text;
    for (size_t i = 0; om_tokenizer_named_token(c->tokenizer, i, &name, &text); i++)
        if (text && jinja_valid_utf8(text, strlen(text)))
            set_default(j, variables, c_text(name, false), c_text(text, false));
}

const char *om_chat_template(const omni_tokenizer *tokenizer, const omni_options *options, bool tools)
{
    const char *given = om_option_text(options, OM_OPT_CHAT_TEMPLATE);
    const char *found = om_tokenizer_template(tokenizer, given   ? given
                                                         : tools ? "tool_use"
                                                                 : "default");
    return found ? found : given ? given : om_tokenizer_template(tokenizer, "default");
}

static const char *choose_template(jinja *j, const chat *c, bool tools)
{
    const char *found = om_chat_template(c->tokenizer, c->options, tools);
    if (!found)
        jinja_raise(j, OMNI_ERROR_UNSUPPORTED,
                    "the model has no chat template; give one in the option \"chat_template\"");
    return found;
}

/* Tags the message's member that `which` names, or its content. In a list of parts, the last text. */
static void tag_for_continuing(jinja *j, value message, value which)
{
    value owner = message, key = which.kind == V_STRING ? which : TEXT("content");
    value text = get(j, owner, key), parts = text;
    for (size_t i = parts.kind == V_LIST ? parts.length : 0; i && text.kind != V_STRING; i--) {
        owner = parts.items[i - 1];
        key = TEXT("text");
        text = get(j, owner, key);
    }
    if (text.kind != V_STRING)
        jinja_raise(j, OMNI_ERROR_ARGUMENT,
                    "continue_final_message: the last message has no such text");
    jinja_append(j, &text, TEXT(CONTINUE_TAG " "));
    jinja_set(j, owner.dict, key, text);
}

/* Drops the last tag and all that follows. A template that trimmed the tag's space would have trimmed
 * the message's too. */
static omni_status cut_at_tag(om_bytes *prompt, om_bytes *quoted, omni_error **error)
{
    size_t size = strlen(CONTINUE_TAG), end = prompt->length;
    while (end >= size && memcmp(prompt->data + end - size, CONTINUE_TAG, size) != 0)
        end--;
    if (end < size)
        return om_fail(error, OMNI_ERROR_TEMPLATE,
                       "continue_final_message: the chat template leaves out that text");
    end = prompt->data[end] == ' ' ? end - size : om_skip_space_back(prompt->data, 0, end - size);
    prompt->data[prompt->length = end] = 0;
    om_span *spans = (om_span *)quoted->data;
    for (size_t i = 0; i < quoted->length / sizeof *spans; i++)
        spans[i] = (om_span){OM_MIN(spans[i].start, end), OM_MIN(spans[i].end, end)};
    return OMNI_OK;
}

static value prepare(jinja *j, void *user, const char **source)
{
    chat *c = user;
    value given = jinja_from_json(j, c->json, c->length, true);
    value variables = given.kind == V_DICT ? given : jinja_new_dict(j);
    value messages = given.kind == V_DICT ? get(j, given, TEXT("messages")) : given;
    need_objects(j, messages, "messages");
    if (!messages.length)
        jinja_raise(j, OMNI_ERROR_ARGUMENT, "\"messages\" is empty");
    value continued = get(j, variables, TEXT("continue_final_message"));
    c->continues = jinja_truth(continued);
    if (c->continues && jinja_truth(get(j, variables, TEXT("add_generation_prompt"))))
        jinja_raise(j, OMNI_ERROR_ARGUMENT,
                    "continue_final_message cannot go with add_generation_prompt");
    if (c->continues)
        tag_for_continuing(j, messages.items[messages.length - 1], continued);
    add_defaults(j, c, variables);
    *source = choose_template(j, c, get(j, variables, TEXT("tools")).kind != V_NONE);
    c->reads_parts =
        strstr(*source, "'text'") || strstr(*source, "\"text\"") || strstr(*source, ".text");
    value adapted = EMPTY_LIST;
    for (size_t i = 0; i < messages.length; i++)
        jinja_push(j, &adapted, adapt_message(j, c, messages.items[i]));
    jinja_set(j, variables.dict, TEXT("messages"), adapted);
    return variables;
}

static omni_status render(chat *c, om_bytes *text, om_bytes *quoted, omni_error **error)
{
    jinja_job job = {JINJA_LIMITS, prepare, c};
    omni_error *failure = NULL;
    omni_status status = jinja_render(&job, text, quoted, &failure);
    if (status == OMNI_ERROR_TEMPLATE && c->can_be_plain) {
        omni_error_release(failure);
        c->plain = true;
        return jinja_render(&job, text, quoted, error);
    }
    if (status && error)
        *error = failure;
    else
        omni_error_release(failure);
    return status;
}

omni_status omni_tokenizer_chat(const omni_tokenizer *tokenizer, const char *json, size_t length,
                                const omni_options *options, omni_buffer **tokens, omni_buffer **text,
                                omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(json);
    chat c = {.tokenizer = tokenizer, .options = options, .json = json, .length = length};
    om_bytes prompt = {0}, quoted = {0}, ids = {0};
    omni_buffer *made = NULL;
    omni_status status = render(&c, &prompt, &quoted, error);
    if (!status && c.continues)
        status = cut_at_tag(&prompt, &quoted, error);
    if (!status && tokens) {
        size_t count =
            om_option_int(options, OM_OPT_TRUST_MESSAGES) ? 0 : quoted.length / sizeof(om_span);
        /* The template writes BOS if the model wants one, so the tokenizer adds nothing. */
        status = om_tokenizer_encode(tokenizer, prompt.data, prompt.length,
                                     (const om_span *)quoted.data, count, false, &ids, error);
        if (!status)
            status = om_bytes_finish(&ids, sizeof(int32_t), &made, error);
    }
    if (!status && text)
        status = om_bytes_finish(&prompt, 1, text, error);
    if (!status && tokens)
        *tokens = made;
    else
        omni_buffer_release(made);
    om_bytes_free(&prompt);
    om_bytes_free(&quoted);
    om_bytes_free(&ids);
    return status;
}
