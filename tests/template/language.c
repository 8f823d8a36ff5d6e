/* The Jinja language, against what transformers renders. */
#include "render.h"

#include <time.h>

static const char *case_part(size_t index, size_t part)
{
    json_object *pair = json_object_array_get_idx(fixture("cases"), index);
    return json_object_get_string(json_object_array_get_idx(pair, part));
}

START_TEST(renders_or_fails_as_transformers_does)
{
    const char *source = case_part(_i, 0), *wanted = case_part(_i, 1);
    const char *request = json_object_get_string(fixture("request"));
    if (wanted)
        ck_assert_str_eq(rendered(source, request), wanted);
    else
        test_expect(render(source, request, ""), OMNI_ERROR_TEMPLATE, "line 1, column ", source,
                    __FILE__, __LINE__);
}

START_TEST(errors_give_line_column_and_cause)
{
    static const char *const cases[][2] = {
        {"a\r\né {% import 'b' as c %}", "line 2, column 6: the tag 'import' is not supported"},
        {"\n\n{{ 1 | wordwrap }}", "line 3, column 8: the filter or test 'wordwrap' is not"},
        {"{{ 'a' +\n 'b' + 1 }}", "line 2, column 6: cannot add a string and an integer"},
        {"{{ messages[0].age.b }}", "column 20: 'age' is undefined"},
        {"{{ messages.append(1) }}", "'append' is not allowed"},
        {"{% for a in b %}\n", "line 1, column 17: expected 'endfor', found the end"},
        {"{{ raise_exception('Roles must\\nalternate') }}", "Roles must alternate"},
        {"{{ '{:,}'.format(1) }}", "the format is wrong or not supported"},
        {"\xff", "not valid UTF-8"},
    };
    for (size_t i = 0; i < OM_COUNT(cases); i++)
        FAILS(render(cases[i][0], HELLO, ""), OMNI_ERROR_TEMPLATE, cases[i][1]);
}

static const char *today(void)
{
    char text[64];
    struct tm parts;
    ck_assert(strftime(text, sizeof text, "%d %B %Y", localtime_r(&(time_t){time(NULL)}, &parts)));
    return test_format("%s", text);
}

START_TEST(strftime_now_gives_the_local_date)
{
    const char *before = today(), *got = rendered("{{ strftime_now('%d %B %Y') }}", HELLO);
    ck_assert_msg(!strcmp(got, before) || !strcmp(got, today()), "%s", got);
}

/* Each case, cut short or with a piece of another spliced in, gives valid text or a plain error. */
START_TEST(damaged_templates_end_cleanly)
{
    const char *request = test_format("%s", json_object_get_string(fixture("request")));
    size_t count = om_json_length(fixture("cases"));
    uint64_t state = 1;
    for (int i = 0; i < 4000; i++) {
        const char *a = case_part(test_random(&state) % count, 0);
        const char *b = case_part(test_random(&state) % count, 0);
        int cut = (int)(test_random(&state) % (strlen(a) + 1));
        b += test_random(&state) % (strlen(b) + 1);
        int taken = (int)(test_random(&state) % 8);
        omni_status status =
            render(test_format("%.*s%.*s%s", cut, a, taken, b, i % 8 ? a + cut : ""), request, "");
        ck_assert_msg(!status || status == OMNI_ERROR_TEMPLATE || status == OMNI_ERROR_LIMIT, "%s",
                      omni_error_message(test_error));
        omni_error_release(test_error);
        test_error = NULL;
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, renders_or_fails_as_transformers_does, 0,
                        (int)om_json_length(fixture("cases")));
    tcase_add_test(tests, errors_give_line_column_and_cause);
    tcase_add_test(tests, strftime_now_gives_the_local_date);
    tcase_add_test(tests, damaged_templates_end_cleanly);
}
