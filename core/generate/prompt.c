#include "generate/prompt.h"

#include "api/options.h"
#include "base/json.h"
#include "text/tokenizer.h"

#include <string.h>

static omni_status encode_message(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                  const omni_options *options, omni_buffer **tokens,
                                  omni_error **error)
{
    om_bytes json = {0};
    om_bytes_add_text(&json, "[{\"role\": \"user\", \"content\": ");
    om_json_quote(&json, text, length);
    om_bytes_add_text(&json, "}]");
    omni_status status = json.failed ? om_no_memory(error)
                                     : omni_tokenizer_chat(tokenizer, json.data, json.length, options,
                                                           tokens, NULL, error);
    om_bytes_free(&json);
    return status;
}

static omni_status encode_bos(const omni_tokenizer *tokenizer, omni_buffer **tokens,
                              omni_error **error)
{
    const char *name, *text;
    for (size_t i = 0; om_tokenizer_named_token(tokenizer, i, &name, &text); i++) {
        if (strcmp(name, "bos_token") != 0)
            continue;
        om_bytes ids = {0};
        omni_status status =
            om_tokenizer_encode(tokenizer, text, strlen(text), NULL, 0, false, &ids, error);
        if (!status)
            status = om_bytes_finish(&ids, sizeof(int32_t), tokens, error);
        om_bytes_free(&ids);
        return status;
    }
    return om_fail(error, OMNI_ERROR_ARGUMENT,
                   "the prompt is empty, and the tokenizer has no BOS token to start from");
}

omni_status om_prompt_from_text(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                const omni_options *options, omni_buffer **tokens, omni_error **error)
{
    bool has_template =
        om_option_given(options, OM_OPT_CHAT_TEMPLATE) || om_tokenizer_template(tokenizer, "default");
    if (has_template && !om_option_int(options, OM_OPT_RAW))
        return encode_message(tokenizer, text, length, options, tokens, error);
    omni_buffer *plain;
    OM_TRY(omni_tokenizer_encode(tokenizer, text, length, options, &plain, error));
    if (omni_buffer_length(plain)) {
        *tokens = plain;
        return OMNI_OK;
    }
    omni_buffer_release(plain);
    return encode_bos(tokenizer, tokens, error);
}
