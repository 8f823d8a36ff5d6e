/* Parts: a text to encode, and the files below. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"tokenizer_config.json",
                                        "tokenizer.json",
                                        "tokenizer.model",
                                        "vocab.json",
                                        "merges.txt",
                                        "special_tokens_map.json",
                                        "added_tokens.json",
                                        "chat_template.jinja",
                                        "chat_template.json",
                                        "config.json",
                                        NULL};
    fuzz_input input = {(const char *)data, size}, text = fuzz_part(&input);
    fuzz_write(input, names);
    fuzz_use_tokenizer(fuzz_folder(), text);
    return 0;
}
