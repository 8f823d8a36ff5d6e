#include "render.h"

omni_buffer *prompt_text, *prompt_tokens;

json_object *fixture(const char *key)
{
    static json_object *cases;
    if (!cases)
        OK(om_json_read(test_fixture("chat"), "cases.json", true, &cases, &test_error));
    return om_json_get(cases, key);
}

const omni_tokenizer *fixture_tokenizer(void)
{
    static omni_tokenizer *tokenizer;
    if (!tokenizer)
        OK(omni_tokenizer_load(test_fixture("chat"), &tokenizer, &test_error));
    return tokenizer;
}

omni_status render(const char *source, const char *json, const char *options)
{
    omni_options *set = test_options(options);
    OK(omni_options_set(set, "chat_template", source, &test_error));
    omni_buffer_release(prompt_text);
    omni_buffer_release(prompt_tokens);
    prompt_text = prompt_tokens = NULL;
    return omni_tokenizer_chat(fixture_tokenizer(), json, strlen(json), set, &prompt_tokens,
                               &prompt_text, &test_error);
}

const char *rendered(const char *source, const char *json)
{
    omni_status status = render(source, json, "");
    ck_assert_msg(!status, "%.300s: %s", source ? source : json, omni_error_message(test_error));
    return omni_buffer_data(prompt_text);
}
