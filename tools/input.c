#include "input.h"

#include "report.h"

#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    (void)number;
    interrupted = 1;
}

void catch_interrupt(void)
{
    interrupted = 0;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, NULL);
}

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

void input_open(input *in)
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

void input_close(input *in)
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

char *input_read(input *in, size_t *length)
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
