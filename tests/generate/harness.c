#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

omni_generator *open_generator(const char *path, const char *options)
{
    omni_options *all = test_options(test_format("backend=reference %s", options));
    omni_runtime *runtime;
    omni_model *model;
    omni_generator *generator;
    OK(omni_runtime_create(all, &runtime, &test_error));
    OK(omni_model_load(runtime, path, all, &model, &test_error));
    OK(omni_generator_create(model, all, &generator, &test_error));
    omni_runtime_release(runtime);
    omni_model_release(model);
    return generator;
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
        tokens[i] = (int32_t)(test_random(state) % VOCABULARY);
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

void write_text(const char *folder, const char *name, const char *text)
{
    test_write(folder, name, text, strlen(text));
}
