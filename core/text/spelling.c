/* A token's own bytes, of which a decoder gives only those that make whole characters. */
#include "text/spelling.h"

#include "text/decode.h"

#include <stdlib.h>

static bool add_alphabet(const char *text, size_t length, om_bytes *out)
{
    for (size_t at = 0; at < length; at += om_utf8_size(text[at]))
        if (om_alphabet_byte(om_utf8_code(text + at)) < 0)
            return false;
    for (size_t at = 0; at < length; at += om_utf8_size(text[at]))
        om_bytes_add(out, &(uint8_t){om_alphabet_byte(om_utf8_code(text + at))}, 1);
    return true;
}

static bool add_named_byte(const char *text, size_t length, om_bytes *out)
{
    char *end;
    if (length != strlen("<0x41>") || memcmp(text, "<0x", 3) != 0 || text[5] != '>')
        return false;
    uint8_t byte = (uint8_t)strtol(text + 1, &end, 16);
    om_bytes_add(out, &byte, end == text + 5);
    return end == text + 5;
}

void om_token_bytes(const omni_tokenizer *tokenizer, int32_t token, om_bytes *out)
{
    if ((size_t)token >= tokenizer->vocab.size || !tokenizer->vocab.tokens[token].flags)
        return;
    const char *text = om_vocab_text(&tokenizer->vocab, token);
    size_t length = tokenizer->vocab.tokens[token].length;
    om_decoding decoding = {.tokenizer = tokenizer, .show_special = true, .text = *out};
    for (size_t i = 0; i < tokenizer->decoder.count; i++) {
        const om_step *step = &tokenizer->decoder.at[i];
        if ((step->kind == OM_STEP_ALPHABET && add_alphabet(text, length, out)) ||
            (step->kind == OM_STEP_BYTE_TOKENS && add_named_byte(text, length, out)))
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
