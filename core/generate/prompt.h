#ifndef OM_GENERATE_PROMPT_H
#define OM_GENERATE_PROMPT_H

#include "base/base.h"

/* The tokens of omni_generator_submit_text's prompt. */
omni_status om_prompt_from_text(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                const omni_options *options, omni_buffer **tokens,
                                omni_error **error);

#endif
