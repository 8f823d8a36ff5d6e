/* Everything that goes to stderr, and the ways in which the program ends early. */
#ifndef TOOLS_REPORT_H
#define TOOLS_REPORT_H

#include "util.h"

enum { EXIT_USAGE = 2 };

/* One line of statistics or advice. */
void note(const char *pattern, ...) PRINTF(1);
/* One line about a failure that the program outlives. */
void complain(const char *pattern, ...) PRINTF(1);
_Noreturn void die(const char *pattern, ...) PRINTF(1);
_Noreturn void die_errno(const char *subject);

/* Ends the program if a call to the library fails. The call passes `&error`. */
#define CHECK(call)                               \
    do {                                          \
        omni_error *error = NULL;                 \
        if (call)                                 \
            die("%s", omni_error_message(error)); \
    } while (0)

/* Flushes stdout, and ends the program if anything written to it was lost. */
void flush_results(void);

/* Draws a bar if stderr is a terminal and the work is slow enough to watch. Reaching the total, or
 * any other message, removes it. */
void progress(const char *label, uint64_t done, uint64_t total);
void progress_clear(void);
/* Makes the library report to such a bar. NULL turns that off. */
void progress_attach(omni_options *options, const char *label);

/* A size such as "269.1 MB". */
typedef struct size_text {
    char text[32];
} size_text;
size_text human_size(uint64_t count);

#endif
