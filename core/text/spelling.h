#ifndef OM_TEXT_SPELLING_H
#define OM_TEXT_SPELLING_H

#include "base/base.h"

/* Appends what omni_tokenizer_bytes gives. */
void om_token_bytes(const omni_tokenizer *tokenizer, int32_t token, om_bytes *out);

#endif
