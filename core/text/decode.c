#include "text/decode.h"

#include "api/options.h"

#include <stdlib.h>

static const char replacement[] = "\xef\xbf\xbd";

static void run(om_decoding *d, size_t index, const char *text, size_t length);

static void replace(om_bytes *out, const char *text, size_t length, const om_bytes *old,
                    const char *with, size_t with_length)
{
    const char *end = text + length;
    for (const char *found; (found = memmem(text, end - text, old->data, old->length));) {
        om_bytes_add(out, text, found - text);
        om_bytes_add(out, with, with_length);
        text = found + old->length;
    }
    om_bytes_add(out, text, end - text);
}

/* A token with any character outside the alphabet, as added tokens have, stands for itself. */
void om_add_spelled_bytes(om_bytes *out, const char *text, size_t length)
{
    size_t start = out->length, end = start;
    om_bytes_add(out, text, length);
    if (out->failed)
        return;
    for (size_t at = 0; at < length; at += om_utf8_size(text[at])) {
        int byte = om_alphabet_byte(om_utf8_code(text + at));
        if (byte < 0) {
            memcpy(out->data + start, text, length);
            return;
        }
        out->data[end++] = (char)byte;
    }
    out->length = end;
}

/* The byte that a token such as <0x41> names, or -1. */
int om_named_byte(const char *text, size_t length)
{
    if (length != 6 || memcmp(text, "<0x", 3) != 0 || text[5] != '>')
        return -1;
    const char digits[] = {text[3], text[4], 0};
    return strspn(digits, "0123456789abcdefABCDEF") == 2 ? (int)strtol(digits, NULL, 16) : -1;
}

/* Passes on the bytes in a step's buffer as characters. Unless they are the `last`, an unfinished
 * character waits in the step's state. */
static void pass_bytes(om_decoding *d, size_t index, bool last)
{
    om_bytes *bytes = &d->buffers[index];
    om_decode_state *state = &d->states[index];
    /* The reference gives one U+FFFD for each bad byte token, but one for a whole broken sequence in
     * a byte-level vocabulary. */
    bool singly = d->tokenizer->decoder.at[index].kind == OM_STEP_BYTE_TOKENS;
    bool spoiled =
        singly && d->whole_runs && om_utf8_valid(bytes->data, bytes->length) < bytes->length;
    state->begun_length = 0;
    for (size_t at = 0, size; at < bytes->length; at += size) {
        const char *text = bytes->data + at;
        size_t rest = bytes->length - at;
        size = spoiled ? 0 : om_utf8_valid(text, rest);
        if (size) {
            run(d, index + 1, text, size);
            continue;
        }
        size = om_utf8_begun(text, rest);
        if (size == rest && !last) {
            memcpy(state->begun, text, size);
            state->begun_length = size;
        } else {
            run(d, index + 1, replacement, strlen(replacement));
            size = singly ? 1 : OM_MAX(size, 1);
        }
    }
    bytes->length = 0;
}

static void strip(om_decoding *d, size_t index, const char *text, size_t length)
{
    const om_step *step = &d->tokenizer->decoder.at[index];
    const char *unwanted = step->text.data;
    size_t size = step->text.length, count = step->fused ? d->states[index].stripped : 0;
    for (; count < step->left && length >= size && memcmp(text, unwanted, size) == 0; count++)
        text += size, length -= size;
    d->states[index].stripped = length ? step->left : count;
    for (count = 0; count < step->right && length >= size; count++)
        if (memcmp(text + length - size, unwanted, size) == 0)
            length -= size;
        else
            break;
    run(d, index + 1, text, length);
}

static void run(om_decoding *d, size_t index, const char *text, size_t length)
{
    if (index == d->tokenizer->decoder.count) {
        om_bytes_add(&d->text, text, length);
        return;
    }
    const om_step *step = &d->tokenizer->decoder.at[index];
    om_decode_state *state = &d->states[index];
    om_bytes *out = &d->buffers[index];
    bool first = !state->started;
    state->started = true;
    om_bytes_add(out, state->begun, state->begun_length);
    switch (step->kind) {
    case OM_STEP_ALPHABET:
        om_add_spelled_bytes(out, text, length);
        pass_bytes(d, index, false);
        return;
    case OM_STEP_BYTE_TOKENS: {
        int byte = om_named_byte(text, length);
        om_bytes_add(out, &(uint8_t){byte}, byte >= 0);
        if (byte < 0 || !d->whole_runs)
            pass_bytes(d, index, byte < 0);
        if (byte < 0)
            run(d, index + 1, text, length);
        return;
    }
    case OM_STEP_STRIP:
        strip(d, index, text, length);
        return;
    case OM_STEP_REPLACE:
        replace(out, text, length, &step->pattern.literal, step->text.data, step->text.length);
        break;
    case OM_STEP_SPACES:
        replace(out, text, length, &step->text, " ", !first || step->prefix == OM_PREFIX_NEVER);
        break;
    default:
        om_bytes_add(out, " ", step->kind == OM_STEP_JOIN && !first);
        om_bytes_add(out, text, length);
    }
    if (!out->failed)
        run(d, index + 1, out->data, out->length);
    out->length = 0;
}

bool om_decoding_push(om_decoding *d, int32_t id)
{
    const om_vocab *vocab = &d->tokenizer->vocab;
    size_t steps = d->tokenizer->decoder.count, length = d->text.length;
    om_decode_state before[OM_MAX_STEPS];
    memcpy(before, d->states, steps * sizeof *before);

    unsigned flags = id >= 0 && (size_t)id < vocab->size ? vocab->tokens[id].flags : 0;
    if (flags && (d->show_special || !(flags & OM_TOKEN_CONTROL)))
        run(d, 0, om_vocab_text(vocab, id), vocab->tokens[id].length);
    for (size_t i = 0; id < 0 && i < steps; i++) {
        om_bytes_add(&d->buffers[i], d->states[i].begun, d->states[i].begun_length);
        pass_bytes(d, i, true);
    }

    bool failed = d->text.failed;
    for (size_t i = 0; i < steps; i++) {
        failed |= d->buffers[i].failed;
        d->buffers[i].failed = false;
    }
    if (failed) {
        memcpy(d->states, before, steps * sizeof *before);
        d->text.length = length;
        d->text.failed = false;
    }
    return !failed;
}

omni_status om_decoding_push_all(om_decoding *decoding, const int32_t *ids, size_t count,
                                 omni_error **error)
{
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0)
            return om_fail(error, OMNI_ERROR_ARGUMENT, "token id %d at position %zu is negative",
                           ids[i], i);
        if (!om_decoding_push(decoding, ids[i]))
            return om_no_memory(error);
    }
    return OMNI_OK;
}

void om_decoding_free(om_decoding *decoding)
{
    for (size_t i = 0; i < OM_MAX_STEPS; i++)
        om_bytes_free(&decoding->buffers[i]);
    om_bytes_free(&decoding->text);
}

omni_status omni_tokenizer_decode(const omni_tokenizer *tokenizer, const int32_t *tokens,
                                  size_t count, const omni_options *options, omni_buffer **text,
                                  omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(text);
    if (count)
        OM_REQUIRE(tokens);
    om_decoding decoding = {.tokenizer = tokenizer,
                            .show_special = om_option_int(options, OM_OPT_SHOW_SPECIAL),
                            .whole_runs = true};
    omni_status status = om_decoding_push_all(&decoding, tokens, count, error);
    if (!status)
        status = om_decoding_push(&decoding, -1) ? om_bytes_finish(&decoding.text, 1, text, error)
                                                 : om_no_memory(error);
    om_decoding_free(&decoding);
    return status;
}
