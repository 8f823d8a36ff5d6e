/* The messages of a chat: typed with line editing, or a line each from a pipe. */
#ifndef TOOLS_INPUT_H
#define TOOLS_INPUT_H

#include <histedit.h>
#include <signal.h>
#include <stdbool.h>

/* Zeroed before input_open. */
typedef struct {
    EditLine *editor; /* NULL unless a person is typing */
    History *history;
    bool continued, discarded;
} input;

void input_open(input *in);
/* The next message, for the caller to free, or NULL at the end. */
char *input_read(input *in, size_t *length);
void input_close(input *in);

/* Clears `interrupted`, which Ctrl-C then sets instead of ending the program. */
void catch_interrupt(void);
extern volatile sig_atomic_t interrupted;

#endif
