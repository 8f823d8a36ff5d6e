/* Parts: a chat template, and the JSON of a request. */
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char usual[] =
        "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"}, {\"role\": "
        "\"user\", "
        "\"content\": \"\u00df<|end|>\"}], \"place\": {\"zone\": \"a < 3\", \"age\": 7}, \"odd\": "
        "\"\\u0001'\", \"numbers\": [0, -1, 9223372036854775807, -9223372036854775808, 0.1, 1e300], "
        "\"people\": [{\"name\": \"bo\", \"age\": 30, \"pet\": {\"kind\": \"cat\"}}, {\"age\": 25}]}";
    static omni_tokenizer *tokenizer;
    if (!tokenizer)
        FUZZ_CHECK(!omni_tokenizer_load(fuzz_fixture("chat"), &tokenizer, &fuzz_error));
    fuzz_input input = {(const char *)data, size};
    char *source = fuzz_text(&input);
    if (!input.size)
        input = (fuzz_input){usual, sizeof usual - 1};
    omni_options *options = fuzz_options("");
    omni_buffer *ids, *text;
    if (fuzz_ok(omni_options_set(options, "chat_template", source, &fuzz_error)) &&
        fuzz_ok(omni_tokenizer_chat(tokenizer, input.data, input.size, options, &ids, &text,
                                    &fuzz_error))) {
        omni_buffer_release(ids);
        omni_buffer_release(text);
    }
    omni_options_release(options);
    om_free(source);
    return 0;
}
