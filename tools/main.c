#include "args.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {
    &run_command,  &chat_command,   &serve_command, &tokenize_command,
    &eval_command, &bench_command,  &info_command,  &backends_command,
    &pull_command, &export_command, NULL,
};

static void print_overview(FILE *out)
{
    fputs("Usage: omni COMMAND [MODEL] [OPTIONS]\n\n", out);
    for (const command *const *each = commands; *each; each++)
        fprintf(out, "  %-10s%s\n", (*each)->name, (*each)->summary);
    fputs(
        "\nMODEL is a folder, a file, or owner/name on the Hugging Face hub.\n"
        "'omni COMMAND --help' lists a command's options, and 'omni --version' gives the version.\n",
        out);
}

static int dispatch(int argc, char **argv)
{
    if (!argc) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("omni %s\n", omni_version());
        return EXIT_SUCCESS;
    }
    if (has_word("help --help -h", argv[0])) {
        if (argc > 1 && !has_word("help --help -h", argv[1]))
            return dispatch(2, (char *[]){argv[1], "--help", NULL});
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    for (const command *const *each = commands; *each; each++) {
        if (strcmp(argv[0], (*each)->name) != 0)
            continue;
        args line = args_parse(*each, argc, argv);
        int status = (*each)->run(&line);
        args_free(&line);
        return status;
    }
    complain("unknown command \"%s\"\nTry 'omni --help'.", argv[0]);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* A write that fails is then an error like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int status = dispatch(argc - 1, argv + 1);
    flush_results();
    return status;
}
