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

typedef struct {
    const args *line;
    const omni_tokenizer *tokenizer;
    omni_generator *generator;
    json_object *messages;
    input in;
} conversation;

static void forget_last(json_object *messages)
{
    json_object_array_del_idx(messages, json_object_array_length(messages) - 1, 1);
}

/* False if the message was refused, which leaves the conversation as it was. */
static bool take_turn(conversation *talk, const char *text, size_t length)
{
    catch_interrupt();
    messages_add(talk->messages, "user", text, length);
    int64_t request;
    omni_error *error = NULL;
    omni_status status = messages_submit(talk->messages, talk->tokenizer, talk->generator,
                                         talk->line->options, &request, &error);
    if (status == OMNI_ERROR_UNSUPPORTED)
        die("%s; 'omni run' continues plain text", omni_error_message(error));
    if (status) {
        if (status == OMNI_ERROR_CONTEXT_FULL || status == OMNI_ERROR_CACHE_FULL)
            complain("the context is full, so this message was not sent; /clear starts over (%s)",
                     omni_error_message(error));
        else
            complain("%s", omni_error_message(error));
        omni_error_release(error);
        forget_last(talk->messages);
        return false;
    }

    OWNED answer *answers = answers_stream(talk->generator, request, talk->line, &interrupted);
    answer result = *answers;
    putchar('\n');
    flush_results();
    answer_report_stop(&result);
    if (args_text(talk->line, "verbose"))
        answer_report_speed(&result);
    if (result.stop == OMNI_STOP_CANCELLED && !result.length)
        forget_last(talk->messages);
    else
        messages_add(talk->messages, "assistant", result.text, result.length);
    free(result.text);
    return true;
}

static int chat(const args *line)
{
    omni_model *model = model_load(line);
    conversation talk = {
        .line = line, .tokenizer = model_tokenizer(line, model), .messages = messages_start(line)};
    CHECK(omni_generator_create(model, line->options, &talk.generator, &error));
    input_open(&talk.in);

    int status = EXIT_SUCCESS;
    while (status == EXIT_SUCCESS) {
        size_t length;
        OWNED char *text = read_message(&talk.in, &length);
        if (!text || strcmp(text, "/exit") == 0)
            break;
        if (strcmp(text, "/clear") == 0) {
            json_object_put(talk.messages);
            talk.messages = messages_start(line);
        } else if (length && !take_turn(&talk, text, length) && !talk.in.editor) {
            status = EXIT_FAILURE; /* a script's later lines would build on the missing turn */
        }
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
