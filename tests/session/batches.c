/* Padded batches, embeddings and the other outputs of an evaluation, against transformers. */
#include "support/expected.h"

#include <string.h>

enum { BATCH = 3, COUNT = 11, TOKENS = BATCH * COUNT };

static const char *const settings[] = {"backend=reference", "backend=reference chunk=5",
                                       "backend=cpu", "backend=cpu chunk=16 cache_tokens=96"};

static test_tensor expected(const char *name)
{
    return test_expected(test_fixture("padded-batch"), name);
}

static omni_cache *open_cache(const char *pairs)
{
    omni_runtime *runtime;
    omni_model *model;
    omni_cache *cache;
    OK(omni_runtime_create(NULL, &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture("tiny-llama"), test_options(pairs), &model,
                       &test_error));
    OK(omni_cache_create(model, test_options(pairs), &cache, &test_error));
    omni_model_release(model);
    omni_runtime_release(runtime);
    return test_keep(cache);
}

static omni_options *padded(const char *pairs)
{
    omni_options *options = test_options(pairs);
    static const char *const keys[] = {"mask", "positions", "labels"};
    for (size_t i = 0; i < OM_COUNT(keys); i++)
        OK(omni_options_set_ints(options, keys[i], expected(keys[i]).ints, TOKENS, &test_error));
    return options;
}

static omni_tensors *evaluate(omni_cache *cache, omni_session **sessions, const char *pairs)
{
    omni_tensors *results;
    OK(omni_cache_evaluate(cache, sessions, BATCH, expected("input_ids").ints, NULL, COUNT,
                           padded(pairs), &results, &test_error));
    return test_keep(results);
}

static const float *get(const omni_tensors *results, const char *name)
{
    const float *data = omni_tensors_get(results, name, NULL, NULL);
    ck_assert_msg(data, "no tensor %s", name);
    return data;
}

/* Compares the rows of tokens that are not padding, of which transformers defines the results. A
 * tensor's second last dimension counts tokens. */
static void assert_rows(const float *got, const char *name, size_t setting)
{
    test_tensor wanted = expected(name);
    const int32_t *mask = expected("mask").ints;
    for (size_t row = 0, at = 0; row < wanted.rows; row++, at += wanted.columns) {
        bool per_token = wanted.rows % COUNT == 0;
        if (per_token && !mask[row / (wanted.rows / BATCH) * COUNT + row % COUNT])
            continue;
        double error = test_relative_error(got + at, wanted.floats + at, wanted.columns);
        ck_assert_msg(error < (setting < 2 ? 1e-4 : 2e-2), "%s, row %zu: %g", name, row, error);
    }
}

START_TEST(every_output)
{
    static const char *const names[] = {"logits",      "hidden",     "loss", "pooled_mean",
                                        "pooled_last", "attentions", "keys", "values"};
    omni_cache *cache = open_cache(settings[_i]);
    for (size_t i = 0; i < OM_COUNT(names); i++) {
        const char *pairs = test_format("outputs=%s", strcmp(names[i], "loss") == 0 ? "" : names[i]);
        assert_rows(get(evaluate(cache, NULL, pairs), names[i]), names[i], _i);
    }
    assert_rows(get(evaluate(cache, NULL, "layer=0"), "hidden"), "hidden_0", _i);
    assert_rows(get(evaluate(cache, NULL, "layer=1"), "hidden"), "hidden_1", _i);
    assert_rows(get(evaluate(cache, NULL, "layer=-2"), "hidden"), "hidden_1", _i);
    const float *logprobs = get(evaluate(cache, NULL, "outputs=logprobs"), "logprobs");
    for (size_t i = 0; i < TOKENS; i++)
        if (i % COUNT && expected("labels").ints[i] >= 0)
            ck_assert_float_eq_tol(logprobs[i], expected("logprobs").floats[i], _i < 2 ? 1e-4 : 5e-2);
}

START_TEST(kept_logits)
{
    static const size_t listed[] = {7, 0, 10, 7};
    omni_cache *cache = open_cache(settings[_i]);
    size_t vocab = expected("logits").columns;
    const float *all = get(evaluate(cache, NULL, ""), "logits");
    const float *some = get(evaluate(cache, NULL, "keep_at=7,0,-1,7 outputs=logits"), "logits");
    const float *last = get(evaluate(cache, NULL, "keep=2"), "logits");
    for (size_t b = 0; b < BATCH; b++) {
        for (size_t i = 0; i < OM_COUNT(listed); i++)
            ck_assert_mem_eq(some + (b * 4 + i) * vocab, all + (b * COUNT + listed[i]) * vocab,
                             vocab * sizeof *all);
        ck_assert_mem_eq(last + b * 2 * vocab, all + (b * COUNT + COUNT - 2) * vocab,
                         2 * vocab * sizeof *all);
    }
}

START_TEST(sessions_keep_the_cache)
{
    omni_cache *cache = open_cache(settings[_i]);
    omni_session *sessions[BATCH];
    for (size_t b = 0; b < BATCH; b++)
        OK(omni_session_create(cache, NULL, &sessions[b], &test_error));
    const omni_tensors *results = evaluate(cache, sessions, "outputs=logits,keys");
    assert_rows(get(results, "logits"), "logits", _i);
    size_t vocab = expected("logits").columns, layer = expected("keys").count / BATCH / 2;
    for (size_t b = 0; b < BATCH; b++) {
        const float *logits;
        omni_tensors *stored;
        OK(omni_session_logits(sessions[b], &logits, &test_error));
        ck_assert_mem_eq(logits, get(results, "logits") + ((b + 1) * COUNT - 1) * vocab,
                         vocab * sizeof *logits);
        OK(omni_session_read_kv(sessions[b], 1, &stored, &test_error));
        ck_assert_mem_eq(get(stored, "keys"), get(results, "keys") + (2 * b + 1) * layer,
                         layer * sizeof(float));
        omni_tensors_release(stored);
        omni_session_release(sessions[b]);
    }
}

START_TEST(embeddings_as_input)
{
    omni_cache *cache = open_cache(settings[_i]);
    omni_tensors *results;
    OK(omni_cache_evaluate(cache, NULL, BATCH, NULL, expected("embeddings").floats, COUNT, padded(""),
                           &results, &test_error));
    assert_rows(get(test_keep(results), "hidden"), "hidden_embedded", _i);
}

/* Every third token is given as its own embedding. Rewinding a fork computes them again. */
START_TEST(embeddings_among_tokens)
{
    omni_cache *cache = open_cache(settings[_i]);
    int32_t mixed[COUNT];
    for (size_t t = 0; t < COUNT; t++)
        mixed[t] = t % 3 ? expected("input_ids").ints[t] : -1;
    omni_session *session, *copy;
    omni_tensors *results;
    OK(omni_session_create(cache, NULL, &session, &test_error));
    FAILS(omni_session_append(session, mixed, COUNT, NULL, &test_error), OMNI_ERROR_ARGUMENT,
          "token id -1");
    OK(omni_cache_evaluate(cache, &session, 1, mixed, expected("hidden_0").floats, COUNT, NULL,
                           &results, &test_error));
    OK(omni_session_fork(session, &copy, &test_error));
    omni_session_release(session);
    size_t vocab = expected("logits").columns;
    omni_sampler *sampler;
    OK(omni_sampler_create(NULL, test_options("repetition_penalty=1.2"), &sampler, &test_error));
    for (size_t length = COUNT; length; length--) {
        const float *logits;
        OK(omni_session_rewind(copy, length, &test_error));
        OK(omni_session_logits(copy, &logits, &test_error));
        ck_assert_mem_eq(logits, get(results, "logits") + (length - 1) * vocab,
                         vocab * sizeof *logits);
        ck_assert_double_lt(
            test_relative_error(logits, expected("logits").floats + (length - 1) * vocab, vocab),
            _i < 2 ? 1e-4 : 2e-2);
        OK(omni_sampler_sample(sampler, logits, vocab, mixed, length, length, &(int32_t){0},
                               &test_error));
    }
    omni_sampler_release(sampler);
    omni_tensors_release(results);
    omni_session_release(copy);
}

START_TEST(left_padding_attends_to_nothing)
{
    const float *shares =
        get(evaluate(open_cache(settings[_i]), NULL, "outputs=attentions,logits"), "attentions");
    for (size_t i = 0; i < (size_t)4 * COUNT; i++)
        ck_assert_float_eq(shares[expected("attentions").count / BATCH + i], 0);
}

START_TEST(refusals_change_nothing)
{
    static const char *const bad[][2] = {
        {"outputs=logit", "unknown tensor"},
        {"layer=3", "2 layers"},
        {"layer=-4", "2 layers"},
        {"keep_at=11", "keep_at: 11"},
        {"keep_at=-12", "keep_at: -12"},
        {"keep=1 keep_at=1", "not both"},
        {"mask=1,1", "2 values for 22"},
    };
    omni_cache *cache = open_cache("cache_tokens=32");
    const int32_t *ids = expected("input_ids").ints;
    omni_session *sessions[2];
    omni_tensors *results;
    OK(omni_session_create(cache, NULL, &sessions[0], &test_error));
    sessions[1] = sessions[0];
    FAILS(omni_cache_evaluate(cache, sessions, 2, ids, NULL, COUNT, NULL, &results, &test_error),
          OMNI_ERROR_ARGUMENT, "twice");
    OK(omni_session_create(cache, NULL, &sessions[1], &test_error));
    for (size_t i = 0; i < OM_COUNT(bad); i++)
        FAILS(omni_cache_evaluate(cache, sessions, 2, ids, NULL, COUNT, test_options(bad[i][0]),
                                  &results, &test_error),
              OMNI_ERROR_ARGUMENT, bad[i][1]);
    FAILS(omni_cache_evaluate(cache, sessions, 2, ids, NULL, COUNT, NULL, &results, &test_error),
          OMNI_ERROR_CACHE_FULL, "full");
    FAILS(omni_session_read_kv(sessions[0], 2, &results, &test_error), OMNI_ERROR_ARGUMENT,
          "no layer 2");
    for (size_t i = 0; i < 2; i++) {
        size_t count;
        omni_session_tokens(sessions[i], &count);
        ck_assert_int_eq(count, 0);
        omni_session_release(sessions[i]);
    }
    /* Sequences that are not kept take turns with the one page. */
    assert_rows(get(evaluate(cache, NULL, ""), "logits"), "logits", 2);
}

START_TEST(each_failed_allocation_can_be_retried)
{
    omni_cache *cache = open_cache("backend=reference");
    const omni_options *options = padded("outputs=logprobs,keys,hidden");
    const float *embeddings = expected("embeddings").floats;
    omni_tensors *results = NULL;
    for (long n = 1; !results; n++) {
        test_fail_call(n);
        omni_status status =
            omni_cache_evaluate(cache, NULL, BATCH, NULL, embeddings, COUNT, options, &results, NULL);
        ck_assert_int_eq(status, results ? OMNI_OK : OMNI_ERROR_MEMORY);
    }
    test_fail_call(0);
    assert_rows(get(test_keep(results), "hidden"), "hidden_embedded", 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_output, 0, OM_COUNT(settings));
    tcase_add_loop_test(tests, kept_logits, 0, OM_COUNT(settings));
    tcase_add_loop_test(tests, sessions_keep_the_cache, 0, OM_COUNT(settings));
    tcase_add_loop_test(tests, embeddings_as_input, 0, OM_COUNT(settings));
    tcase_add_loop_test(tests, embeddings_among_tokens, 0, OM_COUNT(settings));
    tcase_add_loop_test(tests, left_padding_attends_to_nothing, 0, OM_COUNT(settings));
    tcase_add_test(tests, refusals_change_nothing);
    tcase_add_test(tests, each_failed_allocation_can_be_retried);
}
