/* The tokenizer as the rest of core sees it. */
#ifndef OM_TEXT_TOKENIZER_H
#define OM_TEXT_TOKENIZER_H

#include "base/base.h"

/* A range of bytes. */
typedef struct om_span {
    size_t start, end;
} om_span;

/* As omni_tokenizer_load, but a model with no tokenizer gives NULL. */
omni_status om_tokenizer_find(const char *path, omni_tokenizer **tokenizer, omni_error **error);

/* Appends int32_t ids to `tokens`. A control token (an added token marked special) that overlaps one
 * of the `quoted` spans, which are sorted and apart, is encoded as the ordinary text that spells it.
 */
omni_status om_tokenizer_encode(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                const om_span *quoted, size_t quoted_count, bool add_special,
                                om_bytes *tokens, omni_error **error);

/* The Jinja source of the template with this name ("default", "tool_use"), or NULL. */
const char *om_tokenizer_template(const omni_tokenizer *tokenizer, const char *name);
/* Gives a tokenizer that has no "default" template this one. Call it before the tokenizer is shared.
 */
omni_status om_tokenizer_fallback_template(omni_tokenizer *tokenizer, const char *source,
                                           omni_error **error);
/* The source that a conversation is rendered by, or NULL. */
const char *om_chat_template(const omni_tokenizer *tokenizer, const omni_options *options,
                             bool tools);
/* The named tokens that templates use ("bos_token", "eos_token", ...). False past the last. */
bool om_tokenizer_named_token(const omni_tokenizer *tokenizer, size_t index, const char **name,
                              const char **text);
/* The id of the token named "eos_token", or -1. */
int32_t om_tokenizer_eos(const omni_tokenizer *tokenizer);
/* One more than the highest id. */
size_t om_tokenizer_size(const omni_tokenizer *tokenizer);

#endif
