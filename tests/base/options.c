#include "support/support.h"

#include "api/options.h"
#include "base/json.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>

START_TEST(values_and_defaults)
{
    omni_options *options = test_options("top_k=7 top_p=0.25 raw=1 stop=a stop=bc stop_tokens=3,9 "
                                         "logit_bias=5:-inf,6:1.5 seed=-9223372036854775808");
    ck_assert_int_eq(om_option_int(options, OM_OPT_TOP_K), 7);
    ck_assert(om_option_float(options, OM_OPT_TOP_P) == 0.25);
    ck_assert_int_eq(om_option_int(options, OM_OPT_RAW), 1);
    ck_assert_int_eq(om_option_int(options, OM_OPT_SEED), INT64_MIN);
    size_t count;
    ck_assert_mem_eq(om_option_list(options, OM_OPT_STOP, &count), "a\0bc", 5);
    ck_assert_uint_eq(count, 2);
    ck_assert_mem_eq(om_option_list(options, OM_OPT_STOP_TOKENS, &count), ((int32_t[]){3, 9}), 8);
    const om_bias *biases = om_option_list(options, OM_OPT_LOGIT_BIAS, &count);
    ck_assert(count == 2 && biases[0].bias == -INFINITY && biases[1].token == 6);
    OK(omni_options_set(options, "top_k", NULL, &test_error));
    ck_assert_int_eq(om_option_int(options, OM_OPT_TOP_K), 50);
    ck_assert_str_eq(om_option_text(NULL, OM_OPT_BACKEND), "auto");
}

START_TEST(refusals_name_the_key_and_change_nothing)
{
    static const char *const bad[][2] = {
        {"topk", "1"},
        {"top_k", "-1"},
        {"top_k", "1.5"},
        {"top_k", ""},
        {"top_p", "nan"},
        {"top_p", "0,5"},
        {"raw", "perhaps"},
        {"weights", "q"},
        {"stop", ""},
        {"mask", "1,2"},
        {"stop_tokens", "1;2"},
        {"logit_bias", "5"},
        {"logit_bias", "5:inf"},
        {"seed", "99999999999999999999"},
    };
    omni_options *options = test_options("top_k=7");
    for (size_t i = 0; i < OM_COUNT(bad); i++)
        FAILS(omni_options_set(options, bad[i][0], bad[i][1], &test_error), OMNI_ERROR_ARGUMENT,
              bad[i][0]);
    FAILS(omni_options_set_float(options, "top_k", 2, &test_error), OMNI_ERROR_ARGUMENT, "type int");
    FAILS(omni_options_set_int(options, "chunk", 0, &test_error), OMNI_ERROR_ARGUMENT, "chunk");
    ck_assert_int_eq(om_option_int(options, OM_OPT_TOP_K), 7);
}

START_TEST(a_copy_is_whole_and_its_own)
{
    omni_options *original, *copy = NULL;
    OK(omni_options_copy(NULL, &original, &test_error));
    OK(omni_options_set(original, "top_k", "7", &test_error));
    OK(omni_options_set(original, "stop", "a", &test_error));
    OK(omni_options_set(original, "stop_tokens", "", &test_error));
    omni_options_set_log(original, NULL, &copy);
    for (long call = 1; call <= 3; call++) {
        test_fail_call(call);
        FAILS(omni_options_copy(original, &copy, &test_error), OMNI_ERROR_MEMORY, "memory");
        ck_assert_ptr_null(copy);
    }
    test_fail_call(0);
    OK(omni_options_copy(original, &copy, &test_error));
    OK(omni_options_set(copy, "stop", "bc", &test_error));
    size_t count;
    ck_assert(om_option_list(original, OM_OPT_STOP, &count) && count == 1);
    omni_options_release(original);
    ck_assert_mem_eq(om_option_list(copy, OM_OPT_STOP, &count), "a\0bc", 5);
    ck_assert(om_option_list(copy, OM_OPT_STOP_TOKENS, &count) && count == 0);
    ck_assert_int_eq(om_option_int(copy, OM_OPT_TOP_K), 7);
    ck_assert(!om_option_given(copy, OM_OPT_SEED));
    ck_assert_ptr_eq(om_option_log(copy).user, &copy);
    omni_options_release(copy);
}

START_TEST(every_default_is_a_valid_value)
{
    omni_buffer *text;
    json_object *rows;
    OK(omni_options_describe(&text, &test_error));
    OK(om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &rows, &test_error));
    ck_assert_uint_eq(om_json_length(rows), OM_OPT_COUNT);
    for (size_t i = 0; i < OM_OPT_COUNT; i++) {
        json_object *row = json_object_array_get_idx(rows, i);
        OK(omni_options_set(test_options(""), om_json_text(row, "key"), om_json_text(row, "default"),
                            &test_error));
    }
    json_object_put(rows);
    omni_buffer_release(text);
}

START_TEST(a_decimal_comma_changes_nothing)
{
    ck_assert_ptr_nonnull(setlocale(LC_ALL, "de_DE.UTF-8"));
    omni_options *options = test_options("top_p=0.25");
    ck_assert(om_option_float(options, OM_OPT_TOP_P) == 0.25);
    ck_assert(om_option_float(options, OM_OPT_TEMPERATURE) == 0.85);
    FAILS(omni_options_set(options, "top_p", "1.5", &test_error), OMNI_ERROR_ARGUMENT, "1.5 is");
    ck_assert_str_eq(test_format("%.1f", 1.5), "1,5");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, values_and_defaults);
    tcase_add_test(tests, refusals_name_the_key_and_change_nothing);
    tcase_add_test(tests, a_copy_is_whole_and_its_own);
    tcase_add_test(tests, every_default_is_a_valid_value);
    if (setlocale(LC_ALL, "de_DE.UTF-8") && setlocale(LC_ALL, "C"))
        tcase_add_test(tests, a_decimal_comma_changes_nothing);
    else
        printf("SKIP: no locale de_DE.UTF-8\n");
}
