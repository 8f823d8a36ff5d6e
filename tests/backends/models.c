/* Every fixture model and adapter, through the public API. */
#include "conformance.h"
#include "generate/harness.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROMPT = 37, SINGLES = 3, TOKENS = PROMPT + SINGLES, SESSIONS = 16 };

static glob_t models, adapters;

typedef struct {
    omni_model *model;
    omni_cache *cache;
    omni_options *options; /* with the adapter */
    size_t vocabulary;
    int32_t tokens[4 * TOKENS];
} loaded;

static loaded load(const rig_target *target, const char *path, const char *adapter_path,
                   const char *pairs)
{
    omni_runtime *runtime = rig_runtime(target, 2);
    loaded self = {.options = test_options(
                       test_format("backend=%s %s", target ? target->backend : "reference", pairs))};
    OK(omni_model_load(runtime, path, self.options, &self.model, &test_error));
    OK(omni_cache_create(self.model, self.options, &self.cache, &test_error));
    omni_runtime_release(runtime);
    omni_adapter *adapter = NULL;
    if (adapter_path)
        OK(omni_adapter_load(self.model, adapter_path, NULL, &adapter, &test_error));
    omni_options_set_adapter(self.options, adapter);
    omni_adapter_release(adapter);
    self.vocabulary = omni_model_vocab_size(self.model);
    uint64_t seed = 1;
    for (size_t i = 0; i < OM_COUNT(self.tokens); i++)
        self.tokens[i] = (int32_t)(test_random(&seed) % self.vocabulary);
    return self;
}

static void unload(loaded *self)
{
    omni_options_set_adapter(self->options, NULL);
    omni_cache_release(self->cache);
    omni_model_release(self->model);
}

static omni_session *session_after(const loaded *self, const omni_options *options, size_t first,
                                   size_t count)
{
    omni_session *session;
    OK(omni_session_create(self->cache, options, &session, &test_error));
    if (count)
        OK(omni_session_append(session, self->tokens + first, count, NULL, &test_error));
    return session;
}

static const float *last_logits(omni_session *session)
{
    const float *logits;
    OK(omni_session_logits(session, &logits, &test_error));
    return logits;
}

/* The logits of a prompt in two chunks, and then of single tokens in a fork. */
static const float *all_logits(const rig_target *target, const char *path, const char *adapter,
                               size_t *vocabulary)
{
    loaded self = load(target, path, adapter, "chunk=32 cache_tokens=256");
    size_t bytes = (*vocabulary = self.vocabulary) * sizeof(float);
    char *logits = test_keep(malloc(TOKENS * bytes));
    omni_session *session = session_after(&self, self.options, 0, 0), *fork;
    omni_tensors *results;
    OK(omni_session_evaluate(session, self.tokens, PROMPT, NULL, &results, &test_error));
    memcpy(logits, omni_tensors_get(results, "logits", NULL, NULL), PROMPT * bytes);
    omni_tensors_release(results);
    OK(omni_session_fork(session, &fork, &test_error));
    for (size_t i = PROMPT; i < TOKENS; i++) {
        OK(omni_session_append(fork, &self.tokens[i], 1, NULL, &test_error));
        memcpy(logits + i * bytes, last_logits(fork), bytes);
    }
    omni_session_release(fork);
    omni_session_release(session);
    unload(&self);
    return (const float *)logits;
}

/* A GPU rounds nothing but its KV cache, unless the weights are codes or it uses matrix units. Where
 * inputs are rounded, a close call between two experts may go the other way in a few rows. */
static void compare(const rig_target *target, const char *path, const char *adapter)
{
    size_t vocabulary, off = 0;
    const float *wanted = all_logits(NULL, path, adapter, &vocabulary);
    const float *got = all_logits(target, path, adapter, &vocabulary);
    bool in_bytes = !target->on_device || strstr(path, "quantised");
    double bound = in_bytes || target->in_halves ? 5e-2 : 1e-3, worst = 0;
    for (size_t at = 0; at < TOKENS * vocabulary; at += vocabulary) {
        double error = test_relative_error(got + at, wanted + at, vocabulary);
        off += !(error < bound);
        worst = fmax(worst, error);
    }
    bool routed = strstr(path, "moe") || strstr(path, "mixtral") || strstr(path, "top1");
    ck_assert_msg(off <= (routed && (in_bytes || target->in_halves) ? 2 : 0),
                  "%s: %zu rows are off, by up to %g", path, off, worst);
}

START_TEST(fixture_model)
{
    compare(TARGET, models.gl_pathv[CASE_NUMBER], NULL);
}

/* peft-X adapts tiny-X, and a lora.pth the model beside it. */
START_TEST(fixture_adapter)
{
    const char *path = adapters.gl_pathv[CASE_NUMBER], *name = strrchr(path, '/') + 1;
    bool peft = strncmp(name, "peft-", 5) == 0;
    compare(
        TARGET,
        test_format("%.*s%s%s", (int)(name - path), path, peft ? "tiny-" : "", peft ? name + 5 : ""),
        path);
}

static const struct {
    const char *model, *adapter, *options;
} crowds[] = {
    {"tiny-qwen3", NULL, "weights=q4"},
    {"tiny-gemma3-text", NULL, ""},
    {"tiny-gpt2", "peft-gpt2", ""},
    {"tiny-qwen3-moe", NULL, "weights=q8"},
};

/* Step n takes a token of each of the first n sessions, and every other step a prompt as well. */
START_TEST(rows_in_a_crowd_equal_single_steps)
{
    const char *adapter = crowds[CASE_NUMBER].adapter;
    loaded self =
        load(TARGET, test_fixture(crowds[CASE_NUMBER].model), adapter ? test_fixture(adapter) : NULL,
             test_format("cache_tokens=4096 %s", crowds[CASE_NUMBER].options));
    omni_session *crowd[SESSIONS + 1], *alone[SESSIONS + 1];
    for (size_t i = 0; i < SESSIONS; i++) {
        crowd[i] = session_after(&self, i % 3 ? self.options : NULL, i, 2 + 2 * i);
        OK(omni_session_fork(crowd[i], &alone[i], &test_error));
    }
    for (size_t n = 1; n <= SESSIONS; n++) {
        omni_session *batch[SESSIONS + 1];
        size_t counts[SESSIONS + 1], prompts = n % 2 == 0, first = prompts ? TOKENS : 0;
        batch[0] = crowd[SESSIONS] = session_after(&self, NULL, 0, 0);
        alone[SESSIONS] = session_after(&self, NULL, n, first);
        counts[0] = TOKENS;
        for (size_t i = 0; i < n; i++) {
            batch[prompts + i] = crowd[i];
            counts[prompts + i] = 1;
            OK(omni_session_append(alone[i], &self.tokens[n + first + i], 1, NULL, &test_error));
        }
        OK(omni_cache_append(self.cache, batch, counts, prompts + n, self.tokens + n, NULL,
                             &test_error));
        for (size_t i = 0; i <= SESSIONS; i++)
            if (i < n || (i == SESSIONS && prompts))
                ck_assert_mem_eq(last_logits(crowd[i]), last_logits(alone[i]),
                                 self.vocabulary * sizeof(float));
        omni_session_release(crowd[SESSIONS]);
        omni_session_release(alone[SESSIONS]);
    }
    for (size_t i = 0; i < SESSIONS; i++) {
        omni_session_release(crowd[i]);
        omni_session_release(alone[i]);
    }
    unload(&self);
}

static omni_session *moved(omni_session *session, const loaded *to)
{
    omni_buffer *state;
    OK(omni_session_save(session, NULL, NULL, &state, &test_error));
    OK(omni_session_restore(to->cache, omni_buffer_data(state), omni_buffer_length(state), NULL,
                            &session, NULL, NULL, &test_error));
    omni_buffer_release(state);
    return session;
}

START_TEST(saved_sessions_go_on)
{
    const char *path = test_fixture(CASE_NUMBER ? "ndl-dense" : "tiny-gemma3");
    loaded own = load(TARGET, path, NULL, "cache_tokens=512"),
           other = load(NULL, path, NULL, "cache_tokens=512"),
           cpu = load(NULL, path, NULL, "cache_tokens=512 backend=cpu");
    omni_session *first = session_after(&own, NULL, 0, TOKENS),
                 *wanted = session_after(&other, NULL, 0, TOKENS),
                 *on_cpu = session_after(&cpu, NULL, 0, TOKENS);
    omni_session *all[] = {wanted,
                           first,
                           moved(first, &own),
                           moved(first, &other),
                           moved(wanted, &own),
                           on_cpu,
                           moved(on_cpu, &own),
                           moved(first, &cpu)};
    for (size_t i = 0; i < OM_COUNT(all); i++) {
        OK(omni_session_append(all[i], own.tokens, 1, NULL, &test_error));
        ck_assert_double_lt(
            test_relative_error(last_logits(all[i]), last_logits(wanted), own.vocabulary), 2e-2);
    }
    ck_assert_mem_eq(last_logits(all[2]), last_logits(first), own.vocabulary * sizeof(float));
    for (size_t i = 0; i < OM_COUNT(all); i++)
        omni_session_release(all[i]);
    unload(&cpu);
    unload(&own);
    unload(&other);
}

/* The generator takes the best logits from the device, and reuses the prefix for its second answer.
 */
START_TEST(shortcuts_change_no_token)
{
    const char *options =
        test_format("temperature=%d top_k=20 seed=5 max_tokens=12 ignore_eos=true", CASE_NUMBER);
    loaded self = load(TARGET, test_fixture("omni-dense"), NULL, "");
    answer wanted = by_hand(self.model, self.tokens, TOKENS, test_options(options), 12);
    omni_generator *generator = make_generator(self.model, "");
    for (int i = 0; i < 2; i++) {
        answer got = run(generator, self.tokens, TOKENS, options);
        ck_assert_uint_eq(got.count, wanted.count);
        ck_assert_mem_eq(got.tokens, wanted.tokens, got.count * sizeof *got.tokens);
    }
    omni_generator_release(generator);
    unload(&self);
}

void add_model_tests(TCase *tests)
{
    static const char folders[] = "{*/config.json,omni-pth/*.pth,tiny-*/*.pth}";
    static const char files[] = "gguf/{*[!0-9s].gguf,*[a-z][0-9].gguf,*-00001-of-*.gguf}";
    if (glob(test_fixture(test_format("{%s,%s}", folders, files)), GLOB_BRACE, NULL, &models) ||
        glob(test_fixture("{peft-*,*/lora*.pth}"), GLOB_BRACE, NULL, &adapters))
        abort();
    ADD(fixture_model, models.gl_pathc, PROMPT_TARGETS);
    ADD(fixture_adapter, adapters.gl_pathc, PROMPT_TARGETS);
    ADD(saved_sessions_go_on, 2, PROMPT_TARGETS);
    ADD(shortcuts_change_no_token, 2, PROMPT_TARGETS);
    ADD(rows_in_a_crowd_equal_single_steps, OM_COUNT(crowds), PROMPT_TARGETS);
}
