#include "answer.h"
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int run(const args *line)
{
    const char *raw = args_text(line, "raw");
    if (args_text(line, "system") && raw && has_word("true 1", raw))
        args_refuse(line, "--system needs the chat template, which --raw skips");
    size_t length;
    OWNED char *prompt = args_input(line, &length);
    if (!length && !args_text(line, "prompt") && !args_text(line, "file"))
        args_refuse(line, "stdin is empty; give a prompt with -p TEXT or -f FILE");
    omni_model *model = model_load(line);
    const omni_tokenizer *tokenizer = model_tokenizer(line, model);
    omni_generator *generator;
    CHECK(omni_generator_create(model, line->options, &generator, &error));

    int64_t request;
    if (args_text(line, "system")) {
        json_object *messages = messages_start(line);
        messages_add(messages, "user", prompt, length);
        CHECK(messages_submit(messages, tokenizer, generator, line->options, &request, &error));
        json_object_put(messages);
    } else {
        CHECK(omni_generator_submit_text(generator, prompt, length, line->options, &request, &error));
    }
    answer result = answer_stream(generator, request, NULL);
    /* A pipe or file gets the completion and nothing more. */
    if (result.length && result.text[result.length - 1] != '\n')
        fputc('\n', isatty(STDOUT_FILENO) ? stdout : stderr);
    answer_report_stop(&result);
    answer_report_speed(&result);

    free(result.text);
    omni_generator_release(generator);
    omni_model_release(model);
    return EXIT_SUCCESS;
}

const command run_command = {
    .name = "run",
    .usage = "[MODEL] [-p TEXT | -f FILE] [OPTIONS]",
    .summary = "Stream the answer to one prompt",
    .model = OPTIONAL_MODEL,
    .flags =
        (const flag[]){
            {"prompt", 'p', "TEXT", "The prompt; without -p or -f it is read from stdin"},
            {"file", 'f', "FILE", "Read the prompt from a file"},
            {"system", 0, "TEXT", "A system message to go before the prompt"},
            {"max_tokens", 'n', NULL, NULL},
            {0},
        },
    .options = "runtime model cache text chat sampler request",
    .except = "logprobs",
    .run = run,
};
