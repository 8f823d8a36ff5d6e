/* Chat requests to a model with random weights, which writes a call only because it has to. */
#include "base/json.h"
#include "generate/harness.h"

#include <string.h>

#define MESSAGES "\"messages\": [{\"role\": \"user\", \"content\": \"x\"}]"
#define SCHEMA                                                                                    \
    "{\"properties\": {\"a\": {\"const\": 1}}, \"required\": [\"a\"], \"additionalProperties\": " \
    "false}"
#define TOOLS                                                                                      \
    "\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": " SCHEMA \
    "}}, {\"name\": \"g\"}]"
#define NAMED "\"tool_choice\": {\"type\": \"function\", \"function\": {\"name\": \"f\"}}"

static const char *const sources[] = {
    "{# <tool_call></tool_call> #}x",
    "{# <|start_header_id|>ipython \"parameters\": #}x",
    "{# [AVAILABLE_TOOLS] [TOOL_CALLS] #}x",
    "{# [TOOL_CALLS] [ARGS] #}x[THINK]",
};

static omni_generator *open_chat(void)
{
    return open_generator(chat_folder(), "context=512");
}

static omni_options *with_template(const char *source, const char *pairs)
{
    omni_options *options = test_options(pairs);
    OK(omni_options_set(options, "chat_template", source, &test_error));
    return options;
}

static omni_status submit_chat(omni_generator *generator, const char *json,
                               const omni_options *options)
{
    return omni_generator_submit_chat(generator, json, strlen(json), options, NULL, &test_error);
}

typedef struct {
    const char *reasoning, *text, *calls; /* the last without white space */
    int64_t stop;
} reply;

static void add_event(reply *got, const omni_event *event)
{
    got->reasoning = test_format("%s%s", got->reasoning, omni_event_reasoning(event, NULL));
    got->text = test_format("%s%s", got->text, omni_event_text(event, NULL));
    const char *name, *arguments;
    for (size_t i = 0; (name = omni_event_call(event, i, &arguments)); i++) {
        json_object *value;
        OK(om_json_parse(arguments, strlen(arguments), &value, &test_error));
        got->calls = test_format("%s%s%s;", got->calls, name,
                                 json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN));
        json_object_put(value);
    }
    got->stop = omni_event_get(event, OMNI_FIELD_STOP);
}

static reply ask(omni_generator *generator, const char *json, const omni_options *options)
{
    OK(submit_chat(generator, json, options));
    reply got = {"", "", "", 0};
    while (!got.stop)
        add_event(&got, pull(generator));
    return got;
}

/* The biases make it soon end its reasoning, its list and its answer. */
static const char *sampling(int seed)
{
    return test_format("seed=%d top_k=0 top_p=1 temperature=3 logit_bias=0:9,4:12,93:6", seed);
}

START_TEST(a_named_or_required_tool_is_called)
{
    omni_generator *generator = open_chat();
    size_t reasoned = 0, second_tools = 0;
    for (int seed = 0; seed < 12; seed++) {
        omni_options *options = with_template(sources[_i], sampling(seed));
        reply got = ask(generator, "{" MESSAGES ", " TOOLS ", " NAMED "}", options);
        ck_assert_str_eq(got.text, "");
        ck_assert_str_eq(got.calls, "f{\"a\":1};");
        reasoned += strlen(got.reasoning);

        got = ask(generator, "{" MESSAGES ", " TOOLS ", \"tool_choice\": \"required\"}", options);
        ck_assert_str_eq(got.text, "");
        ck_assert_int_eq(got.stop, OMNI_STOP_TOKEN);
        ck_assert_str_ne(got.calls, "");
        for (const char *at = got.calls; *at; at = strchr(at, ';') + 1) {
            second_tools += *at == 'g';
            const char *wanted = *at == 'g' ? "g{};" : "f{\"a\":1};";
            ck_assert_int_eq(strncmp(at, wanted, strlen(wanted)), 0);
        }
    }
    ck_assert_uint_gt(second_tools, 0);
    ck_assert_int_eq(reasoned > 0, strstr(sources[_i], "[THINK]") != NULL);
    omni_generator_release(generator);
}
END_TEST

START_TEST(a_constraint_leaves_room_for_calls)
{
    omni_generator *generator = open_chat();
    int texts = 0, calls = 0;
    for (int seed = 0; seed < 24; seed++) {
        omni_options *options =
            with_template(sources[_i], test_format("%s regex=yes", sampling(seed)));
        reply got = ask(generator,
                        "{" MESSAGES ", \"tools\": [{\"name\": \"g\", \"strict\": true}],"
                        "\"parallel_tool_calls\": false}",
                        options);
        ck_assert_str_eq(got.text, *got.calls ? "" : "yes");
        texts += !*got.calls;
        calls += strcmp(got.calls, "g{};") == 0;
    }
    ck_assert(texts && calls && texts + calls == 24);
    omni_generator_release(generator);
}
END_TEST

START_TEST(a_strict_tool_leaves_text_free)
{
    omni_generator *generator = open_chat();
    omni_options *options =
        with_template(sources[_i], "temperature=0 logit_bias=97:100 max_tokens=3");
    reply got =
        ask(generator, "{" MESSAGES ", \"tools\": [{\"name\": \"g\", \"strict\": true}]}", options);
    ck_assert_str_eq(test_format("%s%s", got.reasoning, got.text), "aaa");
    omni_generator_release(generator);
}
END_TEST

START_TEST(the_prompt_says_where_the_answer_starts)
{
    static const char *const cases[][3] = {
        /* the last message, what is continued, and the reasoning */
        {"\"content\": \"[THINK]\"", "false", ""},
        {"\"content\": \"[THINK]b\"", "true", "aa"},
        {"\"content\": \"[THINK]b[/THINK]c\"", "true", ""},
        {"\"content\": \"\", \"reasoning_content\": \"b\"", "\"reasoning_content\"", "aa"},
    };
    omni_generator *generator = open_chat();
    omni_options *options =
        with_template("{# [THINK] #}{{ messages[0].reasoning_content }}{{ messages[0].content }}.",
                      "temperature=0 logit_bias=97:100 max_tokens=2");
    for (size_t i = 0; i < OM_COUNT(cases); i++) {
        reply got = ask(generator,
                        test_format("{\"messages\": [{\"role\": \"assistant\", %s}], "
                                    "\"continue_final_message\": %s}",
                                    cases[i][0], cases[i][1]),
                        options);
        ck_assert_str_eq(got.reasoning, cases[i][2]);
        ck_assert_str_eq(got.text, *cases[i][2] ? "" : "aa");
    }
    omni_generator_release(generator);
}
END_TEST

START_TEST(bad_requests_are_refused)
{
    static const char *const cases[][2] = {
        {"\"tools\": {}", "array"},
        {"\"tools\": [1]", "tools[0]"},
        {"\"tools\": [{\"type\": \"custom\", \"name\": \"f\"}]", "tools[0]"},
        {"\"tools\": [{\"name\": \"f\"}, {\"name\": \"a\\\" | \\\"b\"}]", "tools[1]"},
        {"\"tools\": [{\"name\": \"f\"}, {\"name\": \"f\"}]", "two tools"},
        {"\"tools\": [{\"name\": \"f\", \"parameters\": 1}]", "parameters"},
        {"\"tool_choice\": \"required\"", "no tool"},
        {NAMED, "names no function"},
        {TOOLS ", \"tool_choice\": \"any\"", "tool_choice"},
        {TOOLS ", \"parallel_tool_calls\": 0", "parallel_tool_calls"},
        {"\"tools\": [", "invalid JSON"},
    };
    omni_generator *generator = open_chat();
    omni_options *options = with_template(sources[0], "");
    for (size_t i = 0; i < OM_COUNT(cases); i++)
        FAILS(submit_chat(generator, test_format("{" MESSAGES ", %s}", cases[i][0]), options),
              OMNI_ERROR_ARGUMENT, cases[i][1]);
    FAILS(submit_chat(generator, "{" MESSAGES ", " TOOLS "}", with_template("x", "")),
          OMNI_ERROR_UNSUPPORTED, "no tool calls");
    ck_assert_ptr_null(pull(generator));
    omni_generator_release(generator);
}
END_TEST

START_TEST(each_failed_allocation_is_survived)
{
    static const char json[] = "{" MESSAGES ", " TOOLS ", " NAMED "}";
    omni_generator *generator = open_chat();
    omni_options *options = with_template(sources[3], sampling(1));
    for (long failing = 1, count = 1; failing <= count + 1; failing++) {
        test_fail_call(failing);
        omni_status status =
            omni_generator_submit_chat(generator, json, strlen(json), options, NULL, NULL);
        ck_assert(!status || status == OMNI_ERROR_MEMORY);
        int calls = 0;
        int64_t stop = 0;
        for (const omni_event *event; !status && !stop;) {
            if (omni_generator_next(generator, &event, NULL))
                continue;
            calls += omni_event_call(event, 0, NULL) != NULL;
            stop = omni_event_get(event, OMNI_FIELD_STOP);
        }
        count = OM_MAX(count, test_call_count());
        ck_assert(calls == 1 || (failing <= count && (status || stop == OMNI_STOP_ERROR)));
    }
    omni_generator_release(generator);
}
END_TEST

START_TEST(a_token_has_its_own_bytes)
{
    static const char *const files[] = {"vocabularies/bytes.gguf", "vocabularies/pieces.gguf"};
    static const char text[] = "a b \xf0\x9f\xa7\xae c"; /* neither has a token for the abacus */
    omni_tokenizer *tokenizer;
    omni_buffer *ids, *piece;
    OK(omni_tokenizer_load(test_fixture(files[_i]), &tokenizer, &test_error));
    OK(omni_tokenizer_encode(tokenizer, text, strlen(text), test_options("add_special=0"), &ids,
                             &test_error));
    const char *joined = "";
    for (size_t i = 0; i < omni_buffer_length(ids); i++) {
        OK(omni_tokenizer_bytes(tokenizer, ((const int32_t *)omni_buffer_data(ids))[i], &piece,
                                &test_error));
        joined = test_format("%s%s", joined, (const char *)omni_buffer_data(piece));
        omni_buffer_release(piece);
    }
    ck_assert_str_eq(joined,
                     test_format("%s%s", _i ? " " : "", text)); /* SentencePiece adds a space */
    OK(omni_tokenizer_bytes(tokenizer, INT32_MAX, &piece, &test_error));
    ck_assert_uint_eq(omni_buffer_length(piece), 0);
    omni_buffer_release(piece);
    FAILS(omni_tokenizer_bytes(tokenizer, -1, &piece, &test_error), OMNI_ERROR_ARGUMENT, "negative");
    omni_buffer_release(ids);
    omni_tokenizer_release(tokenizer);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_named_or_required_tool_is_called, 0, OM_COUNT(sources));
    tcase_add_loop_test(tests, a_constraint_leaves_room_for_calls, 0, OM_COUNT(sources));
    tcase_add_loop_test(tests, a_strict_tool_leaves_text_free, 0, OM_COUNT(sources));
    tcase_add_test(tests, the_prompt_says_where_the_answer_starts);
    tcase_add_test(tests, bad_requests_are_refused);
    tcase_add_test(tests, each_failed_allocation_is_survived);
    tcase_add_loop_test(tests, a_token_has_its_own_bytes, 0, 2);
}
