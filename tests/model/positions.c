/* What depends on where a token stands: sliding windows, and RoPE that changes with the length. */
#include "answers.h"
#include "cache/internal.h"

#include <string.h>

/* As in scripts/fixtures/models.py. */
enum { PROMPT = 12, ORIGINAL = 24, VOCAB = 41 };

static const char *const stretching[] = {"tiny-ndl-ntk", "tiny-rope-dynamic", "tiny-rope-longrope"};
static const char *const windowed[] = {"tiny-mistral", "tiny-gemma3-text", "tiny-smollm3"};

static omni_session *open_session(const char *fixture, size_t backend, const char *pairs)
{
    return answer_session(test_fixture(fixture),
                          test_options(test_format("%s %s", answer_backends[backend], pairs)));
}

static test_tensor last_logits(omni_session *session)
{
    const float *logits;
    OK(omni_session_logits(session, &logits, &test_error));
    return (test_tensor){logits, NULL, VOCAB, 1, VOCAB};
}

static void check_decoding(const char *fixture, size_t backend, const char *output)
{
    test_tensor ids = test_expected(test_fixture(fixture), "input_ids");
    test_tensor wanted = test_expected(test_fixture(fixture), output);
    omni_session *session = open_session(fixture, backend, "");
    OK(omni_session_append(session, ids.ints, PROMPT, NULL, &test_error));
    size_t rows = ids.count - PROMPT;
    float *logits = test_keep(om_alloc(rows * VOCAB, sizeof *logits));
    for (size_t i = 0; i < rows; i++) {
        OK(omni_session_append(session, ids.ints + PROMPT + i, 1, NULL, &test_error));
        memcpy(logits + i * VOCAB, last_logits(session).floats, VOCAB * sizeof *logits);
    }
    answer_check(
        answer_compare((test_tensor){logits, NULL, rows * VOCAB, rows, VOCAB}, wanted, PROMPT),
        backend, false);
    omni_session_release(session);
}

START_TEST(decoding_past_the_original_context)
{
    check_decoding(stretching[_i / BACKENDS], _i % BACKENDS, "logits_decoded");
}
END_TEST

/* Chunks of 7 show that the length is that of the whole prompt. */
START_TEST(a_prompt_at_the_threshold_and_just_past_it)
{
    const char *fixture = stretching[_i / BACKENDS], *folder = test_fixture(fixture);
    test_tensor ids = test_expected(folder, "input_ids");
    test_tensor plain = test_expected(folder, "logits_decoded");
    test_tensor stretched = test_expected(folder, "logits_just_past");
    for (size_t length = ORIGINAL; length <= ORIGINAL + 1; length++) {
        omni_session *session = open_session(fixture, _i % BACKENDS, "chunk=7");
        test_tensor got = answer_evaluate(session, ids.ints, length, "logits");
        answer_check(answer_compare(got, length > ORIGINAL ? stretched : plain, 0), _i % BACKENDS,
                     false);
        ck_assert_double_gt(answer_compare(got, length > ORIGINAL ? plain : stretched, 0).worst,
                            1e-3);
        omni_session_release(session);
    }
}
END_TEST

START_TEST(decoding_past_the_window)
{
    check_decoding(windowed[_i / BACKENDS], _i % BACKENDS, "logits");
}
END_TEST

static const int32_t *random_tokens(uint64_t seed, size_t count)
{
    int32_t *tokens = test_keep(om_alloc(count, sizeof *tokens));
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(test_random(&seed) % VOCAB);
    return tokens;
}

static void check_against_fresh_run(omni_session *session, const char *fixture, size_t backend)
{
    size_t count;
    const int32_t *tokens = omni_session_tokens(session, &count);
    omni_session *fresh = open_session(fixture, backend, "context=4096");
    OK(omni_session_append(fresh, tokens, count, NULL, &test_error));
    ck_assert_mem_eq(last_logits(session).floats, last_logits(fresh).floats, VOCAB * sizeof(float));
    omni_session_release(fresh);
}

/* Within a page, into the spare page, and into pages that were freed. */
START_TEST(rewinding_behind_the_window)
{
    static const size_t lengths[][2] = {{11, 5}, {200, 180}, {200, 161}, {200, 96}, {200, 5}};
    const char *fixture = windowed[_i / BACKENDS];
    for (size_t i = 0; i < OM_COUNT(lengths); i++) {
        omni_session *session = open_session(fixture, _i % BACKENDS, "chunk=16 cache_tokens=512"),
                     *fork;
        OK(omni_session_append(session, random_tokens(1, 200), lengths[i][0], NULL, &test_error));
        OK(omni_session_fork(session, &fork, &test_error));
        OK(omni_session_rewind(session, lengths[i][1], &test_error));
        answer_evaluate(session, random_tokens(2, 3), 3, "logits");
        check_against_fresh_run(session, fixture, _i % BACKENDS);
        OK(omni_session_append(fork, random_tokens(3, 40), 40, NULL, &test_error));
        check_against_fresh_run(fork, fixture, _i % BACKENDS);
        omni_session_release(fork);
        omni_session_release(session);
    }
}
END_TEST

static void append_long_text(omni_session *session)
{
    const int32_t *tokens = random_tokens(4, 1000);
    OK(omni_session_append(session, tokens, 500, NULL, &test_error));
    OK(omni_session_append(session, tokens + 500, 400, NULL, &test_error));
    for (size_t i = 900; i < 1000; i++)
        OK(omni_session_append(session, tokens + i, 1, NULL, &test_error));
}

START_TEST(a_long_sequence_fits_a_cache_of_four_pages)
{
    omni_session *session =
        open_session("tiny-mistral", _i, "context=1000 cache_tokens=128 chunk=32");
    append_long_text(session);
    check_against_fresh_run(session, "tiny-mistral", _i);
    omni_session_release(session);
}
END_TEST

START_TEST(only_windowed_layers_free_their_pages)
{
    omni_session *session = open_session("tiny-gemma3-text", _i, "context=1000 chunk=32");
    append_long_text(session);
    const omni_cache *cache = session->cache;
    ck_assert(cache->graph.windows[0] == 9 && cache->graph.windows[1] == 0);
    ck_assert_uint_le(cache->pages[0].fresh, 4);
    ck_assert_uint_eq(cache->pages[1].fresh, 32);
    check_against_fresh_run(session, "tiny-gemma3-text", _i);
    omni_session_release(session);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, decoding_past_the_original_context, 0,
                        BACKENDS * OM_COUNT(stretching));
    tcase_add_loop_test(tests, a_prompt_at_the_threshold_and_just_past_it, 0,
                        BACKENDS * OM_COUNT(stretching));
    tcase_add_loop_test(tests, decoding_past_the_window, 0, BACKENDS * OM_COUNT(windowed));
    tcase_add_loop_test(tests, rewinding_behind_the_window, 0, BACKENDS * OM_COUNT(windowed));
    tcase_add_loop_test(tests, a_long_sequence_fits_a_cache_of_four_pages, 0, BACKENDS);
    tcase_add_loop_test(tests, only_windowed_layers_free_their_pages, 0, BACKENDS);
}
