#include "answer.h"
#include "input.h"
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum { ANSWER_ROOM = 1024 }; /* tokens that are kept free without -n */

typedef struct {
    const args *line;
    const omni_tokenizer *tokenizer;
    omni_generator *generator;
    size_t context;
    json_object *messages;
    input in;
} conversation;

/* Shows a failure that the conversation survives. Returns whether there was none. */
static bool survive(omni_error *error)
{
    if (error)
        complain("%s", omni_error_message(error));
    omni_error_release(error);
    return !error;
}

static void replace_messages(conversation *talk, json_object *messages)
{
    json_object_put(talk->messages);
    talk->messages = messages;
}

static bool has_role(json_object *messages, size_t index, const char *role)
{
    const char *own = member_text(json_object_array_get_idx(messages, index), "role");
    return own && strcmp(own, role) == 0;
}

/* Drops a message and its answer, but never the system message or the last. False if none is left. */
static bool drop_oldest_turn(json_object *messages)
{
    size_t first = has_role(messages, 0, "system"), count = json_object_array_length(messages);
    size_t end = first + 1;
    while (end < count && !has_role(messages, end, "user"))
        end++;
    return end < count && json_object_array_del_idx(messages, first, end - first) == 0;
}

/* Submits the messages, without old turns if they leave the answer too little room. The rest must
 * then be computed again, so enough go to put the next time off. */
static omni_status submit_fitting(conversation *talk, json_object *messages, int64_t *request,
                                  omni_error **error)
{
    const omni_options *options = talk->line->options;
    size_t room = (size_t)args_int(talk->line, "max_tokens", ANSWER_ROOM, 0, INT32_MAX);
    size_t most = talk->context - (room < talk->context / 4 ? room : talk->context / 4), dropped = 0;
    omni_buffer *tokens = NULL;
    for (;; dropped++) {
        omni_status status = messages_tokens(messages, talk->tokenizer, options, &tokens, error);
        if (status)
            return status;
        if (omni_buffer_length(tokens) <= (dropped ? most - most / 4 : most) ||
            !drop_oldest_turn(messages))
            break;
        omni_buffer_release(tokens);
    }
    omni_status status = omni_generator_submit(talk->generator, omni_buffer_data(tokens),
                                               omni_buffer_length(tokens), options, request, error);
    omni_buffer_release(tokens);
    if (!status && dropped)
        note("dropped the %zu oldest turn%s to fit the context of %zu tokens", dropped,
             dropped > 1 ? "s" : "", talk->context);
    return status;
}

/* False if the message was refused, which leaves the conversation as it was. */
static bool take_turn(conversation *talk, const char *text, size_t length)
{
    catch_interrupt();
    json_object *messages = NULL;
    json_object_deep_copy(talk->messages, &messages, NULL);
    messages_add(must(messages), "user", text, length);
    int64_t request = 0;
    omni_error *error = NULL;
    if (submit_fitting(talk, messages, &request, &error) == OMNI_ERROR_UNSUPPORTED)
        die("%s; 'omni run' continues plain text", omni_error_message(error));
    if (!survive(error)) {
        json_object_put(messages);
        return false;
    }
    replace_messages(talk, messages);

    OWNED answer *answers = answers_stream(talk->generator, request, talk->line, &interrupted);
    answer result = *answers;
    putchar('\n');
    flush_results();
    answer_report_stop(&result);
    if (args_text(talk->line, "verbose"))
        answer_report_speed(&result);
    if (result.stop == OMNI_STOP_CANCELLED && !result.length)
        json_object_array_del_idx(messages, json_object_array_length(messages) - 1, 1);
    else
        messages_add(messages, "assistant", result.text, result.length);
    free(result.text);
    return true;
}

/* The messages go into the file's note, beside what has been computed of them. */
static bool save(conversation *talk, const char *path)
{
    const omni_options *options = talk->line->options;
    omni_buffer *tokens = NULL; /* it stays so if a template refuses a conversation without turns */
    messages_tokens(talk->messages, talk->tokenizer, options, &tokens, NULL);
    omni_error *error = NULL;
    if (!omni_generator_save(talk->generator, omni_buffer_data(tokens), omni_buffer_length(tokens),
                             options, json_object_to_json_string(talk->messages), path, &error))
        note("saved %zu messages to %s", json_object_array_length(talk->messages), path);
    omni_buffer_release(tokens);
    return survive(error);
}

static bool load(conversation *talk, const char *path)
{
    omni_buffer *text;
    omni_error *error = NULL;
    if (omni_generator_restore(talk->generator, path, talk->line->options, &text, &error))
        return survive(error);
    json_object *messages = json_tokener_parse(omni_buffer_data(text));
    omni_buffer_release(text);
    if (!json_object_is_type(messages, json_type_array)) {
        complain("%s: this session holds no conversation", path);
        json_object_put(messages);
        return false;
    }
    replace_messages(talk, messages);
    note("loaded %zu messages from %s", json_object_array_length(messages), path);
    return true;
}

/* Runs /save or /load on the rest of its line, where a leading ~/ is the home folder. */
static bool use_file(conversation *talk, bool (*action)(conversation *, const char *),
                     const char *rest)
{
    rest += strspn(rest, " ");
    int length = (int)strlen(rest);
    while (length && rest[length - 1] == ' ')
        length--;
    if (!length) {
        complain("/save and /load need the name of a file");
        return false;
    }
    const char *home = strncmp(rest, "~/", 2) == 0 ? setting("HOME") : NULL;
    OWNED char *path =
        home ? format("%s%.*s", home, length - 1, rest + 1) : format("%.*s", length, rest);
    return action(talk, path);
}

static bool take_line(conversation *talk, const char *text, size_t length)
{
    bool has_verb = strcspn(text, " ") == strlen("/save");
    if (has_verb && strncmp(text, "/save", strlen("/save")) == 0)
        return use_file(talk, save, text + strlen("/save"));
    if (has_verb && strncmp(text, "/load", strlen("/load")) == 0)
        return use_file(talk, load, text + strlen("/load"));
    if (strcmp(text, "/clear") == 0)
        replace_messages(talk, messages_start(talk->line));
    else if (length)
        return take_turn(talk, text, length);
    return true;
}

static int chat(const args *line)
{
    omni_model *model = model_load(line);
    conversation talk = {
        .line = line, .tokenizer = model_tokenizer(line, model), .messages = messages_start(line)};
    CHECK(omni_generator_create(model, line->options, &talk.generator, &error));
    talk.context = generator_context(talk.generator);
    input_open(&talk.in);

    int status = EXIT_SUCCESS;
    while (status == EXIT_SUCCESS) {
        size_t length;
        OWNED char *text = input_read(&talk.in, &length);
        if (!text || strcmp(text, "/exit") == 0)
            break;
        if (!take_line(&talk, text, length) && !talk.in.editor)
            status = EXIT_FAILURE; /* a script's later lines would build on the missing turn */
    }

    input_close(&talk.in);
    json_object_put(talk.messages);
    omni_generator_release(talk.generator);
    omni_model_release(model);
    return status;
}

const command chat_command = {
    .name = "chat",
    .usage = "[MODEL] [OPTIONS]",
    .summary = "Hold a conversation, typed or piped in with a message on each line",
    .model = OPTIONAL_MODEL,
    .flags =
        (const flag[]){
            {"system", 0, "TEXT", "A system message to start the conversation"},
            {"max_tokens", 'n', NULL, NULL},
            {0},
        },
    .options = "runtime model cache show_special chat sampler request",
    .except = "logprobs prompt_logprobs embed sequences raw generation_prompt",
    .run = chat,
};
