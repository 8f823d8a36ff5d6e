/* The tokenizer and chat templates in a GGUF file's metadata. */
#ifndef OM_TEXT_GGUF_H
#define OM_TEXT_GGUF_H

#include "text/parts.h"

/* Fills in a tokenizer under construction, or leaves its vocabulary empty if the file has none. */
omni_status om_gguf_read_tokenizer(omni_tokenizer *tokenizer, const char *path, omni_error **error);

#endif
