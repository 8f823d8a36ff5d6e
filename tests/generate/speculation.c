/* Drafts, right or wrong and from any source, change nothing but the number of steps. */
#include "harness.h"

#include "generate/costs.h"
#include "generate/lookup.h"
#include "model/copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUESTS = 3, LONGEST_PROMPT = 60, TRIALS = 12 };

typedef enum { LOOKUP, COPY, ITSELF, STRANGER, SOURCES } source;

static const struct {
    const char *fixture, *options, *adapter;
} cases[] = {
    {"tiny-gemma3", "backend=cpu context=160 chunk=16", NULL},
    {"omni-dense", "backend=reference", NULL},
    {"omni-dense", "backend=cpu cache_tokens=160 chunk=7", NULL},
    {"omni-dense", "backend=cpu kv=q8 context=100", NULL},
    {"omni-moe", "backend=cpu", NULL},
    {"ndl-ntk", "backend=cpu context=160", NULL},
    {"tiny-rope-longrope", "backend=cpu context=160", NULL},
    {"tiny-mistral", "backend=cpu context=160 cache_tokens=128", NULL},
    {"tiny-gpt2", "backend=cpu", NULL},
    {"tiny-llama", "backend=cpu context=160", "peft-llama"},
    {"tiny-llama", "backend=reference context=160", NULL},
};

static const char *trained, *gpu;

static const char *const samplings[] = {
    "temperature=0",
    "temperature=0 logprobs=2",
    "temperature=0 repetition_penalty=1.05 frequency_penalty=0.01",
    "temperature=0.3 top_k=3 presence_penalty=0.1",
    "temperature=0.8 top_k=0 top_p=0.9 logprobs=0",
    "temperature=1 top_k=0 top_p=1 logit_bias=3:20,4:19,5:15 stop_tokens=5",
};

static void draft_with(omni_generator *generator, const char *path, const char *options)
{
    omni_model *draft = open_model(path, options);
    OK(omni_generator_set_draft(generator, draft, &test_error));
    omni_model_release(draft);
}

/* Prompts of few different tokens, so that there is much to look up and some prefix to reuse. */
static void run_trial(omni_generator *generator, omni_adapter *adapter, uint64_t state,
                      answer *answers)
{
    size_t count = test_random(&state) % 3 ? 1 : REQUESTS;
    int64_t first = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t prompt[LONGEST_PROMPT];
        size_t length = 1 + test_random(&state) % LONGEST_PROMPT;
        for (size_t j = 0; j < length; j++)
            prompt[j] = (int32_t)(j < 10 ? j : test_random(&state) % 6);
        unsigned seed = test_random(&state), most = 1 + test_random(&state) % 70;
        omni_options *options =
            test_options(test_format("seed=%u max_tokens=%u ignore_eos=1 %s", seed, most,
                                     samplings[test_random(&state) % OM_COUNT(samplings)]));
        omni_options_set_adapter(options, seed % 2 ? adapter : NULL);
        OK(omni_generator_submit(generator, prompt, length, options, i ? NULL : &first, &test_error));
        omni_options_set_adapter(options, NULL);
    }
    for (const omni_event *event; (event = pull(generator));)
        record(&answers[omni_event_get(event, OMNI_FIELD_REQUEST) - first], event);
}

START_TEST(drafts_change_no_output)
{
    source from = _i % SOURCES;
    const char *path = test_fixture(cases[_i / SOURCES].fixture),
               *common = cases[_i / SOURCES].options;

    omni_model *model = open_model(
        path, test_format("%s threads=1 draft_copy=%s", common, from == COPY ? "load" : "off"));
    omni_adapter *adapter = NULL;
    if (cases[_i / SOURCES].adapter)
        OK(omni_adapter_load(model, test_fixture(cases[_i / SOURCES].adapter), NULL, &adapter,
                             &test_error));
    omni_generator *plain = make_generator(model, test_format("%s shortcuts=0", common));
    omni_generator *drafting[] = {
        make_generator(model, test_format("%s draft_tokens=%d", common, 2 + _i * 5 % 14)),
        make_generator(model, common),
    };
    for (size_t i = 0; from >= ITSELF && i < OM_COUNT(drafting); i++)
        draft_with(drafting[i], from == ITSELF ? path : test_fixture("tiny-qwen2-window"), "");
    for (uint64_t trial = 0; trial < TRIALS; trial++) {
        answer wanted[REQUESTS] = {0};
        run_trial(plain, adapter, trial * 1000 + _i, wanted);
        for (size_t i = 0; i < OM_COUNT(drafting); i++) {
            answer got[REQUESTS] = {0};
            run_trial(drafting[i], adapter, trial * 1000 + _i, got);
            for (size_t j = 0; j < REQUESTS; j++)
                check_same(&got[j], &wanted[j]);
            ck_assert_int_eq(statistic(drafting[i], "pages_in_use"), 0);
        }
    }
    ck_assert_int_eq(statistic(plain, "drafted_tokens"), 0);
    int64_t accepted = statistic(drafting[0], "accepted_tokens");
    ck_assert_int_gt(accepted, 0);
    if (from != ITSELF)
        ck_assert_int_lt(accepted, statistic(drafting[0], "drafted_tokens"));
    omni_generator_release(drafting[0]);
    omni_generator_release(drafting[1]);
    omni_generator_release(plain);
    omni_adapter_release(adapter);
    omni_model_release(model);
}
END_TEST

/* Few steps, as a software driver is slow. The copy is mostly right, and the stranger wrong. */
START_TEST(drafts_change_no_output_on_a_gpu)
{
    omni_model *model =
        open_model(test_fixture("tiny-llama"), test_format("backend=%s draft_copy=load", gpu));
    omni_generator *generator = make_generator(model, "context=64 chunk=16 draft_tokens=3");
    const char *request = "seed=1 top_k=5 ignore_eos=1 max_tokens=10";
    int32_t prompt[] = {1, 2, 3, 1, 2};
    answer wanted = by_hand(model, prompt, OM_COUNT(prompt), test_options(request), 10);
    for (int i = 0; i < 2; i++) {
        answer got = run(generator, prompt, OM_COUNT(prompt), request);
        check_same(&got, &wanted);
        draft_with(generator, test_fixture("tiny-qwen2-window"), "");
    }
    int64_t accepted = statistic(generator, "accepted_tokens");
    ck_assert(accepted > 0 && accepted < statistic(generator, "drafted_tokens"));
    omni_generator_release(generator);
    omni_model_release(model);
}
END_TEST

START_TEST(drafts_keep_to_stop_strings_and_grammars)
{
    static const char *const requests[] = {
        "temperature=2 regex=(ab|ac){3,20}d",
        "temperature=2 regex=(ab|ac|dd){30} stop=bdda",
        "temperature=0 repetition_penalty=1.5 regex=[a-e]{40} logprobs=1",
    };
    const char *folder = dense_folder();
    write_text(
        folder, "tokenizer.json",
        "{\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {\"<u>\": 0, \"<s>\": 1, "
        "\"</s>\": 2, "
        "\"a\": 3, \"b\": 4, \"c\": 5, \"d\": 6, \"e\": 7}}, \"decoder\": {\"type\": \"Fuse\"}}");
    omni_model *model = open_model(folder, _i ? "draft_copy=load" : "");
    omni_generator *plain = make_generator(model, "shortcuts=0");
    omni_generator *drafting = make_generator(model, "draft_tokens=6");
    size_t stopped = 0;
    for (size_t i = 0; i < 8 * OM_COUNT(requests); i++) {
        const char *options =
            test_format("seed=%zu stop_tokens=2 %s", i, requests[i % OM_COUNT(requests)]);
        int32_t prompt[] = {5, 6, (int32_t)i};
        answer wanted = run(plain, prompt, 3, options), got = run(drafting, prompt, 3, options);
        check_same(&got, &wanted);
        stopped += got.stop == OMNI_STOP_STRING;
    }
    ck_assert(stopped && statistic(drafting, "accepted_tokens"));
    omni_generator_release(drafting);
    omni_generator_release(plain);
    omni_model_release(model);
}
END_TEST

/* With the sampler's own noise, even a hot draft from the same weights is always right. */
START_TEST(a_perfect_draft_is_counted_and_saves_its_steps)
{
    const char *path = test_fixture("omni-dense");
    omni_generator *generator = open_generator(path, "draft_tokens=4 draft_lookup=0");
    draft_with(generator, path, "");
    submit(generator, (int32_t[]){1, 2, 3}, 3, "temperature=2 seed=1 ignore_eos=1 max_tokens=51");
    const omni_event *event;
    while (omni_event_get(event = pull(generator), OMNI_FIELD_KIND) != OMNI_EVENT_END)
        ;
    ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_DRAFTED_TOKENS), 40);
    ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_ACCEPTED_TOKENS), 40);
    ck_assert_int_eq(statistic(generator, "accepted_tokens"), 40);
    ck_assert_int_eq(statistic(generator, "steps"), 11);

    OK(omni_generator_set_draft(generator, NULL, &test_error));
    run(generator, (int32_t[]){1, 1, 1}, 3, "temperature=0 ignore_eos=1 max_tokens=50");
    ck_assert_int_eq(statistic(generator, "drafted_tokens"), 40);
    omni_generator_release(generator);
}
END_TEST

START_TEST(failed_allocations_end_the_answer_or_only_the_draft)
{
    const char *path = test_fixture("omni-dense"), *request = "seed=1 ignore_eos=1 max_tokens=20";
    omni_model *model = open_model(path, "draft_copy=load");
    int32_t prompt[] = {1, 2, 1, 2};
    answer wanted = by_hand(model, prompt, 4, test_options(request), 20);
    for (long n = 1, calls = 1; n <= calls + 1; n++) {
        omni_generator *generator = make_generator(model, "draft_tokens=3");
        OK(omni_generator_set_draft(generator, _i ? model : NULL, &test_error));
        submit(generator, prompt, 4, request);
        answer got = {0};
        test_fail_call(n);
        for (const omni_event *event; !got.stop;)
            if (!omni_generator_next(generator, &event, NULL))
                record(&got, event);
        calls = test_call_count();
        test_fail_call(0);
        check_same(&got, &wanted);
        omni_generator_release(generator);
    }
    omni_model_release(model);
}
END_TEST

/* The thread that makes the copy may be at any point when the model goes. */
START_TEST(a_copy_is_made_in_the_background)
{
    omni_model *model = open_model(trained, "backend=cpu threads=1");
    ck_assert_uint_gt(model->copy_bytes, 0);
    omni_generator *generator = make_generator(model, "context=64 draft_lookup=0 draft_tokens=2");
    const char *request = "temperature=0 ignore_eos=1 max_tokens=6";
    answer first = run(generator, (int32_t[]){504, 905}, 2, request);
    while (_i && !om_copy_weights(model->copy))
        usleep(10000);
    answer second = run(generator, (int32_t[]){504, 905}, 2, request);
    check_same(&second, &first);
    ck_assert(!_i || statistic(generator, "accepted_tokens"));
    omni_generator_release(generator);
    omni_model_release(model);
}
END_TEST

START_TEST(the_estimate_counts_a_copy_where_one_is_made)
{
    static const struct {
        const char *options;
        bool copied;
    } loads[] = {
        {"", true}, {"draft_copy=off", false}, {"shortcuts=0", false}, {"weights=q8", false}};
    omni_buffer *json;
    OK(omni_model_inspect(trained, test_options(loads[_i].options), &json, &test_error));
    ck_assert_int_eq(strstr(omni_buffer_data(json), "draft_bytes") != NULL, loads[_i].copied);
    omni_buffer_release(json);
}
END_TEST

static om_guess look_up(const char *text)
{
    int32_t tokens[64];
    size_t count = strlen(text);
    for (size_t i = 0; i < count; i++)
        tokens[i] = (unsigned char)text[i];
    om_lookup lookup = {0};
    ck_assert(om_lookup_extend(&lookup, tokens, count));
    om_guess guess = om_lookup_guess(&lookup, tokens, count);
    om_lookup_free(&lookup);
    return guess;
}

START_TEST(lookup_goes_by_length_then_frequency_then_recency)
{
    ck_assert_int_eq(look_up("abc").token, OMNI_NONE);
    ck_assert_int_eq(look_up("abcX1cY2cY3abc").token, 'X');
    ck_assert_int_eq(look_up("cX1cX2cY3c").token, 'X');
    ck_assert_int_eq(look_up("cX1cY2c").token, 'Y');
    ck_assert(om_lookup_prior(look_up("abcdefX1abcdef").class) >
              om_lookup_prior(look_up("efX1ef").class));
}
END_TEST

START_TEST(lookup_reaches_across_a_growing_text)
{
    enum { LENGTH = 20000, QUOTE = 10 };
    static int32_t tokens[LENGTH + QUOTE];
    uint64_t state = 1;
    random_tokens(&state, tokens, LENGTH);
    memcpy(tokens + LENGTH, tokens + 7, QUOTE * sizeof *tokens);
    om_lookup lookup = {0};
    for (size_t count = 1; count <= LENGTH; count += 99)
        ck_assert(om_lookup_extend(&lookup, tokens, count));
    ck_assert_int_eq(om_lookup_guess(&lookup, tokens, LENGTH + QUOTE).token, tokens[7 + QUOTE]);
    om_lookup_free(&lookup);
}
END_TEST

/* Made-up times that grow fivefold, with noise and with stalls. */
START_TEST(costs_are_learnt_through_drift_and_stalls)
{
    const double row = _i ? 0.7 : 0.02, draft = _i ? 0.9 : 0.25;
    om_costs costs = {0};
    uint64_t state = 5;
    for (size_t step = 0; step < 2000; step++) {
        size_t kind = test_random(&state) % 6;
        double cost = kind == OM_DRAFT_STEP ? draft : 1 + row * (double)(kind - 1);
        double noise = test_random(&state) % 20 ? 1 + 0.05 * test_uniform(&state) : 30;
        om_costs_record(&costs, kind, cost * noise * (1 + (double)step / 500) / 1000);
    }
    ck_assert_double_eq_tol(om_cost(&costs, OM_DRAFT_STEP) / draft, 1, 0.15);
    for (size_t rows = 2; rows < 8; rows++)
        ck_assert_double_eq_tol(om_cost(&costs, rows) / (1 + row * (double)(rows - 1)), 1, 0.15);
}
END_TEST

void add_tests(TCase *tests)
{
    if ((gpu = getenv("OMNI_TEST_BACKEND"))) {
        tcase_add_test(tests, drafts_change_no_output_on_a_gpu);
        return;
    }
    tcase_add_loop_test(tests, drafts_change_no_output, 0, OM_COUNT(cases) * SOURCES);
    tcase_add_loop_test(tests, drafts_keep_to_stop_strings_and_grammars, 0, 2);
    tcase_add_test(tests, a_perfect_draft_is_counted_and_saves_its_steps);
    tcase_add_loop_test(tests, failed_allocations_end_the_answer_or_only_the_draft, 0, 2);
    tcase_add_test(tests, lookup_goes_by_length_then_frequency_then_recency);
    tcase_add_test(tests, lookup_reaches_across_a_growing_text);
    tcase_add_loop_test(tests, costs_are_learnt_through_drift_and_stalls, 0, 2);
    if ((trained = test_outside("OMNI_TEST_DOWNLOADS", "SmolLM2-135M-Instruct"))) {
        tcase_add_loop_test(tests, a_copy_is_made_in_the_background, 0, 2);
        tcase_add_loop_test(tests, the_estimate_counts_a_copy_where_one_is_made, 0, 4);
    }
}
