#include "answer.h"
#include "model.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

static void catch_interrupt(void)
{
    interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, NULL);
}

/* ---- Input ---- */

typedef struct {
    EditLine *editor; /* NULL unless a person is typing */
    History *history;
    bool continued, discarded;
} input;

static char *prompt_text(EditLine *editor)
{
    input *in;
    el_get(editor, EL_CLIENTDATA, &in);
    return in->continued ? ". " : "> ";
}

static unsigned char discard_line(EditLine *editor, int key)
{
    (void)key;
    input *in;
    el_get(editor, EL_CLIENTDATA, &in);
    in->discarded = true;
    return CC_EOF;
}

static void input_open(input *in)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO))
        return;
    /* Models read UTF-8, and libedit drops whatever the locale cannot spell. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    in->editor = must(el_init("omni", stdin, stderr, stderr));
    in->history = must(history_init());
    history(in->history, &(HistEvent){0}, H_SETSIZE, 1000);
    el_set(in->editor, EL_CLIENTDATA, in);
    el_set(in->editor, EL_PROMPT, prompt_text);
    el_set(in->editor, EL_EDITOR, "emacs");
    el_set(in->editor, EL_SIGNAL, 1);
    el_set(in->editor, EL_HIST, history, in->history);
    /* While a line is edited, Ctrl-C is a key: libedit would miss a signal between two reads. */
    el_set(in->editor, EL_SETTY, "-d", "-intr", NULL);
    el_set(in->editor, EL_ADDFN, "discard-line", "Discard the line", discard_line);
    el_set(in->editor, EL_BIND, "^C", "discard-line", NULL);
    catch_interrupt();
    el_source(in->editor, NULL);
    note("Ctrl-C stops an answer, /clear starts over, and Ctrl-D or /exit leaves.\n"
         "/save FILE and /load FILE keep a conversation and bring it back.\n"
         "End a line with \\ to go on in the next.");
}

static void input_close(input *in)
{
    if (in->editor) {
        el_end(in->editor);
        history_end(in->history);
    }
}

/* The next message, which is empty if Ctrl-C discarded it, or NULL at the end. */
static char *read_typed(input *in)
{
    in->discarded = false;
    int count;
    const char *typed = el_gets(in->editor, &count);
    if (!typed) {
        fputc('\n', stderr);
        return in->discarded ? format("%s", "") : NULL;
    }
    char *text = must(strndup(typed, strlen(typed) - ends_with(typed, "\n")));
    if (*text)
        history(in->history, &(HistEvent){0}, H_ENTER, text);
    if (!ends_with(text, "\\"))
        return text;

    OWNED char *first = text;
    in->continued = true;
    OWNED char *rest = read_typed(in);
    in->continued = false;
    return rest && !in->discarded ? format("%.*s\n%s", (int)strlen(first) - 1, first, rest)
                                  : format("%s", "");
}

static char *read_message(input *in, size_t *length)
{
    if (in->editor) {
        char *text = read_typed(in);
        *length = text ? strlen(text) : 0;
        return text;
    }
    signal(SIGINT, SIG_DFL);
    char *text = NULL;
    ssize_t got = getline(&text, &(size_t){0}, stdin);
    if (got < 0) {
        if (ferror(stdin))
            die_errno("stdin");
        free(text);
        return NULL;
    }
    got -= text[got - 1] == '\n';
    got -= got && text[got - 1] == '\r';
    text[got] = '\0';
    *length = (size_t)got;
    return text;
}

/* ---- Conversation ---- */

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

static size_t context_of(omni_generator *generator)
{
    omni_buffer *text;
    CHECK(omni_generator_describe(generator, &text, &error));
    json_object *state = take_json(text);
    size_t context = json_object_get_uint64(json_object_object_get(state, "context"));
    json_object_put(state);
    return context;
}

static int chat(const args *line)
{
    omni_model *model = model_load(line);
    conversation talk = {
        .line = line, .tokenizer = model_tokenizer(line, model), .messages = messages_start(line)};
    CHECK(omni_generator_create(model, line->options, &talk.generator, &error));
    talk.context = context_of(talk.generator);
    input_open(&talk.in);

    int status = EXIT_SUCCESS;
    while (status == EXIT_SUCCESS) {
        size_t length;
        OWNED char *text = read_message(&talk.in, &length);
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
