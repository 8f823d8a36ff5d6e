/* One byte for the kind of constraint. Parts: its source, and a text that steers the output: each
 * byte picks the first allowed token from its own on. */
#include "fuzz.h"

#include "grammar/constraint.h"

enum { MAX_TOKENS = 24, END = 1 };

static int32_t token_of(uint8_t byte)
{
    static int32_t tokens[256];
    for (int32_t id = 0; !tokens[byte] && id < (int32_t)omni_model_vocab_size(fuzz_model()); id++) {
        omni_buffer *text;
        FUZZ_CHECK(!omni_tokenizer_bytes(omni_model_tokenizer(fuzz_model()), id, &text, &fuzz_error));
        if (omni_buffer_length(text) == 1)
            tokens[*(const uint8_t *)omni_buffer_data(text)] = id;
        omni_buffer_release(text);
    }
    return tokens[byte];
}

static void walk(om_constraint *constraint, fuzz_input text)
{
    size_t vocab = omni_model_vocab_size(fuzz_model());
    int32_t output[MAX_TOKENS];
    for (size_t count = 0; count < MAX_TOKENS && text.size; count++) {
        const uint64_t *mask;
        omni_status status = om_constraint_mask(constraint, output, count, vocab, &mask, &fuzz_error);
        FUZZ_CHECK(status != OMNI_ERROR_ARGUMENT); /* what the last mask allowed is allowed */
        if (!fuzz_ok(status))
            return;
        size_t id = (size_t)token_of(fuzz_byte(&text));
        for (size_t tried = 0; !(mask[id / 64] >> id % 64 & 1); id = (id + 1) % vocab)
            FUZZ_CHECK(tried++ < vocab);
        output[count] = (int32_t)id;
        if (id == END)
            return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const keys[] = {"json_schema", "regex", "grammar"};
    fuzz_input input = {(const char *)data, size};
    const char *key = keys[fuzz_byte(&input) % OM_COUNT(keys)];
    char *source = fuzz_text(&input);
    omni_options *options = fuzz_options("stop_tokens=1");
    om_constraint *constraint;
    if (fuzz_ok(omni_options_set(options, key, source, &fuzz_error)) &&
        fuzz_ok(om_constraint_create(fuzz_model(), options, NULL, &constraint, &fuzz_error)) &&
        constraint) {
        walk(constraint, input);
        om_constraint_free(constraint);
    }
    omni_options_release(options);
    om_free(source);
    return 0;
}
