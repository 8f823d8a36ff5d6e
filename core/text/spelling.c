/* A token's own bytes, of which a decoder gives only those that make whole characters. */
#include "text/spelling.h"

#include "text/decode.h"

void om_token_bytes(const omni_tokenizer *tokenizer, int32_t token, om_bytes *out)
{
    if ((size_t)token >= tokenizer->vocab.size || !tokenizer->vocab.tokens[token].flags)
        return;
    const char *text = om_vocab_text(&tokenizer->vocab, token);
    size_t length = tokenizer->vocab.tokens[token].length;
    om_decoding decoding = {.tokenizer = tokenizer, .show_special = true, .text = *out};
    for (size_t i = 0; i < tokenizer->decoder.count; i++) {
        const om_step *step = &tokenizer->decoder.at[i];
        int byte = step->kind == OM_STEP_BYTE_TOKENS ? om_named_byte(text, length) : -1;
        if (byte >= 0)
            om_bytes_add(out, &(uint8_t){byte}, 1);
        if (step->kind == OM_STEP_ALPHABET)
            om_add_spelled_bytes(out, text, length);
        if (byte >= 0 || step->kind == OM_STEP_ALPHABET)
            return;
        decoding.states[i] = (om_decode_state){.started = true, .stripped = step->left};
    }
    bool pushed = om_decoding_push(&decoding, token);
    *out = decoding.text;
    out->failed = !pushed;
    decoding.text = (om_bytes){0};
    om_decoding_free(&decoding);
}

omni_status omni_tokenizer_bytes(const omni_tokenizer *tokenizer, int32_t token, omni_buffer **bytes,
                                 omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(bytes);
    if (token < 0)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "token id %d is negative", token);
    om_bytes out = {0};
    om_token_bytes(tokenizer, token, &out);
    return om_bytes_finish(&out, 1, bytes, error);
}
