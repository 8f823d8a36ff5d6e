#include "model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int tokenize(const args *line)
{
    size_t length;
    OWNED char *text = args_input(line, &length);
    OWNED char *path = model_path(line, HUB_TOKENIZER);
    omni_tokenizer *tokenizer;
    omni_buffer *tokens;
    CHECK(omni_tokenizer_load(path, &tokenizer, &error));
    CHECK(omni_tokenizer_encode(tokenizer, text, length, line->options, &tokens, &error));

    const int32_t *ids = omni_buffer_data(tokens);
    putchar('[');
    for (size_t i = 0; i < omni_buffer_length(tokens); i++)
        printf(i ? ", %" PRId32 : "%" PRId32, ids[i]);
    puts("]");
    omni_buffer_release(tokens);
    omni_tokenizer_release(tokenizer);
    return EXIT_SUCCESS;
}

const command tokenize_command = {
    .name = "tokenize",
    .usage = "MODEL [-p TEXT | -f FILE] [OPTIONS]",
    .summary = "Print the token ids of a text as a JSON array",
    .model = REQUIRED_MODEL,
    .flags =
        (const flag[]){
            {"prompt", 'p', "TEXT", "The text; without -p or -f it is read from stdin"},
            {"file", 'f', "FILE", "Take the exact bytes of a file"},
            {0},
        },
    .options = "add_special parse_special",
    .run = tokenize,
};
