/* The expected values stand in the fixtures' JSON files. */
#include "support/support.h"

#include "base/json.h"

START_TEST(a_model_gives_its_sizes_and_stop_tokens)
{
    omni_runtime *runtime;
    omni_model *model;
    OK(omni_runtime_create(NULL, &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture("tiny-llama"), NULL, &model, &test_error));
    const int32_t *stops;
    ck_assert_uint_eq(omni_model_hidden_size(model), 48);
    ck_assert_uint_eq(omni_model_stop_tokens(model, &stops), 1);
    ck_assert_int_eq(stops[0], 2);
    ck_assert(!omni_model_hidden_size(NULL) && !omni_model_stop_tokens(NULL, NULL));
    omni_model_release(model);
    omni_runtime_release(runtime);
}

START_TEST(a_tokenizer_describes_itself)
{
    omni_tokenizer *tokenizer;
    omni_buffer *text;
    json_object *json;
    OK(omni_tokenizer_load(test_fixture("chat"), &tokenizer, &test_error));
    OK(omni_tokenizer_describe(tokenizer, &text, &test_error));
    OK(om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &json, &test_error));
    ck_assert_int_eq(json_object_get_int(om_json_get(json, "vocab_size")), 266);
    ck_assert_mem_eq(om_json_text(json, "chat_template"), "{{ bos_token }}", 15);
    json_object *eos = om_json_get(om_json_get(json, "named_tokens"), "eos_token");
    ck_assert_str_eq(om_json_text(eos, "text"), "<|end|>");
    ck_assert_int_eq(json_object_get_int(om_json_get(eos, "id")), 1);
    json_object_put(json);
    omni_buffer_release(text);
    omni_tokenizer_release(tokenizer);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_model_gives_its_sizes_and_stop_tokens);
    tcase_add_test(tests, a_tokenizer_describes_itself);
}
