/* One request at a time: its tokens, its text and its ways of ending. */
#include "harness.h"

#include "support/expected.h"

#include <string.h>

static const int32_t prompt[] = {1, 40, 41, 42};

START_TEST(greedy_tokens_match_the_authors_code)
{
    const char *folder = test_fixture(_i / 2 ? "omni-yarn" : "omni-dense");
    const int32_t *input = test_expected(folder, "input_ids").ints;
    const int32_t *wanted = test_expected(folder, _i % 2 ? "greedy_penalty_1_3" : "greedy").ints;
    omni_generator *generator = open_generator(folder, "chunk=3");
    answer got = run(generator, input, 8,
                     test_format("temperature=0 ignore_eos=1 max_tokens=16 repetition_penalty=%s",
                                 _i % 2 ? "1.3" : "1"));
    ck_assert_int_eq(got.stop, OMNI_STOP_LENGTH);
    ck_assert_int_eq(got.prompt_events, 3);
    ck_assert_uint_eq(got.count, 16);
    ck_assert_mem_eq(got.tokens, wanted, 16 * sizeof *wanted);
    ck_assert_str_eq(got.text, "");
    omni_generator_release(generator);
}
END_TEST

/* Options that make any model say these few different ids in turn. */
static const char *say(const int32_t *ids, size_t count, const char *more)
{
    const char *biases = "";
    for (size_t i = 0; i < count; i++)
        biases = test_format("%s%d:%zu,", biases, ids[i], 1000 - 30 * i);
    return test_format("temperature=0 presence_penalty=100 frequency_penalty=100 logit_bias=%s "
                       "max_tokens=%zu %s",
                       biases, count, more);
}
#define SAY(more, ...) \
    say((int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t), more)

static void check_end(omni_generator *generator, const char *options, int stop, size_t count,
                      const char *text)
{
    answer got = run(generator, prompt, OM_COUNT(prompt), options);
    ck_assert_int_eq(got.stop, stop);
    ck_assert_uint_eq(got.count, count);
    ck_assert_str_eq(got.text, text);
}

START_TEST(stops_at_the_models_ids_and_the_callers)
{
    omni_generator *generator = open_generator(test_fixture("omni-dense"), "");
    check_end(generator, SAY("", 7, 2, 8), OMNI_STOP_TOKEN, 2, "");
    check_end(generator, SAY("", 7, 2), OMNI_STOP_TOKEN, 2, "");
    check_end(generator, SAY("ignore_eos=1", 7, 2, 8), OMNI_STOP_LENGTH, 3, "");
    check_end(generator, SAY("stop_tokens=8", 7, 2, 8), OMNI_STOP_TOKEN, 2, "");
    check_end(generator, SAY("stop_tokens=8 ignore_eos=1", 7, 2, 8, 9), OMNI_STOP_TOKEN, 3, "");
    check_end(generator, "max_tokens=0", OMNI_STOP_LENGTH, 0, "");
    omni_generator_release(generator);
}
END_TEST

START_TEST(generation_config_lies_between_the_table_and_the_caller)
{
    const char *folder = dense_folder();
    write_text(folder, "generation_config.json",
               "{\"eos_token_id\": [2, 9], \"do_sample\": true, \"temperature\": 9, \"top_k\": 90, "
               "\"top_p\": 0.99, \"max_new_tokens\": 12}");
    omni_generator *configured = open_generator(folder, "");
    omni_generator *plain = open_generator(test_fixture("omni-dense"), "");
    check_end(configured, SAY("", 7, 2, 8), OMNI_STOP_TOKEN, 2, "");
    check_end(configured, SAY("", 7, 9, 8), OMNI_STOP_TOKEN, 2, "");
    answer got = run(configured, prompt, 4, "seed=1 ignore_eos=1 top_k=70");
    answer wanted =
        run(plain, prompt, 4, "seed=1 ignore_eos=1 top_k=70 temperature=9 top_p=0.99 max_tokens=12");
    check_same(&got, &wanted);
    omni_generator_release(configured);
    omni_generator_release(plain);
}
END_TEST

START_TEST(a_full_context_or_cache_is_a_stop_or_an_error)
{
    static const int32_t zeros[33];
    omni_generator *generator =
        open_generator(test_fixture("omni-dense"), _i ? "cache_tokens=32" : "context=32");
    FAILS(omni_generator_submit(generator, zeros, 33, NULL, NULL, &test_error),
          _i ? OMNI_ERROR_CACHE_FULL : OMNI_ERROR_CONTEXT_FULL, "33 tokens");
    check_end(generator, "ignore_eos=1", OMNI_STOP_CONTEXT, 28, "");
    check_end(generator, "ignore_eos=1 max_tokens=28", OMNI_STOP_LENGTH, 28, "");
    answer got = run(generator, zeros, 32, "");
    ck_assert(got.stop == OMNI_STOP_CONTEXT && !got.count);
    omni_generator_release(generator);
}
END_TEST

START_TEST(a_bad_request_is_refused_at_once)
{
    omni_generator *generator = open_generator(test_fixture("omni-dense"), "");
    int64_t id = -5;
#define SUBMIT(tokens, count, pairs) \
    omni_generator_submit(generator, tokens, count, test_options(pairs), &id, &test_error)
    FAILS(SUBMIT(prompt, 0, ""), OMNI_ERROR_ARGUMENT, "empty");
    FAILS(SUBMIT(NULL, 1, ""), OMNI_ERROR_ARGUMENT, "tokens");
    FAILS(SUBMIT(((int32_t[]){1, 131}), 2, ""), OMNI_ERROR_ARGUMENT, "prompt: token id 131");
    FAILS(SUBMIT(prompt, 4, "stop_tokens=200"), OMNI_ERROR_ARGUMENT, "stop_tokens: token id 200");
    FAILS(SUBMIT(prompt, 4, "logit_bias=131:1"), OMNI_ERROR_ARGUMENT, "logit_bias: token id 131");
    FAILS(SUBMIT(prompt, 4, "stop=x"), OMNI_ERROR_UNSUPPORTED, "tokenizer");
#undef SUBMIT
    FAILS(omni_generator_submit_text(generator, "a", 1, NULL, &id, &test_error),
          OMNI_ERROR_UNSUPPORTED, "tokenizer");
    ck_assert_int_eq(id, -5);
    ck_assert_ptr_null(pull(generator));
    omni_generator_release(generator);
}
END_TEST

/* ---- Text ---- */

/* A byte-level tokenizer, smaller than the model's vocabulary. The two bytes are those of U+00E9. */
#define ID(character) ((character) - '!' + 3)
enum { BOS = 1, EOS = 2, SPACE = ID('~') + 1, NEWLINE, BYTE_C3, BYTE_A9, PADDED = 130 };

static omni_generator *open_with_tokenizer(const char *config)
{
    om_bytes json = {0};
    om_bytes_add_text(&json,
                      "{\"added_tokens\": [{\"id\": 1, \"content\": \"<s>\", \"special\": true}, "
                      "{\"id\": 2, \"content\": \"</s>\", \"special\": true}], "
                      "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false}, "
                      "\"decoder\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\", "
                      "\"merges\": [], \"vocab\": {\"<pad>\": 0, \"<s>\": 1, \"</s>\": 2");
    for (int c = '!'; c <= '~'; c++)
        om_bytes_printf(&json, ", \"\\u%04x\": %d", c, ID(c));
    om_bytes_printf(&json, ", \"Ġ\": %d, \"Ċ\": %d, \"Ã\": %d, \"©\": %d}}}", SPACE, NEWLINE, BYTE_C3,
                    BYTE_A9);
    const char *folder = dense_folder();
    write_text(folder, "tokenizer.json", json.data);
    write_text(folder, "tokenizer_config.json", config);
    om_bytes_free(&json);
    return open_generator(folder, "");
}

static const char chat_config[] =
    "{\"bos_token\": \"<s>\", \"chat_template\": \"<s>{{ messages[0].content }}</s>\"}";

/* The text of each event that follows the prompt, each ended by a bar. */
static void check_stream(omni_generator *generator, const char *options, const char *wanted)
{
    submit(generator, prompt, OM_COUNT(prompt), options);
    const char *got = "";
    for (const omni_event *event; (event = pull(generator));)
        if (omni_event_get(event, OMNI_FIELD_KIND) != OMNI_EVENT_PROMPT)
            got = test_format("%s%s|", got, omni_event_text(event, NULL));
    ck_assert_str_eq(got, wanted);
}

START_TEST(text_streams_whole_and_without_its_stops)
{
    enum { A = ID('a'), B = ID('b'), C = ID('c'), D = ID('d') };
    omni_generator *generator = open_with_tokenizer("{}");
    check_stream(generator, SAY("", A, BYTE_C3, BYTE_A9, B), "a||é|b||");
    check_stream(generator, SAY("", A, BYTE_C3), "a||\uFFFD|");
    check_stream(generator, SAY("", A, PADDED, B), "a||b||");
    check_stream(generator, SAY("stop=bc", A, B, C, D), "a||||");
    check_stream(generator, SAY("stop=bc", A, B, D), "a||bd||");
    check_stream(generator, SAY("stop=bc", A, B), "a||b|");
    check_stream(generator, SAY("stop=bc show_special=1", A, B, EOS, C), "a|||b|");
    check_end(generator, SAY("stop=x stop=bc", A, B, C), OMNI_STOP_STRING, 3, "a");
    check_end(generator, SAY(test_format("stop_tokens=%d", B), A, B, C), OMNI_STOP_TOKEN, 2, "a");

    int64_t id = submit(generator, prompt, OM_COUNT(prompt), SAY("stop=ab", A, B));
    while (omni_event_get(pull(generator), OMNI_FIELD_KIND) != OMNI_EVENT_TOKEN)
        ;
    omni_generator_cancel(generator, id);
    const omni_event *event = pull(generator);
    ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_STOP), OMNI_STOP_CANCELLED);
    ck_assert_int_eq(omni_event_get(event, 99), -1);
    ck_assert_str_eq(omni_event_text(event, NULL), "a");
    omni_generator_release(generator);
}
END_TEST

/* Equal log probabilities show that the text became these very tokens. */
static void check_prompt(omni_generator *generator, const char *text, const char *more,
                         const int32_t *ids, size_t count)
{
    const char *options = test_format("seed=1 logprobs=0 max_tokens=3 %s", more);
    OK(omni_generator_submit_text(generator, text, strlen(text), test_options(options), NULL,
                                  &test_error));
    answer got = finish(generator), wanted = run(generator, ids, count, options);
    ck_assert_int_eq(got.prompt_tokens, (int64_t)count);
    check_same(&got, &wanted);
}

START_TEST(text_becomes_a_message_or_a_plain_prompt)
{
    omni_generator *generator = open_with_tokenizer(chat_config);
    check_prompt(generator, "\"\\\n<s>é", "",
                 (int32_t[]){BOS, ID('"'), ID('\\'), NEWLINE, ID('<'), ID('s'), ID('>'), BYTE_C3,
                             BYTE_A9, EOS},
                 10);
    check_prompt(generator, "", "", (int32_t[]){BOS, EOS}, 2);
    check_prompt(generator, "a b", "raw=1", (int32_t[]){ID('a'), SPACE, ID('b')}, 3);
    check_prompt(generator, "", "raw=1", (int32_t[]){BOS}, 1);
    omni_generator_release(generator);

    generator = open_with_tokenizer("{}");
    check_prompt(generator, "a", "", (int32_t[]){ID('a')}, 1);
    check_prompt(generator, "a", "chat_template=x{{messages[0].content}}",
                 (int32_t[]){ID('x'), ID('a')}, 2);
    FAILS(omni_generator_submit_text(generator, NULL, 0, NULL, NULL, &test_error),
          OMNI_ERROR_ARGUMENT, "no BOS");
    omni_generator_release(generator);
}
END_TEST

START_TEST(text_requests_survive_each_failed_allocation)
{
    omni_generator *generator = open_with_tokenizer(chat_config);
    omni_options *options = test_options(SAY(_i ? "stop=bd raw=1" : "stop=bd", ID('a'), ID('b')));
    for (long failing = 1, calls = 1; failing <= calls + 1; failing++) {
        test_fail_call(failing);
        omni_status status =
            omni_generator_submit_text(generator, "hi", _i ? 0 : 2, options, NULL, NULL);
        ck_assert(!status || status == OMNI_ERROR_MEMORY);
        answer got = {0};
        for (const omni_event *event; !status && !got.stop;)
            if (!omni_generator_next(generator, &event, NULL))
                record(&got, event);
        calls = test_call_count();
        ck_assert_ptr_null(pull(generator));
        if (failing > calls || got.stop == OMNI_STOP_LENGTH)
            ck_assert_str_eq(got.text, "ab");
        else
            ck_assert(status || got.stop == OMNI_STOP_ERROR);
    }
    omni_generator_release(generator);
}
END_TEST

static const char *smol;

/* The answer is that of transformers in f32. */
START_TEST(a_trained_model_answers)
{
    static const char question[] = "What is the capital of France?";
    omni_generator *generator = open_generator(smol, "context=256");
    OK(omni_generator_submit_text(generator, question, strlen(question),
                                  test_options("temperature=0"), NULL, &test_error));
    answer got = finish(generator);
    ck_assert_str_eq(got.text, "The capital of France is Paris.");
    ck_assert_int_eq(got.stop, OMNI_STOP_TOKEN);
    omni_generator_release(generator);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, greedy_tokens_match_the_authors_code, 0, 4);
    tcase_add_test(tests, stops_at_the_models_ids_and_the_callers);
    tcase_add_test(tests, generation_config_lies_between_the_table_and_the_caller);
    tcase_add_loop_test(tests, a_full_context_or_cache_is_a_stop_or_an_error, 0, 2);
    tcase_add_test(tests, a_bad_request_is_refused_at_once);
    tcase_add_test(tests, text_streams_whole_and_without_its_stops);
    tcase_add_test(tests, text_becomes_a_message_or_a_plain_prompt);
    tcase_add_loop_test(tests, text_requests_survive_each_failed_allocation, 0, 2);
    if ((smol = test_outside("OMNI_TEST_DOWNLOADS", "SmolLM2-135M-Instruct")))
        tcase_add_test(tests, a_trained_model_answers);
}
