/* Work that is done once: prefixes of earlier and running requests, and several sequences. */
#include "harness.h"

#include "generate/prefixes.h"
#include "model/folders.h"
#include "model/model.h"

#include <string.h>

enum { ANSWER = 10, PAGE = OMNI_PAGE_TOKENS };
static const char sampled[] = "seed=4 temperature=2 ignore_eos=1 max_tokens=10 logprobs=0";
static int32_t text[2200];
static omni_model *model;
static omni_generator *generator;

static void begin(const char *fixture, const char *options)
{
    uint64_t state = 9;
    random_tokens(&state, text, OM_COUNT(text));
    model = open_model(test_fixture(fixture), "backend=cpu");
    generator = make_generator(model, options);
}

static void end(void)
{
    omni_generator_release(generator);
    omni_model_release(model);
}

static void edit(size_t at)
{
    text[at] = (text[at] + 1) % LEAST_VOCABULARY;
}

/* Rows that have run, but for drafts. An accepted one stands for the row of its token. */
static int64_t needed_rows(void)
{
    return statistic(generator, "computed_tokens") - statistic(generator, "drafted_tokens") +
           statistic(generator, "accepted_tokens");
}

static answer ask(const int32_t *tokens, size_t count, int64_t reused)
{
    int64_t before = needed_rows();
    answer got = run(generator, tokens, count, sampled);
    answer wanted = by_hand(model, tokens, count, test_options(sampled), ANSWER);
    check_same(&got, &wanted);
    ck_assert_int_eq(got.reused, reused);
    ck_assert_int_eq(needed_rows() - before, (int64_t)count - reused + ANSWER - 1);
    return got;
}

/* The answer becomes a part of the text, as in a chat. */
static void turn(size_t count, int64_t reused)
{
    answer got = ask(text, count, reused);
    memcpy(text + count, got.tokens, ANSWER * sizeof *text);
}

START_TEST(a_reused_prefix_equals_a_cold_run)
{
    begin("omni-dense", _i ? "cache_tokens=128" : "shortcuts=0");
    turn(40, 0);
    turn(70, _i ? 49 : 0);
    turn(70, _i ? 69 : 0);
    edit(33);
    turn(70, _i ? 33 : 0);
    turn(118, _i ? 79 : 0); /* it needs every page */
    edit(0);
    turn(118, 0);
    end();
}
END_TEST

START_TEST(a_second_turn_computes_only_what_is_new)
{
    begin(_i ? "tiny-gemma3" : "omni-dense", "context=4096 reuse_bytes=0");
    turn(2000, 0);
    turn(2050, 2009);
    end();
}
END_TEST

START_TEST(the_least_recently_used_goes_first)
{
    /* Either limit leaves room for three sequences of two pages. */
    begin("omni-dense", "");
    const om_description *sizes = &model->description;
    size_t page_bytes = (size_t)4 * PAGE * sizes->layer_count * sizes->kv_heads * sizes->head_size;
    omni_generator_release(generator);
    generator = make_generator(model, _i ? test_format("reuse_bytes=%zu", 4 * page_bytes)
                                         : "cache_tokens=192");
    int32_t *a = text, *b = text + 100, *c = text + 200, *d = text + 300;
    *a = 0, *b = 1, *c = 2, *d = 3;
    ask(a, 50, 0);
    ask(b, 50, 0);
    ask(c, 50, 0);
    ask(a, 50, 49);
    ask(d, 50, 0);
    ck_assert_int_eq(statistic(generator, "pages_kept"), 6);
    ask(a, 50, 49);
    ask(b, 50, 0);
    end();
}
END_TEST

START_TEST(only_so_many_prefixes_are_kept)
{
    begin("omni-dense", test_format("cache_tokens=%d", 2 * OM_MAX_PREFIXES * PAGE));
    for (int32_t i = 0; i <= OM_MAX_PREFIXES; i++)
        run(generator, (int32_t[]){i % VOCABULARY, i / VOCABULARY, 1}, 3, "max_tokens=1");
    ck_assert_int_eq(statistic(generator, "pages_kept"), OM_MAX_PREFIXES);
    ck_assert_int_lt(run(generator, (int32_t[]){0, 0, 1}, 3, "max_tokens=1").reused, 2);
    ck_assert_int_eq(run(generator, (int32_t[]){9, 0, 1}, 3, "max_tokens=1").reused, 2);
    end();
}
END_TEST

START_TEST(requests_that_come_together_share_a_prefix)
{
    /* Apart they would need 24 pages. */
    begin("omni-dense", "cache_tokens=448");
    answer wanted[6], got[6] = {0};
    for (size_t i = 0; i < 6; i++) {
        edit(100);
        submit(generator, text, 110, sampled);
        wanted[i] = by_hand(model, text, 110, test_options(sampled), ANSWER);
    }
    ck_assert_int_eq(statistic(generator, "waiting"), 6);
    for (const omni_event *event; (event = pull(generator));) {
        answer *to = &got[omni_event_get(event, OMNI_FIELD_REQUEST) - 1];
        record(to, event);
        if (to->count == 5)
            ck_assert(statistic(generator, "running") == 6 &&
                      statistic(generator, "pages_in_use") == 9);
    }
    for (size_t i = 0; i < 6; i++) {
        check_same(&got[i], &wanted[i]);
        ck_assert_int_eq(got[i].reused, i ? 100 : 0);
    }
    end();
}
END_TEST

/* Both scale their angles past 24 tokens: longrope once, and dynamic NTK with every length. */
START_TEST(a_prefix_needs_the_same_effective_length)
{
    begin(_i ? "tiny-rope-longrope" : "tiny-rope-dynamic", "context=256 chunk=8");
    turn(9, 0);
    turn(24, 18);
    turn(41, 0); /* its last chunk is a single token */
    turn(41, 40);
    turn(60, _i ? 50 : 0);
    turn(20, 19);
    end();
}
END_TEST

START_TEST(a_prefix_belongs_to_its_adapter)
{
    begin("tiny-llama", "context=1024");
    omni_adapter *adapter;
    OK(omni_adapter_load(model, test_fixture("peft-llama"), NULL, &adapter, &test_error));
    omni_options *options[] = {test_options(sampled), test_options(sampled)};
    omni_options_set_adapter(options[1], adapter);
    omni_adapter_release(adapter);
    if (_i) { /* two adapters, and not one and none */
        const char *folder = folder_from("peft-llama", "");
        folder_patch(folder, "adapter_config.json", "'lora_alpha': 11");
        OK(omni_adapter_load(model, folder, NULL, &adapter, &test_error));
        omni_options_set_adapter(options[0], adapter);
        omni_adapter_release(adapter);
    }
    answer got[4] = {0};
    for (int i = 0; i < 4; i++) { /* the first two in turn, and the others side by side */
        OK(omni_generator_submit(generator, text, 70, options[i % 2], NULL, &test_error));
        for (const omni_event *event; i != 2 && (event = pull(generator));)
            record(&got[omni_event_get(event, OMNI_FIELD_REQUEST) - 1], event);
    }
    for (int i = 0; i < 4; i++) {
        answer wanted = by_hand(model, text, 70, options[i % 2], ANSWER);
        check_same(&got[i], &wanted);
        ck_assert_int_eq(got[i].reused, i < 2 ? 0 : 69);
    }
    ck_assert_mem_ne(got[0].logprobs, got[1].logprobs, sizeof got->logprobs);

    omni_generator *other = open_generator(test_fixture("tiny-llama"), "");
    FAILS(omni_generator_submit(other, text, 1, options[1], NULL, &test_error), OMNI_ERROR_ARGUMENT,
          "another model");
    omni_generator_release(other);
    omni_options_set_adapter(options[0], NULL);
    omni_options_set_adapter(options[1], NULL);
    end();
}
END_TEST

START_TEST(marks_are_matched_where_they_matter)
{
    begin("omni-dense", "");
    ((om_device *)model->device)->info.marks_matter = 1;
    turn(40, 0);
    turn(70, 40);
    turn(90, 70);
    end();
}
END_TEST

START_TEST(a_window_keeps_the_places_where_prompts_branch)
{
    static const char long_answer[] = "seed=1 ignore_eos=1 max_tokens=100";
    begin("tiny-gemma3", "context=1024");
    run(generator, text, 300, long_answer);
    text[299] = 0;
    ask(text, 320, 299);
    edit(100);
    ask(text, 320, 0);
    edit(100);
    ask(text, 320, 100);
    end();
}
END_TEST

START_TEST(a_window_lets_a_sequence_outgrow_the_cache)
{
    begin("tiny-mistral", "context=1024 cache_tokens=128 chunk=32");
    turn(900, 0);
    turn(1000, 909);
    end();
}
END_TEST

START_TEST(each_sequence_equals_a_request_of_its_own)
{
    enum { COUNT = 5, FIRST = 3, PROMPT = 70 };
    static const char *const caches[] = {"shortcuts=0 chunk=16", "", "cache_tokens=128 chunk=2",
                                         "cache_tokens=96 shortcuts=0"};
    begin("omni-dense", caches[_i]);
    int64_t id = submit(generator, text, PROMPT, test_format("%s sequence=3 sequences=5", sampled));
    answer got[COUNT] = {0};
    for (const omni_event *event; (event = pull(generator));) {
        ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_REQUEST), id);
        record(&got[omni_event_get(event, OMNI_FIELD_SEQUENCE) - FIRST], event);
        ck_assert_int_le(statistic(generator, "pages_in_use"), PROMPT / PAGE + COUNT);
    }
    for (int i = 0; i < COUNT; i++) {
        const omni_options *options = test_options(test_format("%s sequence=%d", sampled, FIRST + i));
        answer wanted = by_hand(model, text, PROMPT, options, ANSWER);
        check_same(&got[i], &wanted);
    }
    ck_assert_mem_ne(got[0].tokens, got[1].tokens, sizeof got->tokens);
    if (_i < 2)
        ck_assert_int_eq(needed_rows(), PROMPT + COUNT * (ANSWER - 1));

    omni_generator_cancel(generator, submit(generator, text, PROMPT, "sequences=3"));
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(omni_event_get(pull(generator), OMNI_FIELD_STOP), OMNI_STOP_CANCELLED);
    ck_assert_ptr_null(pull(generator));
    end();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_reused_prefix_equals_a_cold_run, 0, 2);
    tcase_add_loop_test(tests, a_second_turn_computes_only_what_is_new, 0, 2);
    tcase_add_loop_test(tests, the_least_recently_used_goes_first, 0, 2);
    tcase_add_test(tests, only_so_many_prefixes_are_kept);
    tcase_add_test(tests, requests_that_come_together_share_a_prefix);
    tcase_add_loop_test(tests, a_prefix_needs_the_same_effective_length, 0, 2);
    tcase_add_loop_test(tests, a_prefix_belongs_to_its_adapter, 0, 2);
    tcase_add_test(tests, marks_are_matched_where_they_matter);
    tcase_add_test(tests, a_window_keeps_the_places_where_prompts_branch);
    tcase_add_test(tests, a_window_lets_a_sequence_outgrow_the_cache);
    tcase_add_loop_test(tests, each_sequence_equals_a_request_of_its_own, 0, 4);
}
