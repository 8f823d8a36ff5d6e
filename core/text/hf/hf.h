/* Reading the tokenizer files of a Hugging Face folder into a tokenizer under construction. */
#ifndef OM_TEXT_HF_HF_H
#define OM_TEXT_HF_HF_H

#include "base/json.h"
#include "text/parts.h"

static inline bool om_hf_flag(const json_object *object, const char *key, bool otherwise)
{
    json_object *member = om_json_get(object, key);
    return member ? json_object_get_boolean(member) : otherwise;
}

/* tokenizer.json, at `path`. */
omni_status om_hf_read_tokenizer(omni_tokenizer *tokenizer, const char *path, omni_error **error);
/* Its normaliser, pre-tokenizer, post-processor and decoder, from the top-level object. */
omni_status om_hf_read_components(omni_tokenizer *tokenizer, const json_object *root,
                                  omni_error **error);
/* One added token's object. */
omni_status om_hf_add_token(omni_tokenizer *tokenizer, int64_t id, const json_object *token,
                            omni_error **error);
/* The files beside it, all optional: named tokens, more added tokens and chat templates. */
omni_status om_hf_read_config(omni_tokenizer *tokenizer, const char *folder, omni_error **error);

#endif
