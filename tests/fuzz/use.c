/* What a target does with a file that loads. */
#include "fuzz.h"

#include "base/json.h"
#include "text/utf8.h"

#include <string.h>

static void check_text(omni_buffer *text)
{
    size_t length = omni_buffer_length(text);
    FUZZ_CHECK(om_utf8_valid(omni_buffer_data(text), length) == length);
    omni_buffer_release(text);
}

static void decode(const omni_tokenizer *tokenizer, const int32_t *ids, size_t count)
{
    omni_buffer *text;
    if (fuzz_ok(omni_tokenizer_decode(tokenizer, ids, count, NULL, &text, &fuzz_error)))
        check_text(text);
    omni_options *options = fuzz_options("show_special=true stop=abab");
    omni_decoder *decoder;
    if (fuzz_ok(omni_decoder_create(tokenizer, ids, count / 4, options, &decoder, &fuzz_error))) {
        for (size_t i = count / 4; i <= count; i++) {
            const char *piece;
            size_t length;
            int32_t id = i < count ? ids[i] : -1;
            if (fuzz_ok(omni_decoder_push(decoder, id, &piece, &length, &fuzz_error)))
                FUZZ_CHECK(om_utf8_valid(piece, length) == length);
        }
        omni_decoder_release(decoder);
    }
    omni_options_release(options);
}

void fuzz_use_tokenizer(const char *path, fuzz_input text)
{
    static const char usual[] = "<s> The  tea's 1234 gr\u00f6\u00dfe \u4e16\U0001F642\n\n<|end|>";
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"a <s> b\"}]";
    omni_tokenizer *tokenizer;
    if (!fuzz_ok(omni_tokenizer_load(path, &tokenizer, &fuzz_error)))
        return;
    if (!text.size)
        text = (fuzz_input){usual, sizeof usual - 1};
    omni_buffer *ids, *bytes;
    if (fuzz_ok(omni_tokenizer_encode(tokenizer, text.data, text.size, NULL, &ids, &fuzz_error))) {
        decode(tokenizer, omni_buffer_data(ids), omni_buffer_length(ids));
        omni_buffer_release(ids);
    }
    static const int32_t some[] = {0, 1, 2, 3, 4, 5, 6, 7, 200, 255, 256, 300, INT32_MAX};
    decode(tokenizer, some, OM_COUNT(some));
    for (size_t i = 0; i < OM_COUNT(some); i++)
        if (fuzz_ok(omni_tokenizer_bytes(tokenizer, some[i], &bytes, &fuzz_error)))
            omni_buffer_release(bytes);
    if (fuzz_ok(omni_tokenizer_chat(tokenizer, chat, sizeof chat - 1, NULL, &ids, NULL, &fuzz_error)))
        omni_buffer_release(ids);
    omni_tokenizer_release(tokenizer);
}

static void run(omni_model *model, const omni_options *options)
{
    omni_generator *generator;
    if (!fuzz_ok(omni_generator_create(model, options, &generator, &fuzz_error)))
        return;
    int32_t prompt[] = {0, (int32_t)omni_model_vocab_size(model) - 1, 0};
    const omni_event *event;
    if (fuzz_ok(omni_generator_submit(generator, prompt, 3, options, NULL, &fuzz_error)))
        while (!fuzz_ok(omni_generator_next(generator, &event, &fuzz_error)) || event)
            continue;
    omni_generator_release(generator);
}

void fuzz_use_model(const char *path, size_t variant)
{
    static const char *const variants[] = {"", "weights=q8", "weights=q4 kv=q8", "backend=reference"};
    char *pairs = om_format("backend=cpu draft_copy=off context=16 chunk=4 max_tokens=2 seed=1 %s",
                            variants[variant % OM_COUNT(variants)]);
    FUZZ_CHECK(pairs);
    omni_options *options = fuzz_options(pairs);
    om_free(pairs);
    omni_buffer *text;
    omni_model *model;
    if (fuzz_ok(omni_model_inspect(path, options, &text, &fuzz_error))) {
        json_object *json;
        FUZZ_CHECK(
            !om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &json, &fuzz_error));
        json_object_put(json);
        omni_buffer_release(text);
        if (fuzz_ok(omni_model_load(fuzz_runtime(), path, options, &model, &fuzz_error))) {
            run(model, options);
            omni_model_release(model);
        }
    }
    omni_options_release(options);
}

void fuzz_use_adapter(const char *base, const char *path)
{
    static omni_model *model;
    omni_options *options = fuzz_options("backend=cpu draft_copy=off context=16 max_tokens=2 seed=1");
    if (!model)
        FUZZ_CHECK(
            !omni_model_load(fuzz_runtime(), fuzz_fixture(base), options, &model, &fuzz_error));
    omni_adapter *adapter;
    if (fuzz_ok(omni_adapter_load(model, path, options, &adapter, &fuzz_error))) {
        omni_options_set_adapter(options, adapter);
        omni_adapter_release(adapter);
        run(model, options);
    }
    omni_options_release(options);
}
