#include "harness.h"

#include "base/json.h"
#include "text/utf8.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

omni_model *open_model(const char *path, const char *options)
{
    omni_options *all = test_options(test_format("backend=reference %s", options));
    omni_runtime *runtime;
    omni_model *model;
    OK(omni_runtime_create(all, &runtime, &test_error));
    OK(omni_model_load(runtime, path, all, &model, &test_error));
    omni_runtime_release(runtime);
    return model;
}

omni_generator *make_generator(omni_model *model, const char *options)
{
    omni_generator *generator;
    OK(omni_generator_create(model, test_options(options), &generator, &test_error));
    return generator;
}

omni_generator *open_generator(const char *path, const char *options)
{
    omni_model *model = open_model(path, options);
    omni_generator *generator = make_generator(model, options);
    omni_model_release(model);
    return generator;
}

int64_t statistic(omni_generator *generator, const char *key)
{
    omni_buffer *text;
    json_object *json;
    OK(omni_generator_describe(generator, &text, &test_error));
    OK(om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &json, &test_error));
    ck_assert_ptr_nonnull(om_json_get(json, key));
    int64_t value = json_object_get_int64(om_json_get(json, key));
    json_object_put(json);
    omni_buffer_release(text);
    return value;
}

answer by_hand(omni_model *model, const int32_t *prompt, size_t count, const omni_options *options,
               size_t answer_count)
{
    omni_cache *cache;
    omni_session *session;
    omni_sampler *sampler;
    OK(omni_cache_create(model, test_options("context=4096"), &cache, &test_error));
    OK(omni_session_create(cache, options, &session, &test_error));
    OK(omni_sampler_create(model, options, &sampler, &test_error));
    OK(omni_session_append(session, prompt, count, NULL, &test_error));
    answer got = {.stop = OMNI_STOP_LENGTH};
    continue_by_hand(session, sampler, omni_model_vocab_size(model), count, answer_count, &got);
    omni_sampler_release(sampler);
    omni_session_release(session);
    omni_cache_release(cache);
    return got;
}

void continue_by_hand(omni_session *session, omni_sampler *sampler, size_t vocab_size,
                      size_t prompt_count, size_t answer_count, answer *to)
{
    for (; to->count < answer_count; to->count++) {
        const float *logits, *logprobs;
        size_t count;
        OK(omni_session_logits(session, &logits, &test_error));
        const int32_t *tokens = omni_session_tokens(session, &count);
        OK(omni_sampler_sample(sampler, logits, vocab_size, tokens, count, prompt_count,
                               &to->tokens[to->count], &test_error));
        if (omni_sampler_logprobs(sampler, NULL, &logprobs))
            to->logprobs[to->count] = logprobs[0];
        OK(omni_session_append(session, &to->tokens[to->count], 1, NULL, &test_error));
    }
}

int64_t submit(omni_generator *generator, const int32_t *tokens, size_t count, const char *options)
{
    int64_t id;
    OK(omni_generator_submit(generator, tokens, count, test_options(options), &id, &test_error));
    return id;
}

const omni_event *pull(omni_generator *generator)
{
    const omni_event *event;
    OK(omni_generator_next(generator, &event, &test_error));
    return event;
}

void record(answer *to, const omni_event *event)
{
    ck_assert_int_eq(to->stop, OMNI_STOP_NONE);
    int64_t kind = omni_event_get(event, OMNI_FIELD_KIND);
    to->stop = omni_event_get(event, OMNI_FIELD_STOP);
    to->prompt_tokens = omni_event_get(event, OMNI_FIELD_PROMPT_TOKENS);
    to->reused = omni_event_get(event, OMNI_FIELD_PROMPT_REUSED);
    to->prompt_events += kind == OMNI_EVENT_PROMPT;
    ck_assert((kind == OMNI_EVENT_END) == (to->stop != OMNI_STOP_NONE));
    const float *logprobs;
    if (kind == OMNI_EVENT_TOKEN) {
        ck_assert_uint_lt(to->count, MOST_TOKENS);
        ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_PROMPT_DONE), to->prompt_tokens);
        if (omni_event_logprobs(event, NULL, &logprobs))
            to->logprobs[to->count] = logprobs[0];
        to->tokens[to->count++] = (int32_t)omni_event_get(event, OMNI_FIELD_TOKEN);
    } else {
        ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_TOKEN), -1);
        ck_assert_uint_eq(omni_event_logprobs(event, NULL, NULL), 0);
    }
    ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_GENERATED_TOKENS), (int64_t)to->count);
    size_t length;
    const char *text = omni_event_text(event, &length);
    ck_assert(!text[length] && to->length + length < sizeof to->text);
    memcpy(to->text + to->length, text, length);
    to->length += length;
}

answer finish(omni_generator *generator)
{
    answer got = {0};
    for (const omni_event *event; (event = pull(generator));)
        record(&got, event);
    ck_assert_int_ne(got.stop, OMNI_STOP_NONE);
    return got;
}

answer run(omni_generator *generator, const int32_t *tokens, size_t count, const char *options)
{
    submit(generator, tokens, count, options);
    return finish(generator);
}

/* A request that was cancelled or failed must have given the start of the same answer. */
void check_same(const answer *got, const answer *wanted)
{
    if (got->stop != OMNI_STOP_CANCELLED && got->stop != OMNI_STOP_ERROR) {
        ck_assert_int_eq(got->stop, wanted->stop);
        ck_assert_uint_eq(got->count, wanted->count);
        ck_assert_str_eq(got->text, wanted->text);
    }
    ck_assert_uint_le(got->count, wanted->count);
    ck_assert_mem_eq(got->tokens, wanted->tokens, got->count * sizeof *got->tokens);
    ck_assert_mem_eq(got->logprobs, wanted->logprobs, got->count * sizeof *got->logprobs);
}

void random_tokens(uint64_t *state, int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(test_random(state) % LEAST_VOCABULARY);
}

const char *dense_folder(void)
{
    static const char *const names[] = {"config.json", "model.safetensors"};
    const char *folder = test_folder();
    char *source = realpath(test_fixture("omni-dense"), NULL);
    for (size_t i = 0; i < OM_COUNT(names); i++)
        ck_assert(
            !symlink(test_format("%s/%s", source, names[i]), test_format("%s/%s", folder, names[i])));
    free(source);
    return folder;
}

const char *chat_folder(void)
{
    static const char *const controls[] = {"<end>",   "[TOOL_CALLS]", "[ARGS]",
                                           "[THINK]", "[/THINK]",     "<|python_tag|>"};
    om_bytes json = {0};
    om_bytes_add_text(&json, "{\"added_tokens\": [");
    for (size_t id = 0; id < OM_COUNT(controls); id++)
        om_bytes_printf(&json, "%s{\"id\": %zu, \"content\": \"%s\", \"special\": true}",
                        id ? ", " : "", id, controls[id]);
    om_bytes_add_text(&json,
                      "], \"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
                      "\"decoder\": {\"type\": \"ByteLevel\"},"
                      "\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {");
    for (size_t id = 0; id < OM_COUNT(controls); id++)
        om_bytes_printf(&json, "\"%s\": %zu, ", controls[id], id);
    for (int id = OM_COUNT(controls); id < 128; id++)
        om_bytes_printf(&json, "\"\\u%04x\": %d%s", om_alphabet_code(id), id,
                        id < 127 ? ", " : "}}}");
    const char *folder = dense_folder();
    write_text(folder, "tokenizer.json", json.data);
    write_text(folder, "generation_config.json", "{\"eos_token_id\": 0}");
    om_bytes_free(&json);
    return folder;
}

void write_text(const char *folder, const char *name, const char *text)
{
    test_write(folder, name, text, strlen(text));
}
