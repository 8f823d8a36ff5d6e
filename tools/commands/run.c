#include "answer.h"
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The first answer has been streamed. Further ones follow it, each after a line of dashes. */
static void print_rest(answer *results, size_t count)
{
    answer total = *results;
    for (answer *each = results; each < results + count; each++) {
        if (each > results) {
            fputs("---\n", stdout);
            fwrite(each->text, 1, each->length, stdout);
            total.generated_tokens += each->generated_tokens;
            total.drafted_tokens += each->drafted_tokens;
            total.accepted_tokens += each->accepted_tokens;
            if (each->generate_seconds > total.generate_seconds)
                total.generate_seconds = each->generate_seconds;
        }
        /* A pipe or file gets a single completion and nothing more. */
        if (each->length && each->text[each->length - 1] != '\n')
            fputc('\n', count > 1 || isatty(STDOUT_FILENO) ? stdout : stderr);
        flush_results();
        answer_report_stop(each);
        free(each->text);
    }
    answer_report_speed(&total);
}

static int run(const args *line)
{
    const char *raw = args_text(line, "raw");
    if (args_text(line, "system") && raw && has_word("true 1", raw))
        args_refuse(line, "--system needs the chat template, which --raw skips");
    size_t length;
    OWNED char *prompt = args_input(line, &length);
    if (!length && !args_text(line, "prompt") && !args_text(line, "file"))
        args_refuse(line, "stdin is empty; give a prompt with -p TEXT or -f FILE");
    omni_model *draft, *model = model_load_with_draft(line, &draft);
    const omni_tokenizer *tokenizer = model_tokenizer(line, model);
    omni_generator *generator;
    CHECK(omni_generator_create(model, line->options, &generator, &error));
    if (draft)
        CHECK(omni_generator_set_draft(generator, draft, &error));
    omni_model_release(draft);

    int64_t request;
    if (args_text(line, "system")) {
        json_object *messages = messages_start(line);
        messages_add(messages, "user", prompt, length);
        omni_buffer *tokens;
        CHECK(messages_tokens(messages, tokenizer, line->options, &tokens, &error));
        CHECK(omni_generator_submit(generator, omni_buffer_data(tokens), omni_buffer_length(tokens),
                                    line->options, &request, &error));
        omni_buffer_release(tokens);
        json_object_put(messages);
    } else {
        CHECK(omni_generator_submit_text(generator, prompt, length, line->options, &request, &error));
    }
    OWNED answer *results = answers_stream(generator, request, line, NULL);
    print_rest(results, answers_count(line));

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
            {"draft", 0, "MODEL", "A smaller model with the same tokenizer, to draft tokens"},
            {"max_tokens", 'n', NULL, NULL},
            {0},
        },
    .options = "runtime model cache text chat sampler request",
    .except = "logprobs prompt_logprobs embed",
    .run = run,
};
