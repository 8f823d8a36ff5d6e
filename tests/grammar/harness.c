#include "harness.h"

#include "text/tokenizer.h"

#include <string.h>

omni_model *model_with(const char *tokenizer)
{
    omni_model *model = test_keep(om_alloc(1, sizeof *model));
    OK(omni_tokenizer_load(test_fixture(test_format("tokenizers/%s.json", tokenizer)),
                           &model->tokenizer, &test_error));
    model->description.vocab_size = om_tokenizer_size(model->tokenizer) + PADDING;
    model->defaults = test_options("stop_tokens=2");
    return model;
}

omni_options *constrained(const char *pairs, const char *key, const char *source)
{
    omni_options *options = test_options(pairs);
    OK(omni_options_set(options, key, source, &test_error));
    return options;
}

om_constraint *compiled(const omni_model *model, const char *key, const char *source)
{
    om_constraint *constraint;
    OK(om_constraint_create(model, constrained("", key, source), NULL, &constraint, &test_error));
    return constraint;
}

bool allows(const omni_model *model, om_constraint *constraint, const int32_t *output, size_t count,
            int32_t token)
{
    const uint64_t *mask;
    omni_status status = om_constraint_mask(constraint, output, count, model->description.vocab_size,
                                            &mask, &test_error);
    if (status)
        OK(status);
    return mask[token / 64] >> token % 64 & 1;
}

bool accepts(const omni_model *model, om_constraint *constraint, const char *text)
{
    om_bytes ids = {0};
    OK(om_tokenizer_encode(model->tokenizer, text, strlen(text), NULL, 0, false, &ids, &test_error));
    om_bytes_add(&ids, &(int32_t){EOS}, sizeof(int32_t));
    const int32_t *tokens = (const int32_t *)ids.data;
    bool allowed = true;
    for (size_t i = 0; allowed && i < ids.length / sizeof *tokens; i++)
        allowed = allows(model, constraint, tokens, i, tokens[i]);
    om_bytes_free(&ids);
    return allowed;
}
