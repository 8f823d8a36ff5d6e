/* Ids and texts against the reference's, long runs, and quoting. */
#include "cases.h"

#include <pthread.h>
#include <string.h>

enum { ROOM = 256, BOS = 1, EOS = 2 };

static void check_case(const json_object *entry, omni_tokenizer *tokenizer)
{
    const char *name = om_json_text(entry, "name");
    json_object *texts = cases_list("texts"), *lists = om_json_get(entry, "ids");
    /* The last list has no text: it is random ids, to decode. */
    for (size_t i = 0; i < om_json_length(lists); i++) {
        int32_t ids[ROOM];
        size_t count = ids_from_json(cases_at(lists, i), ids, ROOM);
        omni_buffer *got;
        if (i < om_json_length(texts)) {
            json_object *text = cases_at(texts, i);
            OK(omni_tokenizer_encode(tokenizer, json_object_get_string(text),
                                     json_object_get_string_len(text), NULL, &got, &test_error));
            const char *listed = ids_text(omni_buffer_data(got), omni_buffer_length(got));
            ck_assert_msg(strcmp(listed, ids_text(ids, count)) == 0, "%s, text %zu: %s, not %s", name,
                          i, listed, ids_text(ids, count));
            omni_buffer_release(got);
        }
        OK(omni_tokenizer_decode(tokenizer, ids, count, test_options("show_special=true"), &got,
                                 &test_error));
        json_object *wanted = cases_at(om_json_get(entry, "decoded"), i);
        size_t length = json_object_get_string_len(wanted);
        ck_assert_msg(omni_buffer_length(got) == length &&
                          memcmp(omni_buffer_data(got), json_object_get_string(wanted), length) == 0,
                      "%s, list %zu decodes as \"%s\"", name, i, (const char *)omni_buffer_data(got));
        omni_buffer_release(got);
    }
    omni_tokenizer_release(tokenizer);
}

START_TEST(every_component_matches_the_reference)
{
    ck_assert_uint_gt(om_json_length(cases_list("cases")), 0);
    for (size_t i = 0; i < om_json_length(cases_list("cases")); i++) {
        json_object *entry = cases_at(cases_list("cases"), i);
        check_case(entry, load_folder(case_folder(om_json_text(entry, "name"), NULL)));
    }
}
END_TEST

START_TEST(both_merge_forms_and_any_member_order)
{
    static const char *const merges[] = {
        "[\"#version: 0.2\", \"t o\", \"\\ud83d\\ude00 \\u00e9\"]",
        "[[\"t\", \"o\"], [\"\\ud83d\\ude00\", \"é\"]]",
        "[[\"t\", \"o\"], [\" \", \"to\"], [\"😀\", \"é\"]]",
    };
    const char *folder = test_folder();
    write_text(folder, "tokenizer.json",
               test_format("{\"model\": {\"merges\": %s, \"vocab\": {\"t\": 0, \"o\": 1, \"to\": 2, "
                           "\" \": 3, \" to\": 4, \"😀\": 5, \"é\": 6, \"😀é\": 9}}}",
                           merges[_i]));
    omni_tokenizer *tokenizer = load_folder(folder);
    ck_assert_str_eq(encoded(tokenizer, "to to😀é", ""), _i < 2 ? "2 3 2 9 " : "2 4 9 ");
    ck_assert_uint_eq(om_tokenizer_size(tokenizer), 10);
    omni_tokenizer_release(tokenizer);
}
END_TEST

typedef struct job {
    const omni_tokenizer *tokenizer;
    om_bytes text;
    omni_buffer *ids;
    omni_status status;
} job;

static void *run_job(void *argument)
{
    job *j = argument;
    j->status =
        omni_tokenizer_encode(j->tokenizer, j->text.data, j->text.length, NULL, &j->ids, NULL);
    return NULL;
}

/* Encodes "x", `unit` many times, and "x", on a small stack. */
static omni_buffer *encode_run(const omni_tokenizer *tokenizer, const char *unit, int count)
{
    job j = {.tokenizer = tokenizer};
    for (int i = -1; i <= count; i++)
        om_bytes_add_text(&j.text, i < 0 || i == count ? "x" : unit);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, 128 << 10), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run_job, &j), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    om_bytes_free(&j.text);
    ck_assert_int_eq(j.status, OMNI_OK);
    return j.ids;
}

static const char *const long_run_cases[] = {"gpt2",   "llama3",       "qwen2",
                                             "tekken", "deep-pattern", "llama2"};

START_TEST(long_runs_on_a_small_stack)
{
    omni_tokenizer *tokenizer = load_folder(case_folder(long_run_cases[_i], NULL));
    for (size_t i = 0; i < om_json_length(cases_list("runs")); i++) {
        json_object *run = cases_at(cases_list("runs"), i);
        omni_buffer *got = encode_run(tokenizer, json_object_get_string(cases_at(run, 0)),
                                      json_object_get_int(cases_at(run, 1)));
        json_object *repeats = cases_at(om_json_get(case_named(long_run_cases[_i]), "runs"), i);
        om_bytes wanted = {0};
        for (size_t r = 0; r < om_json_length(repeats); r++) {
            int32_t id_and_count[2] = {0};
            ids_from_json(cases_at(repeats, r), id_and_count, 2);
            for (int n = 0; n < id_and_count[1]; n++)
                om_bytes_add(&wanted, id_and_count, sizeof(int32_t));
        }
        ck_assert_uint_eq(omni_buffer_length(got) * sizeof(int32_t), wanted.length);
        ck_assert(wanted.data && memcmp(omni_buffer_data(got), wanted.data, wanted.length) == 0);
        om_bytes_free(&wanted);
        omni_buffer_release(got);
    }
    omni_tokenizer_release(tokenizer);
}
END_TEST

/* Encodes text in which braces, themselves left out, surround the quoted spans. */
static const char *quoting(const omni_tokenizer *tokenizer, const char *marked)
{
    char text[ROOM];
    om_span spans[ROOM];
    size_t length = 0, count = 0;
    for (; *marked; marked++) {
        if (*marked == '{')
            spans[count].start = length;
        else if (*marked == '}')
            spans[count++].end = length;
        else
            text[length++] = *marked;
    }
    om_bytes ids = {0};
    OK(om_tokenizer_encode(tokenizer, text, length, spans, count, false, &ids, &test_error));
    const char *result = ids_text((int32_t *)ids.data, ids.length / sizeof(int32_t));
    om_bytes_free(&ids);
    return result;
}

static int count_id(const char *ids, int id)
{
    int count = 0;
    for (ids = test_format(" %s", ids); (ids = strstr(ids, test_format(" %d ", id))); ids++)
        count++;
    return count;
}

/* In each of these, BPE alone would merge "<s>" into the control token. */
static const struct {
    const char *name, *patch;
} quoting_cases[] = {
    {"template", NULL},
    {"template", "{\"model\": {\"ignore_merges\": true}}"},
    {"llama2", NULL},
    {"mistral", NULL},
    {"normalized-controls", NULL},
};

START_TEST(quoted_control_tokens_stay_text)
{
    omni_tokenizer *t = load_folder(case_folder(quoting_cases[_i].name, quoting_cases[_i].patch));
    static const char *const hidden[] = {"{<s>}", "{a <s> b}", "<{s>}", "a {<}s>", "{<s}{>}"};
    for (size_t i = 0; i < OM_COUNT(hidden); i++)
        ck_assert_int_eq(count_id(quoting(t, hidden[i]), BOS), 0);
    ck_assert_int_eq(count_id(quoting(t, "<s>{ <s> </s>} </s>"), BOS), 1);
    ck_assert_int_eq(count_id(quoting(t, "<s>{ <s> </s>} </s>"), EOS), 1);
    ck_assert_str_eq(quoting(t, "<s>{Tea <l>\nfor 😀 two }</s>{<}<s>"),
                     encoded(t, "<s>Tea <l>\nfor 😀 two </s><<s>", "add_special=false"));
    ck_assert_str_eq(quoting(t, "{a <s> b}"),
                     encoded(t, "a <s> b", "add_special=false parse_special=false"));

    omni_buffer *ids, *text;
    OK(omni_tokenizer_encode(t, "a <s> b", 7, test_options("parse_special=false"), &ids,
                             &test_error));
    OK(omni_tokenizer_decode(t, omni_buffer_data(ids), omni_buffer_length(ids), NULL, &text,
                             &test_error));
    ck_assert_str_eq(omni_buffer_data(text), "a <s> b");
    omni_buffer_release(ids);
    omni_buffer_release(text);
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(quoting_survives_normalisation)
{
    omni_tokenizer *t = load_folder(case_folder("NFKC", NULL));
    ck_assert_str_eq(quoting(t, "＜s＞"), "1 ");
    ck_assert_int_eq(count_id(quoting(t, "ﬁﬁﬁ{＜s＞}"), BOS), 0);
    ck_assert_int_eq(count_id(quoting(t, "{ﬁﬁﬁ＜s＞}＜s＞"), BOS), 1);
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(bad_text_is_an_error)
{
    omni_tokenizer *t = load_folder(case_folder("gpt2", NULL));
    static const char *const texts[] = {"ab\x80",         "ab\xc0\xaf", "ab\xed\xa0\x80",
                                        "ab\xe0\x80\x80", "ab\xe2\x82", "ab\xf4\x90\x80\x80"};
    omni_buffer *ids = NULL;
    for (size_t i = 0; i < OM_COUNT(texts); i++)
        FAILS(omni_tokenizer_encode(t, texts[i], strlen(texts[i]), NULL, &ids, &test_error),
              OMNI_ERROR_ARGUMENT, "UTF-8 at byte 2");
    FAILS(omni_tokenizer_encode(t, NULL, 1, NULL, &ids, &test_error), OMNI_ERROR_ARGUMENT, "text");
    ck_assert_ptr_null(ids);
    OK(omni_tokenizer_encode(t, NULL, 0, NULL, &ids, &test_error));
    ck_assert_uint_eq(omni_buffer_length(ids), 0);
    omni_buffer_release(ids);
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(a_runaway_pattern_is_an_error)
{
    omni_tokenizer *t = load_folder(case_folder(
        "gpt2", "{\"pre_tokenizer\": {\"type\": \"Split\", \"pattern\": {\"Regex\": \"(a+)+$\"}}}"));
    const char *text = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!";
    omni_buffer *ids;
    FAILS(omni_tokenizer_encode(t, text, strlen(text), NULL, &ids, &test_error), OMNI_ERROR_LIMIT,
          "backtracks");
    omni_tokenizer_release(t);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_component_matches_the_reference);
    tcase_add_loop_test(tests, both_merge_forms_and_any_member_order, 0, 3);
    tcase_add_loop_test(tests, long_runs_on_a_small_stack, 0, OM_COUNT(long_run_cases));
    tcase_add_loop_test(tests, quoted_control_tokens_stay_text, 0, OM_COUNT(quoting_cases));
    tcase_add_test(tests, quoting_survives_normalisation);
    tcase_add_test(tests, bad_text_is_an_error);
    tcase_add_test(tests, a_runaway_pattern_is_an_error);
}
