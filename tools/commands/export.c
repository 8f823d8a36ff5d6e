#include "model.h"

#include <signal.h>
#include <stdlib.h>

static volatile sig_atomic_t caught;

static void on_signal(int number)
{
    caught = number;
}

static int32_t on_progress(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    progress("exporting", done, total);
    return caught;
}

static int export(const args *line)
{
    const char *folder = args_text(line, "out");
    if (!folder)
        args_refuse(line, "name the new folder with --out");
    if (args_text(line, "weights") && has_word("q8 q4", args_text(line, "weights")))
        args_refuse(line, "--weights quantises at load; export keeps the file's precision");
    OWNED char *path = model_path(line, HUB_MODEL);

    /* A signal cancels the call, which removes what it has written, and then takes its course. */
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (signal(signals[i], on_signal) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    omni_options_set_progress(line->options, on_progress, NULL);
    omni_error *error = NULL;
    omni_status status =
        omni_model_export(path, args_text(line, "lora"), folder, line->options, &error);
    progress_clear();
    if (status && caught) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
    if (status)
        die("%s", omni_error_message(error));
    return EXIT_SUCCESS;
}

const command export_command = {
    .name = "export",
    .usage = "MODEL --out FOLDER [--lora FILE] [OPTIONS]",
    .summary = "Write a float model as a Hugging Face folder",
    .model = REQUIRED_MODEL,
    .flags =
        (const flag[]){
            {"out", 'o', "FOLDER", "The folder to write, which must be new or empty"},
            {"lora", 0, "FILE", "Merge in a LoRA adapter: a PEFT folder or an omni .pth file"},
            {0},
        },
    .options = "model threads",
    .except = "backend weights pack_bf16 draft_copy",
    .run = export,
};
