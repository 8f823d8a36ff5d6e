/* Text to ids: added tokens, normalising, normalised added tokens, splitting into words, then BPE. */
#include "api/options.h"
#include "text/parts.h"

enum { MAX_TEXT_BYTES = 512 << 20 };

typedef struct encoder {
    const omni_tokenizer *tokenizer;
    om_bytes *ids;
    om_step_scratch normalizing, splitting;
    om_bpe_scratch merging;
} encoder;

static omni_status take_word(void *user, om_piece word, omni_error **error)
{
    encoder *e = user;
    om_bpe_encode(&e->tokenizer->bpe, &e->tokenizer->vocab, word, &e->merging, e->ids);
    return e->ids->failed ? om_no_memory(error) : OMNI_OK;
}

static omni_status take_normalized(void *user, om_piece piece, omni_error **error)
{
    encoder *e = user;
    return om_split(&e->tokenizer->splitter, &e->splitting, piece, take_word, e, error);
}

static omni_status take_raw(void *user, om_piece piece, omni_error **error)
{
    encoder *e = user;
    OM_TRY(om_normalize(&e->tokenizer->normalizer, &e->normalizing, &piece, error));
    return om_added_split(&e->tokenizer->normalized, &e->tokenizer->vocab, piece, e->ids,
                          take_normalized, e, error);
}

omni_status om_tokenizer_encode(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                const om_span *quoted, size_t quoted_count, bool add_special,
                                om_bytes *tokens, omni_error **error)
{
    if (length > MAX_TEXT_BYTES)
        return om_fail(error, OMNI_ERROR_LIMIT, "the text is past the limit of %d MiB",
                       MAX_TEXT_BYTES >> 20);
    size_t valid = om_utf8_valid(text, length);
    if (valid < length)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "the text has invalid UTF-8 at byte %zu", valid);
    char *marks = om_alloc(length, 1);
    if (!marks)
        return om_no_memory(error);
    for (size_t i = 0; i < quoted_count; i++)
        memset(marks + quoted[i].start, OM_MARK_QUOTED, quoted[i].end - quoted[i].start);
    for (size_t at = 0; length && at < om_utf8_size(*text); at++)
        marks[at] |= OM_MARK_FIRST;

    encoder e = {.tokenizer = tokenizer, .ids = tokens};
    om_bytes_add(tokens, tokenizer->before.data, add_special ? tokenizer->before.length : 0);
    omni_status status = om_added_split(&tokenizer->raw, &tokenizer->vocab,
                                        (om_piece){text, marks, length}, tokens, take_raw, &e, error);
    om_bytes_add(tokens, tokenizer->after.data, add_special ? tokenizer->after.length : 0);
    om_step_scratch_free(&e.normalizing);
    om_step_scratch_free(&e.splitting);
    om_free(e.merging.symbols);
    om_free(e.merging.heap);
    om_free(marks);
    return !status && tokens->failed ? om_no_memory(error) : status;
}

omni_status omni_tokenizer_encode(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                  const omni_options *options, omni_buffer **tokens,
                                  omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(tokens);
    if (length)
        OM_REQUIRE(text);
    om_bytes ids = {0};
    omni_status status = om_tokenizer_encode(tokenizer, text, length, &(om_span){0, length},
                                             !om_option_int(options, OM_OPT_PARSE_SPECIAL),
                                             om_option_int(options, OM_OPT_ADD_SPECIAL), &ids, error);
    if (!status)
        return om_bytes_finish(&ids, sizeof(int32_t), tokens, error);
    om_bytes_free(&ids);
    return status;
}
