/* What a caller must know of a model or a tokenizer to drive sessions itself. */
#include "api/options.h"
#include "base/json.h"
#include "model/model.h"
#include "text/parts.h"

size_t omni_model_hidden_size(const omni_model *model)
{
    return model ? model->description.hidden_size : 0;
}

size_t omni_model_stop_tokens(const omni_model *model, const int32_t **tokens)
{
    size_t count;
    const int32_t *ids = om_option_list(model ? model->defaults : NULL, OM_OPT_STOP_TOKENS, &count);
    if (tokens)
        *tokens = ids;
    return count;
}

omni_status omni_tokenizer_describe(const omni_tokenizer *tokenizer, omni_buffer **json,
                                    omni_error **error)
{
    OM_REQUIRE(tokenizer);
    OM_REQUIRE(json);
    om_bytes out = {0};
    om_bytes_printf(&out, "{\"vocab_size\": %zu, ", om_tokenizer_size(tokenizer));
    const char *name, *text = om_tokenizer_template(tokenizer, "default");
    if (text)
        om_json_member(&out, "chat_template", text);
    else
        om_bytes_add_text(&out, "\"chat_template\": null");
    om_bytes_add_text(&out, ", \"named_tokens\": {");
    for (size_t i = 0; om_tokenizer_named_token(tokenizer, i, &name, &text); i++) {
        om_bytes_add_text(&out, i ? ", " : "");
        om_json_quote(&out, name, strlen(name));
        om_bytes_add_text(&out, ": {");
        om_json_member(&out, "text", text);
        om_bytes_printf(&out, ", \"id\": %d}", om_vocab_search(&tokenizer->vocab, text));
    }
    om_bytes_add_text(&out, "}}");
    return om_bytes_finish(&out, 1, json, error);
}
