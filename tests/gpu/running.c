#include "running.h"

#include <stdlib.h>
#include <string.h>

omni_status running_try(running *self, const char *path, const char *pairs)
{
    omni_options *options = test_options(test_format("backend=%s %s", spy_backend, pairs));
    *self = (running){0};
    OM_TRY(omni_runtime_create(options, &self->runtime, &test_error));
    OM_TRY(omni_model_load(self->runtime, path, options, &self->model, &test_error));
    self->vocabulary = omni_model_vocab_size(self->model);
    OM_TRY(omni_cache_create(self->model, options, &self->cache, &test_error));
    return omni_session_create(self->cache, NULL, &self->session, &test_error);
}

running running_start(const char *path, const char *pairs)
{
    running self;
    OK(running_try(&self, path, pairs));
    return self;
}

void running_stop(running *self)
{
    omni_session_release(self->session);
    omni_cache_release(self->cache);
    omni_model_release(self->model);
    omni_runtime_release(self->runtime);
}

omni_status running_append(const running *self, size_t count)
{
    int32_t tokens[1024];
    size_t first;
    omni_session_tokens(self->session, &first);
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(test_random(&(uint64_t){first + i}) % self->vocabulary);
    return omni_session_append(self->session, tokens, count, NULL, &test_error);
}

const float *running_logits(const running *self)
{
    const float *logits;
    size_t bytes = self->vocabulary * sizeof *logits;
    OK(omni_session_logits(self->session, &logits, &test_error));
    return memcpy(test_keep(malloc(bytes)), logits, bytes);
}

const char *running_description(const running *self)
{
    omni_buffer *json;
    OK(omni_model_describe(self->model, &json, &test_error));
    const char *text = test_format("%s", (const char *)omni_buffer_data(json));
    omni_buffer_release(json);
    return text;
}

void add_tests(TCase *tests)
{
    add_step_tests(tests);
    add_failure_tests(tests);
    add_choice_tests(tests);
}
