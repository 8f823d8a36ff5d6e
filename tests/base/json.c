/* The JSON reader, against json-c's own. */
#include "base/json.h"
#include "base/file.h"
#include "support/support.h"

#include <string.h>

/* json-c's value as text, or NULL if it refuses. */
static const char *by_json_c(const char *text, int flags)
{
    json_tokener *tokener = json_tokener_new_ex(128);
    json_tokener_set_flags(tokener, flags);
    json_object *value = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    bool whole =
        !json_tokener_get_error(tokener) && json_tokener_get_parse_end(tokener) == strlen(text);
    const char *printed = whole ? test_format("%s", json_object_to_json_string(value)) : NULL;
    json_object_put(value);
    json_tokener_free(tokener);
    return printed;
}

/* Whether the text is taken. It has no NUL after it, so that a sanitizer sees a read past its end. */
static bool compare(const char *text, bool strict)
{
    size_t length = strlen(text);
    char *exact = memcpy(om_alloc(length, 1), text, length);
    json_object *value = NULL;
    omni_status status = (strict ? om_json_parse_strict : om_json_parse)(exact, length, &value, NULL);
    om_free(exact);
    const char *wanted = status ? NULL : by_json_c(text, strict ? JSON_TOKENER_STRICT : 0);
    if (status ? status != OMNI_ERROR_FORMAT
               : !wanted || strcmp(json_object_to_json_string(value), wanted) != 0)
        ck_abort_msg("%.200s gave status %d and %.200s", text, status,
                     json_object_to_json_string(value));
    json_object_put(value);
    return !status;
}

static const char sample[] =
    "{\"a\": [0, -7, 1.50, -2e-3, 1E+2, true, false, null, [], {}],\r\n\t\"\": {\"b\": \"\", \"c\": "
    "1},"
    " \"\\u00e9\\n\": \"größe \\\"\\\\\\/\\b\\f\\r\\t \\u0000 \\uD83D\\ude00 \\u20AC'\", \"a\": 2}";

START_TEST(values_are_those_of_json_c)
{
    static const char *const standard[] = {
        sample,
        "0",
        " -0.0 ",
        "null",
        "\"\\udc00 \\ud800 \\ud800\\u0041\"",
        "[9223372036854775807, 9223372036854775808, 1000000000000000019884624838656]",
        "[-9223372036854775808, -9223372036854775809, 1e999]",
    };
    static const char *const liberal[] = {"[NaN]",        "Infinity", "[-Infinity]",
                                          "{'a': 'b\"'}", "[1,]",     "[1, // a\n /* 2, */ 3]",
                                          "{\"a\": 1, }"};
    for (size_t i = 0; i < OM_COUNT(standard); i++)
        ck_assert(compare(standard[i], false) && compare(standard[i], true));
    for (size_t i = 0; i < OM_COUNT(liberal); i++)
        ck_assert(compare(liberal[i], false) && !compare(liberal[i], true));
    static const char *const files[] = {"constraints.json", "sampling.json", "tokenizers/cases.json"};
    for (size_t i = 0; i < OM_COUNT(files); i++) {
        om_bytes text = {0};
        OK(om_read_text(test_fixture(files[i]), &text, &test_error));
        ck_assert(compare(text.data, false));
        om_bytes_free(&text);
    }
}

START_TEST(refusals_give_the_byte_and_the_cause)
{
    static const char *const cases[][2] = {
        {"", "0 (line 1): unexpected end"},
        {"[1, ", "4 (line 1): unexpected end"},
        {"\"ab", "3 (line 1): unexpected end"},
        {"[,]", "1 (line 1): a value"},
        {"[1 2]", "3 (line 1): ','"},
        {"[1}", "2 (line 1): ','"},
        {"{a: 1}", "1 (line 1): a quoted key"},
        {"{\"a\" 1}", "5 (line 1): ':'"},
        {"[1.]", "3 (line 1): a digit"},
        {"[-x]", "2 (line 1): a digit"},
        {"01", "1 (line 1): text after"},
        {"\"\\x\"", "1 (line 1): a bad escape"},
        {"\"\\u12\"", "1 (line 1): a bad escape"},
    };
    json_object *value = NULL;
    for (size_t i = 0; i < OM_COUNT(cases); i++)
        FAILS(om_json_parse(cases[i][0], strlen(cases[i][0]), &value, &test_error), OMNI_ERROR_FORMAT,
              test_format("invalid JSON at byte %s", cases[i][1]));
    FAILS(om_json_parse("[\n1,\n/ 2]", 9, &value, &test_error), OMNI_ERROR_FORMAT,
          "5 (line 3): a value");
    char deep[2 * 129 + 1] = {0};
    memset(memset(deep, ']', sizeof deep - 1), '[', 129);
    FAILS(om_json_parse(deep, strlen(deep), &value, &test_error), OMNI_ERROR_LIMIT, "128 levels");
    ck_assert_ptr_null(value);
    deep[sizeof deep - 2] = 0;
    ck_assert(compare(deep + 1, true));
}

START_TEST(damaged_text_is_refused_or_read_as_json_c_does)
{
    static const char marks[] = "\"'\\{}[],:-+.e0u d8";
    uint64_t state = 1;
    int taken = 0;
    for (int trial = 0; trial < 10000; trial++) {
        char text[sizeof sample];
        memcpy(text, sample, sizeof text);
        for (int i = 0; i <= trial % 3; i++)
            text[test_random(&state) % (sizeof text - 1)] = marks[test_random(&state) % sizeof marks];
        taken += compare(text, trial % 2);
    }
    ck_assert(taken > 500 && taken < 5000);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, values_are_those_of_json_c);
    tcase_add_test(tests, refusals_give_the_byte_and_the_cause);
    tcase_add_test(tests, damaged_text_is_refused_or_read_as_json_c_does);
}
