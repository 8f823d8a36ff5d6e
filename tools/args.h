/* The command line: a command's own flags, and the library's options as flags. */
#ifndef TOOLS_ARGS_H
#define TOOLS_ARGS_H

#include "report.h"

typedef struct flag {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;  /* NULL when this only gives a letter to the library's option `name` */
} flag;

typedef struct args args;

typedef struct command {
    const char *name, *usage, *summary;
    enum { NO_MODEL, OPTIONAL_MODEL, REQUIRED_MODEL } model;
    const flag *flags;   /* up to one without a name; may be NULL */
    const char *options; /* the scopes and keys that it takes from the library, between spaces */
    const char *except;  /* keys of those scopes that it has no use for; may be NULL */
    int (*run)(const args *line);
} command;

struct args {
    const command *command;
    const char *model;
    omni_options *options;
    json_object *given; /* the last value of each flag or key that was given */
};

extern const command backends_command, bench_command, chat_command, eval_command, export_command,
    info_command, pull_command, run_command, serve_command, tokenize_command;

#define DEFAULT_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"

/* argv[0] is the command's name. Ends the program on wrong usage or --help. */
args args_parse(const command *which, int argc, char **argv);
void args_free(args *line);
/* The value of an own flag or a library key, "true" for a switch, or NULL if it was not given. */
const char *args_text(const args *line, const char *name);
int64_t args_int(const args *line, const char *name, int64_t fallback, int64_t min, int64_t max);
/* The text of -p, of -f or of stdin, for the caller to free. */
char *args_input(const args *line, size_t *length);
_Noreturn void args_refuse(const args *line, const char *pattern, ...) PRINTF(2);

#endif
