#include "support/support.h"

#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIXTURE_SIZE = 200, FIXTURE_CASES = 8, LARGE = 5003 };
#define UNFILTERED "temperature=1 top_k=0 top_p=1"

static omni_sampler *make(const omni_options *options)
{
    omni_sampler *sampler;
    OK(omni_sampler_create(NULL, options, &sampler, &test_error));
    return sampler;
}

static int32_t sample(omni_options *options, int64_t seed, const float *logits, size_t size,
                      const int32_t *tokens, size_t count, size_t prompt_count)
{
    int32_t token;
    OK(omni_options_set_int(options, "seed", seed, &test_error));
    omni_sampler *sampler = make(options);
    OK(omni_sampler_sample(sampler, logits, size, tokens, count, prompt_count, &token, &test_error));
    omni_sampler_release(sampler);
    return token;
}

/* One bit for each of a few tokens that some seed gives. */
static unsigned reachable(const char *pairs, const float *logits, size_t size)
{
    omni_options *options = test_options(pairs);
    unsigned seen = 0;
    for (int seed = 0; seed < 400; seed++)
        seen |= 1U << sample(options, seed, logits, size, NULL, 0, 0);
    return seen;
}

/* ---- Against transformers ---- */

static double number(json_object *object, const char *key, size_t index)
{
    return json_object_get_double(json_object_array_get_idx(om_json_get(object, key), index));
}

static json_object *read_fixture(float *logits)
{
    json_object *fixture;
    OK(om_json_read(test_fixture("."), "sampling.json", true, &fixture, &test_error));
    for (size_t i = 0; i < FIXTURE_SIZE; i++)
        logits[i] = (float)number(fixture, "logits", i);
    return fixture;
}

/* A token's noise does not depend on the filters. So a sampler must choose from the logits just what
 * an unfiltered one chooses from the reference's processed scores. */
START_TEST(filters_match_transformers)
{
    float logits[FIXTURE_SIZE], scores[FIXTURE_SIZE];
    json_object *fixture = read_fixture(logits);
    ck_assert_uint_eq(om_json_length(om_json_get(fixture, "cases")), FIXTURE_CASES);
    json_object *row = json_object_array_get_idx(om_json_get(fixture, "cases"), _i);
    int32_t tokens[32];
    size_t count = om_json_length(om_json_get(fixture, "tokens"));
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)number(fixture, "tokens", i);
    for (size_t i = 0; i < FIXTURE_SIZE; i++)
        scores[i] = -INFINITY;
    for (size_t i = 0; i < om_json_length(om_json_get(row, "kept")); i++)
        scores[(size_t)number(row, "kept", i)] = (float)number(row, "scores", i);

    omni_options *options = test_options(om_json_text(row, "options"));
    omni_options *plain = test_options(UNFILTERED);
    for (int seed = 0; seed < 3000; seed++)
        ck_assert_int_eq(sample(options, seed, logits, FIXTURE_SIZE, tokens, count, 4),
                         sample(plain, seed, scores, FIXTURE_SIZE, tokens, count, 4));
    json_object_put(fixture);
}
END_TEST

START_TEST(logprobs_are_those_of_the_unfiltered_logits)
{
    static const size_t asked[] = {0, 1, 7, 1024};
    float logits[FIXTURE_SIZE];
    json_object *fixture = read_fixture(logits);
    omni_sampler *sampler =
        make(test_options(test_format("logprobs=%zu temperature=2 logit_bias=3:500", asked[_i])));
    ck_assert_uint_eq(omni_sampler_logprobs(sampler, NULL, NULL), 0);
    int32_t token;
    OK(omni_sampler_sample(sampler, logits, FIXTURE_SIZE, NULL, 0, 0, &token, &test_error));
    const int32_t *tokens;
    const float *logprobs;
    size_t count = omni_sampler_logprobs(sampler, &tokens, &logprobs);
    ck_assert_uint_eq(count, 1 + OM_MIN(asked[_i], FIXTURE_SIZE));
    for (size_t i = 0; i < count; i++) {
        ck_assert_int_eq(tokens[i], i ? (int32_t)number(fixture, "ranking", i - 1) : 3);
        ck_assert_double_eq_tol(logprobs[i], number(fixture, "logprobs", tokens[i]), 2e-6);
    }
    omni_sampler_release(sampler);
    json_object_put(fixture);
}
END_TEST

/* ---- Against a plain sort ---- */

static int by_rank(const void *a, const void *b, void *logits)
{
    int32_t left = *(const int32_t *)a, right = *(const int32_t *)b;
    const float *scores = logits;
    return scores[left] != scores[right] ? (scores[left] < scores[right] ? 1 : -1) : left - right;
}

START_TEST(filters_match_a_sort_at_any_size_and_with_ties)
{
    static float logits[LARGE], kept[LARGE];
    static int32_t order[LARGE];
    uint64_t state = _i;
    omni_options *plain = test_options(UNFILTERED);
    for (int round = 0; round < 60; round++) {
        size_t size = 1 + test_random(&state) % (round % 2 ? LARGE : 130);
        size_t k = round % 3 ? 1 + test_random(&state) % (round % 5 ? 60 : size + 9) : 0;
        double p = round % 4 ? test_random(&state) % 1000 / 1000.0 + 0.000123 : 1, total = 0;
        float steps = _i ? 2 : 4096;
        for (size_t i = 0; i < size; i++) {
            logits[i] = roundf(test_uniform(&state) * 4 * steps) / steps;
            kept[i] = -INFINITY;
            order[i] = (int32_t)i;
        }
        qsort_r(order, size, sizeof *order, by_rank, logits);
        size_t count = 0;
        while (count < size && (!k || count < k || logits[order[count]] == logits[order[k - 1]]))
            total += exp((double)logits[order[count++]]);
        double mass = 0;
        for (size_t i = 0; i < count && mass < p * total; i++) {
            kept[order[i]] = logits[order[i]];
            mass += exp((double)logits[order[i]]);
        }

        omni_options *options = test_options(test_format("temperature=1 top_k=%zu top_p=%f", k, p));
        for (int seed = 0; seed < 25; seed++)
            ck_assert_int_eq(sample(options, seed, logits, size, NULL, 0, 0),
                             sample(plain, seed, kept, size, NULL, 0, 0));

        omni_sampler *greedy = make(test_options("temperature=0 logprobs=20"));
        int32_t token;
        const int32_t *top;
        OK(omni_sampler_sample(greedy, logits, size, NULL, 0, 0, &token, &test_error));
        ck_assert_int_eq(token, order[0]);
        ck_assert_uint_eq(omni_sampler_logprobs(greedy, &top, NULL), 1 + OM_MIN(size, 20));
        ck_assert_mem_eq(top + 1, order, OM_MIN(size, 20) * sizeof *top);
        omni_sampler_release(greedy);
    }
}
END_TEST

/* ---- The distribution ---- */

/* Pearson's statistic has a mean of n - 1 and a variance of twice that. */
static void check_counts(const double *counts, const double *weights, size_t n)
{
    double draws = 0, total = 0, statistic = 0, freedom = (double)n - 1;
    for (size_t i = 0; i < n; i++) {
        draws += counts[i];
        total += weights[i];
    }
    for (size_t i = 0; i < n; i++) {
        double expected = draws * weights[i] / total;
        statistic += pow(counts[i] - expected, 2) / expected;
    }
    ck_assert_double_eq_tol(statistic, freedom, 4 * sqrt(2 * freedom));
}

/* Each of the three keys is varied alone. Pairs of successive draws show any dependence. */
START_TEST(draws_follow_the_softmax_and_are_independent)
{
    enum { SIZE = 150, BINS = 10, DRAWS = 60000, POSITIONS = 200 };
    static const int32_t zeros[POSITIONS];
    static double counts[SIZE], weights[SIZE], pairs[BINS * BINS], pair_weights[BINS * BINS];
    float logits[SIZE];
    uint64_t state = 5;
    for (int i = 0; i < SIZE; i++) {
        logits[i] = 1.5F * test_uniform(&state);
        weights[i] = exp(logits[i] / 0.7);
    }
    for (int i = 0; i < SIZE * SIZE; i++)
        pair_weights[i / SIZE % BINS * BINS + i % BINS] += weights[i / SIZE] * weights[i % SIZE];
    omni_options *options = test_options("temperature=0.7 top_k=0 top_p=1");
    int32_t previous = 0;
    for (int i = 0; i < DRAWS; i++) {
        OK(omni_options_set_int(options, "sequence", _i == 1 ? i : 0, &test_error));
        int seed = _i == 0 ? i : _i == 1 ? 7 : i / POSITIONS;
        int32_t token = sample(options, seed, logits, SIZE, zeros, _i == 2 ? i % POSITIONS : 0, 0);
        counts[token]++;
        pairs[previous % BINS * BINS + token % BINS] += i % 2;
        previous = token;
    }
    check_counts(counts, weights, SIZE);
    check_counts(pairs, pair_weights, OM_COUNT(pairs));
}
END_TEST

START_TEST(a_long_tail_gets_its_share)
{
    enum { SIZE = 150000, DRAWS = 3000 };
    static float logits[SIZE];
    static const int32_t zeros[DRAWS];
    logits[77] = logf(SIZE - 1);
    omni_sampler *sampler = make(test_options(UNFILTERED " seed=3"));
    double heads = 0;
    for (size_t i = 0; i < DRAWS; i++) {
        int32_t token;
        OK(omni_sampler_sample(sampler, logits, SIZE, zeros, i, 0, &token, &test_error));
        heads += token == 77;
    }
    ck_assert_double_eq_tol(heads, DRAWS / 2.0, 4 * sqrt(DRAWS / 4.0));
    omni_sampler_release(sampler);
}
END_TEST

START_TEST(samplers_differ_unless_they_share_a_seed)
{
    static const float flat[LARGE];
    static const int32_t zeros[8];
    int32_t drawn[4][8];
    for (size_t run = 0; run < 4; run++) {
        omni_sampler *sampler = make(test_options(run < 2 ? "seed=-1" : ""));
        for (size_t i = 0; i < 8; i++) {
            size_t at = run % 2 ? 7 - i : i; /* no state: the order of the calls does not matter */
            OK(omni_sampler_sample(sampler, flat, LARGE, zeros, at, 0, &drawn[run][at], &test_error));
        }
        omni_sampler_release(sampler);
    }
    ck_assert_mem_eq(drawn[0], drawn[1], sizeof drawn[0]);
    ck_assert_mem_ne(drawn[2], drawn[3], sizeof drawn[0]);
}
END_TEST

/* ---- Edges ---- */

START_TEST(a_filter_always_leaves_a_token)
{
    const float flat[] = {0, -0.F, 0, -0.F}, steps[] = {1, 3, 2, 2, -INFINITY};
    ck_assert_uint_eq(reachable("top_k=2 top_p=0.5", flat, 4), 0x3);
    ck_assert_uint_eq(reachable("top_k=1 top_p=1", flat, 4), 0xf);
    ck_assert_uint_eq(reachable("top_p=0", flat, 4), 0x1);
    ck_assert_uint_eq(reachable("temperature=0", flat, 4), 0x1);
    ck_assert_uint_eq(reachable("top_k=2 top_p=1", steps, 5), 0xe);
    ck_assert_uint_eq(reachable("top_p=1 min_p=1", steps, 5), 0x2);
    ck_assert_uint_eq(reachable("top_p=1 temperature=1000", steps, 5), 0xf);
    ck_assert_uint_eq(reachable("top_p=1 temperature=1e-42", steps, 5), 0x2);
    ck_assert_uint_eq(reachable("top_k=1 top_p=1 logit_bias=1:-inf", steps, 5), 0xc);
    const float extremes[] = {-3e38F, 3e38F, 3e38F, 1e38F};
    ck_assert_uint_eq(reachable(UNFILTERED, extremes, 4), 0x6);
}
END_TEST

/* Token 1 has the score `wanted` if, by the rule for ties, it loses to an equal token 0 and beats an
 * equal token 2. */
static void check_score(const char *pairs, float logit, size_t prompt_count, float wanted)
{
    static const int32_t twelve[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    omni_options *options = test_options(test_format("temperature=0 %s", pairs));
    const float before[] = {wanted, logit, -INFINITY}, after[] = {-INFINITY, logit, wanted};
    ck_assert_int_eq(sample(options, 0, before, 3, twelve, 12, prompt_count), 0);
    ck_assert_int_eq(sample(options, 0, after, 3, twelve, 12, prompt_count), 1);
}

START_TEST(penalties_count_what_they_should)
{
    check_score("repetition_penalty=1.25", 5, 0, 4);
    check_score("repetition_penalty=1.25", 5, 12, 4);
    check_score("repetition_penalty=1.25", -4, 6, -5);
    check_score("presence_penalty=2", 5, 9, 3);
    check_score("frequency_penalty=0.5", 5, 9, 3.5F);
    check_score("presence_penalty=2 frequency_penalty=0.5", 5, 12, 5);
    check_score("logit_bias=1:9 repetition_penalty=1.25 presence_penalty=-2 frequency_penalty=0.5",
                -4, 2, 1);
}
END_TEST

START_TEST(bad_input_is_named_and_changes_nothing)
{
    omni_sampler *sampler = make(test_options("logit_bias=70:-inf repetition_penalty=2 logprobs=0"));
    float logits[100] = {[9] = 90, [8] = 60};
    int32_t token = -7, tokens[] = {9, 100, -2};
#define SAMPLE(size, from, count, prompt) \
    omni_sampler_sample(sampler, logits, size, from, count, prompt, &token, &test_error)
    FAILS(SAMPLE(100, tokens, 2, 0), OMNI_ERROR_ARGUMENT, "id 100");
    FAILS(SAMPLE(100, tokens + 2, 1, 0), OMNI_ERROR_ARGUMENT, "id -2");
    FAILS(SAMPLE(70, tokens, 1, 0), OMNI_ERROR_ARGUMENT, "logit_bias: token id 70");
    FAILS(SAMPLE(100, tokens, 1, 2), OMNI_ERROR_ARGUMENT, "prompt_count");
    FAILS(SAMPLE(0, tokens, 0, 0), OMNI_ERROR_ARGUMENT, "vocab_size");
    FAILS(SAMPLE(100, NULL, 1, 0), OMNI_ERROR_ARGUMENT, "tokens");
    const float bad[] = {NAN, -NAN, INFINITY};
    for (size_t i = 0; i < 6; i++) {
        logits[i % 2 * 99] = bad[i / 2];
        FAILS(SAMPLE(100, tokens, 1, 0), OMNI_ERROR_NUMERIC, i < 4 ? "NaN" : "infinity");
        logits[i % 2 * 99] = 0;
    }
    ck_assert_int_eq(token, -7);
    ck_assert_uint_eq(omni_sampler_logprobs(sampler, NULL, NULL), 0);
    OK(SAMPLE(100, tokens, 0, 0));
    ck_assert_int_eq(token, 9);
    for (size_t i = 0; i < 100; i++)
        logits[i] = i == 70 ? 1 : -INFINITY;
    FAILS(SAMPLE(100, tokens, 0, 0), OMNI_ERROR_NUMERIC, "no token is left");
#undef SAMPLE
    omni_sampler_release(sampler);
}
END_TEST

START_TEST(survives_failed_allocations_and_makes_none_when_warm)
{
    static const float logits[LARGE] = {[11] = 80, [12] = 70};
    const int32_t tokens[] = {11};
    omni_options *options = test_options("repetition_penalty=2 logit_bias=4:1 logprobs=5");
    for (long failing = 1, calls = 1; failing <= calls + 1; failing++) {
        omni_sampler *sampler = NULL;
        int32_t token;
        test_fail_call(failing);
        omni_status status = omni_sampler_create(NULL, options, &sampler, NULL);
        if (!status)
            status = omni_sampler_sample(sampler, logits, LARGE, tokens, 1, 1, &token, NULL);
        calls = test_call_count();
        ck_assert_int_eq(status, failing <= calls ? OMNI_ERROR_MEMORY : OMNI_OK);
        for (int warm = 0; sampler && warm < 2; warm++) {
            test_fail_call(0);
            OK(omni_sampler_sample(sampler, logits, LARGE, tokens, 1, 1, &token, &test_error));
            ck_assert_int_eq(token, 12);
            ck_assert(!warm || !test_call_count());
        }
        omni_sampler_release(sampler);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, filters_match_transformers, 0, FIXTURE_CASES);
    tcase_add_loop_test(tests, logprobs_are_those_of_the_unfiltered_logits, 0, 4);
    tcase_add_loop_test(tests, filters_match_a_sort_at_any_size_and_with_ties, 0, 2);
    tcase_add_loop_test(tests, draws_follow_the_softmax_and_are_independent, 0, 3);
    tcase_add_test(tests, a_long_tail_gets_its_share);
    tcase_add_test(tests, samplers_differ_unless_they_share_a_seed);
    tcase_add_test(tests, a_filter_always_leaves_a_token);
    tcase_add_test(tests, penalties_count_what_they_should);
    tcase_add_test(tests, bad_input_is_named_and_changes_nothing);
    tcase_add_test(tests, survives_failed_allocations_and_makes_none_when_warm);
}
