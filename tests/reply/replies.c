/* Parting an answer into reasoning, text and calls, however it is cut. */
#include "reply/reply.h"
#include "support/support.h"
#include "text/utf8.h"

#include <string.h>

/* As little of a template as names its forms. */
#define HERMES "<think> <tool_call> </tool_call>"
#define LLAMA "<|start_header_id|>ipython \"parameters\": "
#define LISTED "[AVAILABLE_TOOLS] [TOOL_CALLS]"
#define NAMED "[AVAILABLE_TOOLS] [TOOL_CALLS] [ARGS] [THINK]"

#define CALL(arguments) "{\"name\": \"f\", \"arguments\": " arguments "}"
#define TAGGED(json) "<tool_call>\n" json "\n</tool_call>"
#define F CALL("{\"a\": 1}")
#define G "{\"name\": \"get\", \"arguments\": {}}"
#define F_CALL "f{\"a\": 1};"
#define AWKWARD                                                                                        \
    "{\"s\": \"</tool_call> } \\\" € \\\\\", \"n\": [123456789012345678901234567890, 1.50e0, true, " \
    "false, null]}"

typedef struct {
    const char *source, *answer;
    const char *reasoning, *text, *calls; /* `text` is NULL for the whole answer */
    om_reply_start start;
    bool continues, one_call, no_tools;
} example;

static const example examples[] = {
    {HERMES, .answer = ""},
    {HERMES, .answer = " \n a < b <tool <thin größe \n"},
    {HERMES, .answer = "<thin"},
    {HERMES, .answer = "Write <think> and </think>."},
    {"plain", "<think>a</think>", .no_tools = true},
    {HERMES, TAGGED(F), .no_tools = true},

    {HERMES, "\n<think>\n a\n\n</b> \n</think>\n\n So. ", "a\n\n</b>", .text = "So. "},
    {HERMES, "<think>\n\n</think>\n\nSo", .text = "So"},
    {HERMES, "<think>cut </thi", "cut </thi", .text = ""},
    {HERMES, "<think>" TAGGED(F) "</think>", TAGGED(F), .text = ""},
    {HERMES, "\na\n</think>\nb", "a", "b", .start = OM_START_REASONING},
    {HERMES, " a</think>b", " a", "b", .start = OM_START_REASONING, .continues = true},
    {HERMES, "\n\n<think>", .text = "<think>", .start = OM_START_ANSWER},
    {HERMES, " on", .start = OM_START_ANSWER, .continues = true},
    {NAMED, "[THINK]a[/THINK]b", "a", .text = "b"},

    {HERMES, TAGGED(F), .text = "", F_CALL},
    {HERMES, "<think>a</think>\n\nb\n" TAGGED(F) "\n" TAGGED(G) "\n", "a", .text = "b",
     F_CALL "get{};"},
    {HERMES, TAGGED(F) "\nDone", .text = "Done", F_CALL},
    {HERMES, TAGGED(F) TAGGED(G), .text = "", F_CALL, .one_call = true},
    {HERMES, "<<tool_call>" F, .text = "<", F_CALL},
    {HERMES, "<tool_call>" F "\n</tool_", .text = "", F_CALL},
    {HERMES, TAGGED("{\"name\": \"f\"}"), .text = "", "f{};"},
    {HERMES, TAGGED(CALL("\"{\\\"a\\\": 1}\"")), .text = "", F_CALL},
    {HERMES,
     TAGGED("{\"id\": \"arguments\", \"x\": {\"arguments\": {}}, \"arguments\" :{\"a\": 1},"
            "\"name\": \"f\"}"),
     .text = "", F_CALL},
    {HERMES, TAGGED(CALL(AWKWARD)), .text = "", "f" AWKWARD ";"},

    {HERMES, .answer = "a \n" TAGGED(CALL("{\"a\": 1")) " b"},
    {HERMES, .answer = "<tool_call>\n{\"name\": \"f\", \"argu"},
    {HERMES, .answer = "<tool_call> "},
    {HERMES, .answer = TAGGED("f(a=1)")},
    {HERMES, .answer = TAGGED("[]")},
    {HERMES, .answer = TAGGED(F " and more")},
    {HERMES, .answer = TAGGED("{\"name\": \"ge\", \"arguments\": {}}")},
    {HERMES, .answer = TAGGED("{\"name\": \"f\", \"a\": 1}")},
    {HERMES, .answer = TAGGED(CALL("[1]"))},
    {HERMES, .answer = TAGGED(CALL("{\"a\": NaN}"))},
    {HERMES, .answer = TAGGED(CALL("{'a': 1}"))},
    {HERMES, .answer = TAGGED(CALL("{\"a\": 1,}"))},
    {HERMES, .answer = TAGGED(CALL("{\"a\": \"\n\"}"))},
    {HERMES, TAGGED("{\"name\": \"f") TAGGED(F), .text = TAGGED("{\"name\": \"f"), F_CALL},

    {LLAMA, " {\"name\": \"f\", \"parameters\": {\"a\": 1}}", .text = "", F_CALL},
    {LLAMA, "<|python_tag|>" F "; " G, .text = "", F_CALL "get{};"},
    {LLAMA, F "; no more", .text = "; no more", F_CALL},
    {LLAMA, .answer = " {\"name\": \"Ann\", \"parameters\": {}}"},
    {LLAMA, .answer = "As in " F},
    {LLAMA, .answer = "<|python_tag|>print(1)"},

    {LISTED, "a[TOOL_CALLS] [" F " , {\"name\": \"get\", \"arguments\": {}, \"id\": \"1\"}]",
     .text = "a", F_CALL "get{};"},
    {LISTED, .answer = "[TOOL_CALLS][" F ", 1]"},
    {LISTED, .answer = "[1] [TOOL"},
    {NAMED, "[TOOL_CALLS]f[ARGS]{\"a\": 1}[TOOL_CALLS] get[CALL_ID]abc[ARGS] {}", .text = "",
     F_CALL "get{};"},
    {NAMED, .answer = "[TOOL_CALLS]h[ARGS]{}"},
    {NAMED, .answer = "[TOOL_CALLS]f[ARGS]{\"a\""},
    {NAMED, .answer = "[TOOL_CALLS]f{}"},
};

static om_reply *open_reply(const example *e)
{
    om_reply_plan plan = {.thought = om_thought_form_of(e->source),
                          .form = e->no_tools ? NULL : om_call_form_of(e->source),
                          .names = {.data = "f\0get", .length = sizeof "f\0get"},
                          .start = e->start,
                          .continues = e->continues,
                          .one_call = e->one_call};
    om_reply *reply;
    OK(om_reply_create(&plan, &reply, &test_error));
    return reply;
}

/* One piece of `first` bytes and then pieces of `rest`, each rounded up to whole characters. */
static void check_cut(const example *e, size_t first, size_t rest)
{
    om_reply *reply = open_reply(e);
    bool pushed = true;
    for (size_t at = 0, end, length = strlen(e->answer); at < length; at = end) {
        for (end = at; end < length && end < at + (at ? rest : first);)
            end += om_utf8_size(e->answer[end]);
        pushed &= om_reply_push(reply, e->answer + at, end - at, false);
    }
    ck_assert(pushed && om_reply_push(reply, "", 0, true));
    const char *calls = "", *name, *arguments;
    for (size_t i = 0; (name = om_reply_call(reply, i, &arguments)); i++)
        calls = test_format("%s%s%s;", calls, name, arguments);
    ck_assert_str_eq(om_reply_text(reply, NULL), e->text ? e->text : e->answer);
    ck_assert_str_eq(om_reply_reasoning(reply, NULL), e->reasoning ? e->reasoning : "");
    ck_assert_str_eq(calls, e->calls ? e->calls : "");
    om_reply_free(reply);
}

START_TEST(every_cut_gives_the_same)
{
    const example *e = &examples[_i];
    for (size_t size = 1; size <= strlen(e->answer) + 1; size++) {
        check_cut(e, size, size);
        check_cut(e, size, SIZE_MAX / 2);
    }
}
END_TEST

START_TEST(only_what_is_undecided_waits)
{
    static const struct {
        const char *piece, *reasoning, *text, *call;
    } steps[] = {
        {"<th", "", "", NULL},
        {"ink>\na ", "a", "", NULL},
        {"<", "", "", NULL},
        {"b</think", " <b", "", NULL},
        {">\nc <t", "", "c", NULL},
        {"d>", "", " <td>", NULL},
        {"<tool_call>" F, "", "", NULL},
        {"</tool_call>", "", "", "f"},
        {"<tool_call>x", "", "<tool_call>x", NULL},
    };
    om_reply *reply = open_reply(&(example){.source = HERMES});
    for (size_t i = 0; i < OM_COUNT(steps); i++) {
        om_reply_forget(reply);
        ck_assert(om_reply_push(reply, steps[i].piece, strlen(steps[i].piece), false));
        ck_assert_str_eq(om_reply_reasoning(reply, NULL), steps[i].reasoning);
        ck_assert_str_eq(om_reply_text(reply, NULL), steps[i].text);
        ck_assert_pstr_eq(om_reply_call(reply, 0, NULL), steps[i].call);
    }
    om_reply_free(reply);
}
END_TEST

START_TEST(tags_around_xml_are_no_known_form)
{
    ck_assert_ptr_null(om_call_form_of("<tool_call><function=f></function></tool_call>"));
    ck_assert_ptr_null(om_call_form_of("<tool_call>f<arg_key></tool_call>"));
    ck_assert_ptr_null(om_call_form_of("<|im_start|>"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_cut_gives_the_same, 0, OM_COUNT(examples));
    tcase_add_test(tests, only_what_is_undecided_waits);
    tcase_add_test(tests, tags_around_xml_are_no_known_form);
}
