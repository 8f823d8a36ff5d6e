/* The streaming decoder: holds text back for as long as it could become a stop string. */
#include "api/options.h"
#include "text/decode.h"

/* Each token searches for them all. */
enum { MAX_STOP_BYTES = 64 << 10 };

struct omni_decoder {
    om_decoding decoding; /* its text is what the last call showed, then what is held back */
    om_bytes stops;       /* end to end, each with its NUL */
    size_t shown;
    char covered; /* the byte under the NUL that ends the text shown */
    bool stopped;
};

static omni_status start(omni_decoder *decoder, const int32_t *context, size_t count,
                         const omni_options *options, omni_error **error)
{
    size_t stop_count = 0;
    const char *stop = om_option_list(options, OM_OPT_STOP, &stop_count);
    for (size_t i = 0; stop && i < stop_count; i++) {
        size_t length = strlen(stop);
        if (om_utf8_valid(stop, length) < length)
            return om_fail(error, OMNI_ERROR_ARGUMENT, "stop string %zu is not valid UTF-8", i + 1);
        if (decoder->stops.length - i + length > MAX_STOP_BYTES)
            return om_fail(error, OMNI_ERROR_LIMIT, "the stop strings are past the limit of %d KiB",
                           MAX_STOP_BYTES >> 10);
        om_bytes_add(&decoder->stops, stop, length + 1);
        stop += length + 1;
    }
    om_bytes *text = &decoder->decoding.text;
    OM_TRY(om_decoding_push_all(&decoder->decoding, context, count, error));
    om_bytes_free(text);
    om_bytes_add(text, "", 0);
    return text->failed || decoder->stops.failed ? om_no_memory(error) : OMNI_OK;
}

omni_status omni_decoder_create(const omni_tokenizer *tokenizer, const int32_t *context, size_t count,
                                const omni_options *options, omni_decoder **decoder,
                                omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(decoder);
    if (count)
        OM_REQUIRE(context);
    omni_decoder *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    om_retain(&tokenizer->refs);
    made->decoding.tokenizer = tokenizer;
    made->decoding.show_special = om_option_int(options, OM_OPT_SHOW_SPECIAL);
    omni_status status = start(made, context, count, options, error);
    if (status)
        omni_decoder_release(made);
    else
        *decoder = made;
    return status;
}

/* How much of the text can be shown: up to the first stop string, or else up to the first place where
 * one may be starting. */
static size_t find_stop(omni_decoder *decoder, bool last)
{
    const om_bytes *text = &decoder->decoding.text;
    size_t whole = text->length, begun = text->length;
    for (size_t i = 0, length; i < decoder->stops.length; i += length + 1) {
        const char *stop = decoder->stops.data + i;
        length = strlen(stop);
        const char *found = memmem(text->data, text->length, stop, length);
        if (found)
            whole = OM_MIN(whole, (size_t)(found - text->data));
        for (size_t at = text->length - OM_MIN(text->length, length); !last && at < begun; at++)
            if (memcmp(text->data + at, stop, text->length - at) == 0)
                begun = at;
    }
    decoder->stopped = whole < text->length;
    return decoder->stopped ? whole : begun;
}

omni_status omni_decoder_push(omni_decoder *decoder, int32_t token, const char **text, size_t *length,
                              omni_error **error)
{
    OM_REQUIRE(decoder);
    OM_REQUIRE(text);
    if (token < -1)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "token id %d is negative", token);
    om_bytes *held = &decoder->decoding.text;
    held->data[decoder->shown] = decoder->covered;
    held->length = decoder->stopped ? 0 : held->length - decoder->shown;
    memmove(held->data, held->data + decoder->shown, held->length);
    bool pushed = decoder->stopped || om_decoding_push(&decoder->decoding, token);
    decoder->shown = pushed && !decoder->stopped ? find_stop(decoder, token < 0) : 0;
    decoder->covered = held->data[decoder->shown];
    held->data[decoder->shown] = 0;
    if (!pushed)
        return om_no_memory(error);
    *text = held->data;
    if (length)
        *length = decoder->shown;
    return OMNI_OK;
}

int32_t omni_decoder_stopped(const omni_decoder *decoder)
{
    return decoder && decoder->stopped;
}

void omni_decoder_release(omni_decoder *decoder)
{
    if (!decoder)
        return;
    om_decoding_free(&decoder->decoding);
    omni_tokenizer_release((omni_tokenizer *)decoder->decoding.tokenizer);
    om_bytes_free(&decoder->stops);
    om_free(decoder);
}
